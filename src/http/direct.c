/* Writes a response, and reads a tunnel's input, on a socket that has left libmicrohttpd. */
#include "http/connection.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <time.h>

#include "proto/chunks.h"

#define BLOCK_SIZE (64 * KIB)
#define LINGER_MAX (5 * SECOND)
#define CHECK_ACKNOWLEDGED_EVERY (20 * MSEC)

enum {
        BLOCKS_PER_TURN = 8,
};

/* While a stream is quiet, both buffers are freed. */
struct Direct {
        Connection *connection;
        DirectEnding ending;
        Watch watch;
        Timer timer;        /* runs while the client owes progress */
        Timer acknowledged; /* while DIRECT_CLOSE lingers */
        Buffer in, out;
        uint64_t remaining; /* of the body, or LENGTH_UNKNOWN */
        bool chunked, tunnel;
        bool readable, input_over, hung_up;
        bool body_over, lingering;
};

static const Direct tunnel_plan = { .ending = DIRECT_LINGER, .remaining = LENGTH_UNKNOWN, .tunnel = true };

static int direct_let_go(Connection *connection) {
        Direct *direct = connection->direct;
        watch_stop(&direct->watch);
        timer_stop(&direct->timer);
        timer_stop(&direct->acknowledged);
        buffer_release(&direct->in);
        buffer_release(&direct->out);
        connection_end_request(connection, false);
        free(TAKE(connection->direct));
        int fd = take_fd(&connection->fd);
        connection_close(connection);
        return fd;
}

void direct_close(Connection *connection) {
        close(direct_let_go(connection));
}

bool direct_is_lingering(const Connection *connection) {
        return connection->direct->lingering;
}

/* The steps below return 1 if there may be more to do at once, 0 to wait, or an error that ends it all. */

static int direct_receive(Direct *direct) {
        if (!direct->readable || direct->input_over)
                return 0;
        char data[BLOCK_SIZE];
        ssize_t n = recv(direct->connection->fd, data, sizeof(data), MSG_DONTWAIT);
        if (n < 0 && errno != EAGAIN)
                return negative_errno();
        direct->readable = n > 0;
        direct->input_over = n == 0;

        Exchange *exchange = &direct->connection->exchange;
        if (direct->tunnel && n > 0)
                buffer_append(&direct->in, data, (size_t) n);
        if (direct->tunnel && n == 0) {
                exchange->ops->write(exchange, "", 0);
                timer_start(&direct->timer, http_settings()->transfer_timeout);
        }
        return buffer_error(&direct->in) < 0 ? -ENOMEM : n > 0;
}

static int direct_take_input(Direct *direct) {
        if (buffer_size(&direct->in) == 0) {
                buffer_release(&direct->in);
                return direct->ending == DIRECT_LINGER || direct->lingering ? direct_receive(direct) : 0;
        }
        Exchange *exchange = &direct->connection->exchange;
        ssize_t n = exchange->ops->write(exchange, buffer_data(&direct->in), buffer_size(&direct->in));
        if (n == -EAGAIN)
                return 0;
        buffer_consume(&direct->in, n < 0 ? buffer_size(&direct->in) : (size_t) n);
        return 1;
}

static int direct_fetch(Direct *direct) {
        char data[BLOCK_SIZE];
        Connection *connection = direct->connection;
        ssize_t n = exchange_read(&connection->exchange, data, MIN(sizeof(data), direct->remaining));
        if (n == -EAGAIN) {
                buffer_release(&direct->out);
                if (!direct->input_over)
                        timer_stop(&direct->timer);
                return 0;
        }
        if (n < 0 || (n == 0 && direct->remaining != LENGTH_UNKNOWN))
                return -ECONNABORTED;

        connection->progress.sent += (uint64_t) n;
        if (direct->remaining != LENGTH_UNKNOWN)
                direct->remaining -= (uint64_t) n;
        direct->body_over = n == 0 || direct->remaining == 0;
        if (!direct->chunked)
                buffer_append(&direct->out, data, (size_t) n);
        else if (n > 0)
                chunk_append(&direct->out, data, (size_t) n);
        else
                chunk_append_last(&direct->out);
        timer_start(&direct->timer, http_settings()->transfer_timeout);
        return buffer_error(&direct->out) < 0 ? -ENOMEM : 1;
}

