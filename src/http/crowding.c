/* Makes room when all connections are in use and clients wait in the backlog.
 *
 * Ending a connection with its response loses nothing. Closing a silent one may cross its next request, so
 * that is done for one waiting client at a time, to the connection that has been silent the longest. */
#include <sys/ioctl.h>

#include "base/log.h"
#include "http/connection.h"

#define SILENT_AFTER SECOND
#define LOOK_AGAIN_AFTER (100 * MSEC)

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
        Connection *silent = http.draining ? NULL : find_longest_silent();
        if (silent)
                connection_cut(silent);
}

void crowding_notice(void) {
        crowding_review(&review);
}

void crowding_close(void) {
        timer_stop(&review);
        http.crowded = false;
}
