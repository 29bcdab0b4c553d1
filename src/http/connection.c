/* The phases of a connection, with lull's own timers: libmicrohttpd's one is reset by any dribbled byte. */
#include "http/connection.h"

#include <linux/sockios.h>
#include <malloc.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/log.h"

/* Most waits are over before these, and so are spared the system calls that guard a long one. */
#define WATCH_HANGUP_AFTER (250 * MSEC)
#define CHECK_SENDING_EVERY SECOND

#define WARN_AGAIN_AFTER (60 * SECOND)
#define ROUTE_AGAIN_AFTER (20 * MSEC)
#define SWEEP_AFTER SECOND
#define TRIM_AFTER SECOND

Http http = { .connections = { &http.connections, &http.connections } };

size_t http_count_connections(void) {
        return http.n_connections;
}

bool http_is_crowded(void) {
        return http.crowded;
}

bool http_has_open_request(void) {
        LIST_FOREACH (Connection, connection, &http.connections, link)
                if (connection->progress.begun && !connection->exchange.routing.passive)
                        return true;
        return false;
}

/* The pools of closed connections stay resident until they are given back. */
static void trim_memory(Timer *timer) {
        (void) malloc_trim(0);
}

static Timer trim = { .expired = trim_memory };

void send_503(int fd) {
        static const char response[] = "HTTP/1.1 503 Service Unavailable\r\n"
                                       "Retry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
        log_error("out of memory or descriptors: answering 503");
        (void) send(fd, response, strlen(response), MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool warning_is_due(Usec *warned_at) {
        if (*warned_at != 0 && loop_now() - *warned_at < WARN_AGAIN_AFTER)
                return false;
        *warned_at = loop_now();
        return true;
}

bool connection_output_has_moved(Connection *connection) {
        int before = connection->unread_output;
        return ioctl(connection->fd, SIOCOUTQ, &connection->unread_output) == 0 &&
               connection->unread_output != before;
}

void connection_log_cut(const Connection *connection, const char *key) {
        if (connection->progress.begun)
                log_warning("%s is over: cutting the request for %s", key, buffer_data(&connection->target));
        else if (connection->phase != PHASE_IDLE ||
                 read_ahead_size(&connection->read_ahead, connection->fd) > 0)
                log_warning("%s is over: cutting a client", key);
        else
                log_debug("%s is over: closing a connection that has no request", key);
}

/* Nothing announces a head before its first line is whole, so the socket is asked from time to time. */
static void connection_time_idleness(Connection *connection) {
        Usec left = connection->idle_until > loop_now() ? connection->idle_until - loop_now() : 0;
        timer_start(&connection->timer, MIN(left, http_settings()->header_timeout / 2));
}

static void connection_time_transfer(Connection *connection) {
        Usec timeout = http_settings()->transfer_timeout;
        timer_start(&connection->timer,
                    connection->phase == PHASE_SENDING ? MIN(timeout / 2, CHECK_SENDING_EVERY) : timeout);
}

static bool phase_transfers(Phase phase) {
        return phase == PHASE_BODY || phase == PHASE_SENDING;
}

void connection_enter(Connection *connection, Phase phase) {
        assert(connection->phase != PHASE_OVER);
        http.n_transferring += phase_transfers(phase);
        http.n_transferring -= phase_transfers(connection->phase);
        connection->phase = phase;
        connection->extended = false;
        if (phase == PHASE_IDLE) {
                connection->silent_since = loop_now();
                connection->read_ahead_seen = 0;
                connection->idle_until = usec_add(loop_now(), http_settings()->keep_alive_timeout);
                connection_time_idleness(connection);
        } else if (phase_transfers(phase))
                connection_time_transfer(connection);
        else if (phase != PHASE_WAITING)
                timer_stop(&connection->timer);
}

void connection_begin_head(Connection *connection) {
        if (connection->phase != PHASE_IDLE)
                return;
        connection->phase = PHASE_HEAD;
        connection->since = loop_now();
        connection->silent_since = loop_now();
        if (connection->idle_until != 0)
                timer_start(&connection->timer, http_settings()->header_timeout);
}

void connection_end_request(Connection *connection, bool delivered) {
        Progress progress = connection->progress;
        connection->progress = (Progress){ 0 };
        if (!progress.begun)
                return;

        (void) parking_leave(connection);
        bool answered = connection->phase != PHASE_BODY && connection->phase != PHASE_WAITING;
        Outcome outcome = {
                .status = answered ? connection->exchange.response.status : 0,
                .sent = progress.sent,
                .duration = loop_now() - connection->since,
                .delivered = delivered,
        };
        buffer_release(&connection->held_body);
        http.hooks.finished(&connection->exchange, &outcome);
        exchange_finish(&connection->exchange, delivered);
}

static void connection_retire(Connection *connection) {
        if (connection->phase == PHASE_OVER)
                return;
        connection_enter(connection, PHASE_OVER);
        watch_stop(&connection->hangup);
        assert(http.n_connections > 0);
        list_remove(&connection->link);
        http.n_connections--;
        daemons_update_gates();
        http.hooks.changed();
}

void connection_close(Connection *connection) {
        connection_end_request(connection, false);
        connection_retire(connection);
        if (connection->mhd)
                return;
        assert(!connection->direct);
        exchange_release(&connection->exchange);
        buffer_release(&connection->target);
        buffer_release(&connection->fields);
        buffer_release(&connection->storage);
        free(connection);
        timer_start(&trim, TRIM_AFTER);
}

void connection_finish(Connection *connection, bool by_surprise) {
        bool lingers = connection->overflowed || (by_surprise && !connection->exchange.local);
        if (connection->phase == PHASE_OVER || !lingers ||
            direct_take_ending(connection, connection->overflowed ? DIRECT_LINGER : DIRECT_CLOSE) < 0)
                connection_close(connection);
}

/* It found no descriptor for its file, and nothing announces a free one. */
static bool connection_retries_routing(const Connection *connection) {
        return !connection->progress.routed && !connection->progress.queued;
}

void connection_suspend(Connection *connection) {
        if (connection->phase < PHASE_SENDING)
                library_visit_first(connection);
        library_suspend(connection);
        timer_start(&connection->timer,
                    connection_retries_routing(connection) ? ROUTE_AGAIN_AFTER : WATCH_HANGUP_AFTER);
}

static void connection_resume(Connection *connection) {
        if (!connection->suspended)
                return;
        watch_stop(&connection->hangup);
        if (phase_transfers(connection->phase))
                connection_time_transfer(connection);
        library_resume(connection);
}

void connection_cut(Connection *connection) {
        if (connection->direct) {
                direct_close(connection);
        } else if (!connection->mhd) {
                connection_close(connection);
        } else if (connection->phase != PHASE_OVER) {
                /* The library notices, and reports the end of the request and of the connection. */
                (void) shutdown(connection->fd, SHUT_RDWR);
                if (connection->phase != PHASE_SENDING)
                        connection_end_request(connection, false);
                connection_retire(connection);
                connection_resume(connection);
        }
}

void connection_abandon(Connection *connection) {
        /* Suspending takes the descriptor out of the library's epoll set, so that it can be swapped. */
        library_suspend(connection);
        daemons_blank_descriptor(connection->fd);
        connection_retire(connection);
        connection_resume(connection);
}

static void sweep_half_closed(Timer *timer) {
        LIST_FOREACH (Connection, connection, &http.connections, link) {
                if (connection->phase > PHASE_BODY || connection->suspended || !connection->mhd ||
                    poll(&(struct pollfd){ .fd = connection->fd, .events = POLLRDHUP }, 1, 0) <= 0)
                        continue;
                library_read_again(connection);
        }
}

static Timer sweep = { .expired = sweep_half_closed };

void connections_sweep_later(void) {
        if (http.n_connections > 0 && timer_remaining(&sweep) == FOREVER)
                timer_start(&sweep, SWEEP_AFTER);
}

static void connection_woken(Task *task) {
        Connection *connection = CONTAINER_OF(task, Connection, exchange.wake);
        request_route_queued(connection);
        if (connection->direct)
                direct_advance(connection);
        else if (parking_leave(connection))
                library_visit_first(connection);
        else if (request_pass_held_body(connection))
                connection_resume(connection);
}

static void connection_hung_up(Watch *watch, uint32_t events) {
        connection_cut(CONTAINER_OF(watch, Connection, hangup));
}

/* Input that came in time is read first, however late the server is to look. */
static void connection_time_out(Connection *connection, const char *key) {
        int waiting = 0;
        if (!connection->extended && ioctl(connection->fd, FIONREAD, &waiting) == 0 && waiting > 0) {
                connection->extended = true;
                timer_start(&connection->timer, 0);
                daemon_run_soon(connection->daemon);
                return;
        }
        connection_log_cut(connection, key);
        connection_cut(connection);
}

static void connection_check_idleness(Connection *connection) {
        if (connection->idle_until != 0 &&
            read_ahead_check(&connection->read_ahead, connection->fd) == READ_AHEAD_SOME)
                connection_begin_head(connection);
        else if (loop_now() < connection->idle_until)
                connection_time_idleness(connection);
        else
                connection_time_out(connection,
                                    connection->idle_until ? "KeepAliveTimeoutSec" : "HeaderTimeoutSec");
}

/* Undocumented: the library takes a file's early end for a full socket, and would wait until its timeout. */
static void connection_check_file(Connection *connection) {
        const Response *response = &connection->exchange.response;
        struct stat status;
        if (!connection->progress.sends_file || fstat(connection->progress.file_fd, &status) < 0 ||
            (uint64_t) status.st_size >= response->offset + response->length)
                return;
        log_warning("cutting a download: its file has shrunk; replace files by renaming");
        connection_cut(connection);
}

static void connection_expired(Timer *timer) {
        Connection *connection = CONTAINER_OF(timer, Connection, timer);
        if (connection->suspended && connection_retries_routing(connection)) {
                connection_resume(connection);
        } else if (connection->suspended) {
                /* A Unix socket tells a half-close from a departure. TCP does not, and takes both for one. */
                (void) watch_start(&connection->hangup, connection->fd,
                                   connection->exchange.local ? 0 : EPOLLRDHUP);
        } else if (connection->phase == PHASE_IDLE) {
                connection_check_idleness(connection);
        } else if (connection->phase == PHASE_SENDING) {
                connection_time_transfer(connection);
                library_time_sending(connection, http_settings()->transfer_timeout,
                                     connection_output_has_moved(connection));
                connection_check_file(connection);
        } else if (connection->phase != PHASE_WAITING) {
                connection_time_out(connection, connection->phase == PHASE_HEAD ? "HeaderTimeoutSec"
                                                                                : "TransferTimeoutSec");
        }
}

Connection *connection_new(Daemon *daemon, int fd, bool local, bool adopted) {
        Connection *connection = malloc(sizeof(Connection));
        if (!connection)
                return NULL;
        *connection = (Connection){
                .exchange = {
                        .client_fd = fd,
                        .local = local,
                        .response.fd = -1,
                        .wake.run = connection_woken,
                },
                .fd = fd,
                .daemon = daemon,
                .timer.expired = connection_expired,
                .hangup.ready = connection_hung_up,
                .since = loop_now(),
                .silent_since = loop_now(),
        };
        read_ahead_start(&connection->read_ahead, fd, !local);
        if (adopted)
                connection_enter(connection, PHASE_IDLE);
        else
                timer_start(&connection->timer, http_settings()->header_timeout);
        list_append(&http.connections, &connection->link);
        http.n_connections++;
        return connection;
}

void connections_close(void) {
        LIST_FOREACH (Connection, connection, &http.connections, link)
                connection_cut(connection);
        crowding_close();
        timer_stop(&trim);
        timer_stop(&sweep);
}