static int direct_give_output(Direct *direct) {
        if (buffer_size(&direct->out) == 0)
                return direct->body_over ? 0 : direct_fetch(direct);
        ssize_t n = send(direct->connection->fd, buffer_data(&direct->out), buffer_size(&direct->out),
                         MSG_DONTWAIT | MSG_NOSIGNAL);
        if (n < 0 && errno != EAGAIN)
                return negative_errno();
        if (n < 0) {
                (void) connection_output_has_moved(direct->connection);
                return 0;
        }
        buffer_consume(&direct->out, (size_t) n);
        timer_start(&direct->timer, http_settings()->transfer_timeout);
        return 1;
}

static bool direct_has_sent_all(const Direct *direct) {
        return direct->body_over && buffer_size(&direct->out) == 0;
}

static bool direct_awaits_acknowledgement(Direct *direct) {
        int unacknowledged = 0;
        return !direct->connection->exchange.local &&
               ioctl(direct->connection->fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0;
}

static void direct_conclude(Direct *direct) {
        Connection *connection = direct->connection;
        connection_end_request(connection, true);
        if (direct->ending == DIRECT_KEEP) {
                Daemon *daemon = connection->daemon;
                daemon_adopt(daemon, direct_let_go(connection));
                return;
        }
        if (direct->input_over ||
            (direct->ending == DIRECT_CLOSE && !direct_awaits_acknowledgement(direct))) {
                direct_close(connection);
                return;
        }

        if (direct->ending == DIRECT_CLOSE) {
                direct->readable = true;
                timer_start(&direct->acknowledged, CHECK_ACKNOWLEDGED_EVERY);
        }
        if (!direct->lingering) {
                direct->lingering = true;
                direct->tunnel = false;
                buffer_release(&direct->in);
                (void) shutdown(connection->fd, SHUT_WR);
                (void) connection_output_has_moved(connection);
                timer_start(&direct->timer,
                            direct->ending == DIRECT_LINGER ? LINGER_MAX : http_settings()->transfer_timeout);
                exchange_wake(&connection->exchange);
        }
}

static int direct_watch(Direct *direct, int fd) {
        uint32_t input = direct->ending == DIRECT_LINGER ? EPOLLIN : 0;
        return direct->watch.active
                       ? 0
                       : watch_start(&direct->watch, fd, EPOLLOUT | EPOLLRDHUP | EPOLLET | input);
}

/* A bare head mostly leaves in the first write, and then its socket need never be watched. */
static bool direct_is_brief(const Direct *direct) {
        return direct->body_over && direct->ending == DIRECT_KEEP;
}

void direct_advance(Connection *connection) {
        Direct *direct = connection->direct;
        int input = 1;
        int output = 1;
        for (unsigned turn = 0; turn < 2 * BLOCKS_PER_TURN && input >= 0 && output >= 0 && input + output > 0;
             turn++) {
                input = direct_take_input(direct);
                output = direct_give_output(direct);
        }

        /* What a client sent before it left is still passed on, as long as the app takes it. */
        bool sent_all = direct_has_sent_all(direct);
        if (input < 0 || output < 0 || (direct->hung_up && input == 0 && !sent_all) ||
            (!sent_all && direct_watch(direct, connection->fd) < 0)) {
                direct_close(connection);
                return;
        }
        if (input + output > 0)
                task_yield(&connection->exchange.wake);
        if (sent_all)
                direct_conclude(direct);
}

static void direct_ready(Watch *watch, uint32_t events) {
        Direct *direct = CONTAINER_OF(watch, Direct, watch);
        bool half_close_counts = !direct->connection->exchange.local && direct->ending != DIRECT_LINGER;
        direct->hung_up |= events & (EPOLLHUP | EPOLLERR | (half_close_counts ? EPOLLRDHUP : 0));
        direct->readable |= events & (EPOLLIN | EPOLLRDHUP | EPOLLHUP);
        exchange_wake(&direct->connection->exchange);
}

static void direct_expired(Timer *timer) {
        Direct *direct = CONTAINER_OF(timer, Direct, timer);
        Connection *connection = direct->connection;
        if (connection_output_has_moved(connection) && connection->unread_output > 0) {
                timer_start(timer, http_settings()->transfer_timeout);
                return;
        }
        if (!direct->lingering)
                connection_log_cut(connection, "TransferTimeoutSec");
        direct_close(connection);
}

static void direct_check_acknowledged(Timer *timer) {
        exchange_wake(&CONTAINER_OF(timer, Direct, acknowledged)->connection->exchange);
}

/* Takes over the buffers of `plan`, also on failure. */
static int direct_take(Connection *connection, Direct *plan) {
        CLEANUP(closep) int fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 3);
        bool sound = fd >= 0 && buffer_error(&plan->in) == 0 && buffer_error(&plan->out) == 0;
        Direct *direct = sound ? malloc(sizeof(Direct)) : NULL;
        if (direct) {
                *direct = *plan;
                direct->watch.ready = direct_ready;
                direct->timer.expired = direct_expired;
                direct->acknowledged.expired = direct_check_acknowledged;
        }
        if (!direct || (!direct_is_brief(direct) && direct_watch(direct, fd) < 0)) {
                free(direct);
                buffer_release(&plan->in);
                buffer_release(&plan->out);
                return -ENOMEM;
        }

        if (!connection->exchange.local)
                (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        direct->connection = connection;
        connection->direct = direct;
        connection->fd = take_fd(&fd);
        connection->exchange.client_fd = connection->fd;
        connection_enter(connection, PHASE_DIRECT);
        buffer_release(&connection->fields);
        buffer_release(&connection->storage);
        timer_start(&direct->timer, http_settings()->transfer_timeout);
        exchange_wake(&connection->exchange);
        return 0;
}

int direct_take_tunnel(Connection *connection, const char *early_input, size_t size) {
        Direct plan = tunnel_plan;
        if (size > 0)
                buffer_append(&plan.in, early_input, size);
        return direct_take(connection, &plan);
}

int direct_take_ending(Connection *connection, DirectEnding ending) {
        return direct_take(connection, &(Direct){ .ending = ending, .body_over = true, .readable = true });
}

static void append_head(Buffer *out, const Response *response, bool chunked, bool closes) {
        buffer_printf(out, "HTTP/1.1 %d %s\r\n", response->status, status_phrase(response->status));
        if (!fields_get(&response->fields, "Date"))
                buffer_printf(out, "Date: %s\r\n", date_format(time(NULL)).text);
        FIELDS_FOREACH (name, value, &response->fields)
                buffer_printf(out, "%s: %s\r\n", name, value);

        if (chunked)
                buffer_append_text(out, "Transfer-Encoding: chunked\r\n");
        if (response_length(response) != LENGTH_UNKNOWN && response->status != 204) {
                buffer_append_text(out, "Content-Length: ");
                buffer_append_number(out, response_length(response));
                buffer_append_text(out, "\r\n");
        }
        if (response->status == 101)
                buffer_append_text(out, "Connection: Upgrade\r\n");
        else if (closes)
                buffer_append_text(out, "Connection: close\r\n");
        buffer_append_text(out, "\r\n");
}

static bool client_keeps_alive(const Request *request) {
        for (size_t i = 0; i < request->n_fields; i++)
                if (strcaseeq(request->fields[i].name, "Connection") &&
                    field_has_token(request->fields[i].value, "close"))
                        return false;
        return !request->http_1_0;
}

int direct_take_response(Connection *connection, DirectEnding ending) {
        const Request *request = &connection->exchange.request;
        const Response *response = &connection->exchange.response;
        if (buffer_error(&response->fields) < 0 || buffer_error(&response->bytes) < 0)
                return -ENOMEM;

        bool has_body = !request->is_head && status_has_body(response->status);
        Direct plan = {
                .ending = ending == DIRECT_KEEP && !client_keeps_alive(request) ? DIRECT_CLOSE : ending,
                .remaining = has_body ? response_length(response) : 0,
        };
        plan.chunked = plan.remaining == LENGTH_UNKNOWN && !request->http_1_0;
        plan.body_over = plan.remaining == 0;
        if (response->status == 101)
                plan = tunnel_plan;
        append_head(&plan.out, response, plan.chunked, plan.ending != DIRECT_KEEP);
        return direct_take(connection, &plan);
}
