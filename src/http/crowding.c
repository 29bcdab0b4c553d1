/* Makes room when all connections are in use and clients wait in the backlog.
 *
 * Ending a connection with its response loses nothing, nor does ending one whose request has been refused.
 * Closing a silent one may cross its next request, so that is done for one waiting client at a time, to the
 * connection that has been silent the longest. Last comes a client that stalls in the middle of a request,
 * but only if it sits in the reserve: a request that was admitted keeps its connection. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "http/connection.h"

#define SILENT_AFTER SECOND
#define LOOK_AGAIN_AFTER (100 * MSEC)
/* For a proxy to finish sending a body that nobody wants, or it would not read the refusal. */
#define REFUSED_BODY_GRACE (100 * MSEC)

static void crowding_review(Timer *timer);

static Timer review = { .expired = crowding_review };

/* A head that is still arriving is no silence, however slow it is. */
static bool connection_confirm_silence(Connection *connection) {
        int unread = 0;
        uint64_t read_ahead = read_ahead_size(&connection->read_ahead, connection->fd);
        if (read_ahead == connection->read_ahead_seen && ioctl(connection->fd, FIONREAD, &unread) == 0 &&
            unread == 0)
                return true;
        connection->read_ahead_seen = read_ahead;
        connection->silent_since = loop_now();
        return false;
}

static Connection *find_longest_silent(void) {
        Connection *found = NULL;
        LIST_FOREACH (Connection, connection, &http.connections, link)
                if (connection->phase <= PHASE_HEAD &&
                    loop_now() - connection->silent_since >= SILENT_AFTER &&
                    (!found || connection->silent_since < found->silent_since) &&
                    connection_confirm_silence(connection))
                        found = connection;
        return found;
}

/* Whether it is the client's turn, to send or to read. */
static bool connection_waits_for_client(const Connection *connection, int unread_output) {
        if (connection->phase == PHASE_BODY)
                return !connection->suspended;
        return connection->phase >= PHASE_SENDING && unread_output > 0;
}

/* Returns for how long the client has been seen to keep its request from going on. */
static Usec connection_measure_stall(Connection *connection) {
        int unread_output = 0;
        (void) ioctl(connection->fd, SIOCOUTQ, &unread_output);
        Progress *progress = &connection->progress;
        uint64_t moved = progress->received + progress->sent - (uint64_t) unread_output;
        if (progress->stalled_since == 0 || moved != progress->moved ||
            !connection_waits_for_client(connection, unread_output))
                progress->stalled_since = loop_now();
        progress->moved = moved;
        return loop_now() - progress->stalled_since;
}

static Connection *find_longest_stalled(void) {
        Connection *found = NULL;
        Usec longest = SILENT_AFTER;
        LIST_FOREACH (Connection, connection, &http.connections, link) {
                if (!connection->progress.begun || exchange_is_admitted(&connection->exchange))
                        continue;
                Usec stall = connection_measure_stall(connection);
                if (stall >= longest) {
                        found = connection;
                        longest = stall;
                }
        }
        return found;
}

/* It has its answer, and only the rest of its body keeps that back. */
static bool connection_discards_body(const Connection *connection) {
        return connection->phase == PHASE_BODY && connection->progress.discarding &&
               !connection->exchange.ops && !exchange_is_admitted(&connection->exchange);
}

/* Returns whether that has made room. */
static bool dismiss_answered(void) {
        size_t before = http.n_connections;
        LIST_FOREACH (Connection, connection, &http.connections, link) {
                if (loop_now() - connection->since < REFUSED_BODY_GRACE)
                        continue;
                if (connection_discards_body(connection))
                        request_answer_and_cut(connection);
                else if (connection->direct && direct_is_lingering(connection))
                        connection_cut(connection);
        }
        return http.n_connections < before;
}

static void make_room(void) {
        Connection *stalled = find_longest_stalled();
        if (dismiss_answered())
                return;
        Connection *silent = find_longest_silent();
        if (silent) {
                connection_cut(silent);
        } else if (stalled) {
                log_warning("MaxConnections= is reached: cutting the stalled request for %s",
                            buffer_data(&stalled->target));
                connection_cut(stalled);
        }
}

static void crowding_review(Timer *timer) {
        static Usec warned_at;
        http.crowded = daemons_are_full() && http_has_backlog();
        if (!http.crowded) {
                daemons_watch_backlog();
                return;
        }
        if (warning_is_due(&warned_at))
                log_warning("all %zu connections are in use and clients wait: closing idle ones; "
                            "raise MaxConnections= if this is usual",
                            http.n_connections);

        timer_start(timer, LOOK_AGAIN_AFTER);
        if (!http.draining)
                make_room();
}

void crowding_notice(void) {
        crowding_review(&review);
}

void crowding_close(void) {
        timer_stop(&review);
        http.crowded = false;
}
