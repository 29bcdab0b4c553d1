/* The phases of a connection, with lull's own timers: libmicrohttpd's one is reset by any dribbled byte. */
#include "server/connection.h"

#include <malloc.h>
#include <microhttpd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/log.h"
#include "server/access.h"
#include "server/daemon.h"
#include "server/direct.h"
#include "server/driver.h"
#include "server/state.h"

/* Most waits are over before these, and so are spared the system calls that guard a long one. */
#define WATCH_HANGUP_AFTER (250 * MSEC)
#define TIME_SENDING_AFTER SECOND

#define CHECK_FILE_EVERY SECOND
#define ROUTE_AGAIN_AFTER (20 * MSEC)
#define SWEEP_AFTER SECOND
#define TRIM_AFTER SECOND

List connections = { &connections, &connections };
static size_t n_connections;

size_t connections_count(void) {
        return n_connections;
}

/* The pools of closed connections stay resident until they are given back. */
static void trim_memory(Timer *timer) {
        (void) malloc_trim(0);
}

static Timer trim = { .expired = trim_memory };

void socket_send_apology(int fd) {
        static const char apology[] = "HTTP/1.1 503 Service Unavailable\r\n"
                                      "Retry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
        log_error("out of memory or descriptors: answering 503");
        (void) send(fd, apology, strlen(apology), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Nothing announces a head before its first line is whole, so the ledger is asked from time to time. */
static void connection_time_idleness(Connection *connection) {
        Usec left = connection->idle_until > loop_now() ? connection->idle_until - loop_now() : 0;
        timer_start(&connection->timer, MIN(left, server_settings()->header_timeout / 2));
}

static void connection_time_transfer(Connection *connection) {
        Usec timeout = server_settings()->transfer_timeout;
        timer_start(&connection->timer,
                    connection->phase == PHASE_SENDING ? MIN(timeout, TIME_SENDING_AFTER) : timeout);
}

void connection_enter(Connection *connection, Phase phase) {
        connection->phase = phase;
        connection->reprieved = false;
        if (phase == PHASE_IDLE) {
                connection->idle_until = usec_add(loop_now(), server_settings()->keep_alive_timeout);
                connection_time_idleness(connection);
        } else if (phase == PHASE_BODY || phase == PHASE_SENDING)
                connection_time_transfer(connection);
        else if (phase != PHASE_WAITING)
                timer_stop(&connection->timer);
}

void connection_begin_head(Connection *connection) {
        if (connection->phase != PHASE_IDLE)
                return;
        connection->phase = PHASE_HEAD;
        connection->since = loop_now();
        if (connection->idle_until != 0)
                timer_start(&connection->timer, server_settings()->header_timeout);
}

void connection_end_request(Connection *connection, bool delivered) {
        Progress progress = connection->progress;
        connection->progress = (Progress){ 0 };
        if (!progress.begun)
                return;

        int status = connection->phase == PHASE_BODY || connection->phase == PHASE_WAITING
                             ? 0
                             : connection->exchange.response.status;
        if (buffer_size(&connection->record) > 0)
                access_write(connection, status, progress.sent, delivered);
        if (!progress.monitoring) {
                server.responses[MIN(status / 100, STATUS_CLASSES - 1)]++;
                server.last_request = loop_now();
                driver_note_activity();
        }
        if (progress.mhd_timeout && delivered && !connection->direct)
                task_post(&connection->settle);
        exchange_finish(&connection->exchange, delivered);
}

static void connection_retire(Connection *connection) {
        if (connection->phase == PHASE_OVER)
                return;
        connection_enter(connection, PHASE_OVER);
        watch_stop(&connection->hangup);
        list_remove(&connection->link);
        n_connections--;
        daemons_update_gates();
        driver_review_soon();
}

void connection_close(Connection *connection) {
        connection_end_request(connection, false);
        connection_retire(connection);
        if (connection->mhd)
                return;
        task_cancel(&connection->settle);
        exchange_release(&connection->exchange);
        buffer_release(&connection->target);
        buffer_release(&connection->fields);
        buffer_release(&connection->storage);
        buffer_release(&connection->record);
        free(connection);
        timer_start(&trim, TRIM_AFTER);
}

/* The library reports a request's end while it holds a lock or is about to free the connection, so its
 * timeout is changed only afterwards. After an error in mid-response, it keeps the socket open until it next
 * visits the connection, which may be never. Each run visits those that have a timeout of their own. */
static void connection_settle(Task *task) {
        Connection *connection = CONTAINER_OF(task, Connection, settle);
        if (!connection->mhd || connection->progress.mhd_timeout)
                return;
        MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT,
                                  connection->phase == PHASE_OVER ? 1U : 0U);
        daemon_run_soon(connection->daemon);
}

/* On resuming, the library would first read, and drop the request of a client that has closed its sending
 * side. Connections with a timeout of their own are visited before anything is read. */
void connection_visit_first(Connection *connection, bool first) {
        if (connection->progress.mhd_timeout == first)
                return;
        connection->progress.mhd_timeout = first;
        MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT, first ? UINT16_MAX : 0U);
}

void connection_suspend(Connection *connection) {
        if (connection->phase < PHASE_SENDING)
                connection_visit_first(connection, true);
        MHD_suspend_connection(connection->mhd);
        connection->suspended = true;
        timer_start(&connection->timer, connection->progress.routed ? WATCH_HANGUP_AFTER : ROUTE_AGAIN_AFTER);
}

static void connection_resume(Connection *connection) {
        if (!connection->suspended)
                return;
        connection->suspended = false;
        watch_stop(&connection->hangup);
        if (connection->phase == PHASE_BODY || connection->phase == PHASE_SENDING)
                connection_time_transfer(connection);
        MHD_resume_connection(connection->mhd);
        daemon_run_soon(connection->daemon);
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
        MHD_suspend_connection(connection->mhd);
        connection->suspended = true;
        daemons_blank_descriptor(connection->fd);
        connection_retire(connection);
        connection_resume(connection);
}

/* The library takes a short read for an empty socket, and so misses a close that came with the last bytes.
 * A resumed connection is read again. */
static void sweep_half_closed(Timer *timer) {
        LIST_FOREACH (Connection, connection, &connections, link) {
                if (connection->phase > PHASE_BODY || connection->suspended || !connection->mhd ||
                    poll(&(struct pollfd){ .fd = connection->fd, .events = POLLRDHUP }, 1, 0) <= 0)
                        continue;
                MHD_suspend_connection(connection->mhd);
                MHD_resume_connection(connection->mhd);
                daemon_run_soon(connection->daemon);
        }
}

static Timer sweep = { .expired = sweep_half_closed };

void connections_sweep_later(void) {
        if (n_connections > 0 && timer_remaining(&sweep) == FOREVER)
                timer_start(&sweep, SWEEP_AFTER);
}

static void connection_woken(Task *task) {
        Connection *connection = CONTAINER_OF(task, Connection, exchange.wake);
        if (connection->direct)
                direct_advance(connection);
        else
                connection_resume(connection);
}

static void connection_hung_up(Watch *watch, uint32_t events) {
        connection_cut(CONTAINER_OF(watch, Connection, hangup));
}

/* Input that came in time is read first, however late the server is to look. */
static void connection_time_out(Connection *connection, const char *key) {
        int waiting = 0;
        if (!connection->reprieved && ioctl(connection->fd, FIONREAD, &waiting) == 0 && waiting > 0) {
                connection->reprieved = true;
                timer_start(&connection->timer, 0);
                daemon_run_soon(connection->daemon);
                return;
        }
        log_debug("closing a connection: %s is over", key);
        connection_cut(connection);
}

static void connection_check_idleness(Connection *connection) {
        if (connection->idle_until != 0 &&
            ledger_balance(&connection->ledger, connection->fd) == BALANCE_AHEAD)
                connection_begin_head(connection);
        else if (loop_now() < connection->idle_until)
                connection_time_idleness(connection);
        else
                connection_time_out(connection,
                                    connection->idle_until ? "KeepAliveTimeoutSec" : "HeaderTimeoutSec");
}

/* Only the library sees a response make progress, so here its timeout serves. It counts whole seconds. */
static void connection_time_sending(Connection *connection) {
        Usec timeout = server_settings()->transfer_timeout;
        if (connection->progress.mhd_timeout || timeout / SECOND >= UINT16_MAX)
                return;
        connection->progress.mhd_timeout = true;
        MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT,
                                  (unsigned) ((timeout + SECOND - 1) / SECOND));
        daemon_run_soon(connection->daemon);
}

/* The library takes a file's early end for a full socket, and would wait until its timeout. */
static void connection_check_file(Connection *connection) {
        const Response *response = &connection->exchange.response;
        struct stat status;
        if (response->kind != BODY_FILE || fstat(connection->progress.file_fd, &status) < 0)
                return;
        if ((uint64_t) status.st_size >= response->offset + response->length) {
                timer_start(&connection->timer, CHECK_FILE_EVERY);
                return;
        }
        log_warning("cutting a download: its file has shrunk; replace files by renaming");
        connection_cut(connection);
}

static void connection_expired(Timer *timer) {
        Connection *connection = CONTAINER_OF(timer, Connection, timer);
        if (connection->suspended && !connection->progress.routed) {
                connection_resume(connection);
        } else if (connection->suspended) {
                /* A Unix socket tells a half-close from a departure. TCP does not, and takes both for one. */
                (void) watch_start(&connection->hangup, connection->fd, connection->local ? 0 : EPOLLRDHUP);
        } else if (connection->phase == PHASE_IDLE) {
                connection_check_idleness(connection);
        } else if (connection->phase == PHASE_SENDING) {
                connection_time_sending(connection);
                connection_check_file(connection);
        } else if (connection->phase != PHASE_WAITING) {
                connection_time_out(connection, connection->phase == PHASE_HEAD ? "HeaderTimeoutSec"
                                                                                : "TransferTimeoutSec");
        }
}

Connection *connection_new(struct Daemon *daemon, int fd, bool local, bool adopted) {
        Connection *connection = malloc(sizeof(Connection));
        if (!connection)
                return NULL;
        *connection = (Connection){
                .exchange = {
                        .peer = &connection->peer,
                        .client_fd = fd,
                        .response.fd = -1,
                        .wake.run = connection_woken,
                },
                .fd = fd,
                .local = local,
                .daemon = daemon,
                .timer.expired = connection_expired,
                .hangup.ready = connection_hung_up,
                .settle.run = connection_settle,
                .since = loop_now(),
        };
        ledger_open(&connection->ledger, fd);
        if (adopted)
                connection_enter(connection, PHASE_IDLE);
        else
                timer_start(&connection->timer, server_settings()->header_timeout);
        list_append(&connections, &connection->link);
        n_connections++;
        return connection;
}

void connections_close(void) {
        LIST_FOREACH (Connection, connection, &connections, link)
                connection_cut(connection);
        timer_stop(&trim);
        timer_stop(&sweep);
}
