/* Takes a request from libmicrohttpd, through the checks and the hooks, to its back end.
 *
 * The library calls once for the head, once for each piece of the body, and then until it has a response. One
 * that is queued any earlier ends the connection, so even a refusal waits for that last call. */
#include "backend/route-response.h"
#include "http/connection.h"

/* nginx turns a refusal into 502 if it cannot finish sending. So much of an unwanted body is read first. */
#define DISCARD_MAX MIB

void *request_on_target(void *userdata, const char *target, struct MHD_Connection *mhd) {
        Connection *connection =
                MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        if (connection) {
                connection_begin_head(connection);
                buffer_clear(&connection->target);
                buffer_append_text(&connection->target, target);
                parsers_begin(connection, target);
        }
        return connection;
}

/* With a head that overflows its pool, the library would answer 414, 431 or nothing, and then reset a client
 * that is still sending. It does not say which connection it means, but only such a head is read that far. */
void requests_answer_overflowed(void) {
        static const char response[] =
                "HTTP/1.1 431 Request Header Fields Too Large\r\n"
                "Content-Type: text/plain\r\nContent-Length: 50\r\nConnection: close\r\n\r\n"
                "The request's head is larger than MaxHeaderSize=.\n";
        LIST_FOREACH (Connection, connection, &http.connections, link) {
                if (connection->phase > PHASE_HEAD || connection->overflowed ||
                    read_ahead_size(&connection->read_ahead, connection->fd) <= http.head_room)
                        continue;
                connection->overflowed = true;
                (void) send(connection->fd, response, strlen(response), MSG_DONTWAIT | MSG_NOSIGNAL);
                (void) shutdown(connection->fd, SHUT_WR);
                /* Version 1.0 may drop the request without a report, and would then leave the socket unread.
                 */
                library_begin_report();
                library_close_soon(connection);
                library_end_report();
        }
}

static enum MHD_Result collect_field(void *userdata, enum MHD_ValueKind kind, const char *name,
                                     size_t name_length, const char *value, size_t value_length) {
        Buffer *fields = userdata;
        if (!parsers_restore_field(name, name_length))
                return MHD_YES;
        /* Undocumented: version 0.9.75 glues a folded line to the name, in a copy that lies behind the value.
         */
        bool folded = value && (uintptr_t) name > (uintptr_t) value;
        Field field = { name, value ? value : "", folded ? 0 : name_length, value_length };
        buffer_append(fields, &field, sizeof(field));
        return buffer_size(fields) / sizeof(Field) > REQUEST_FIELDS_MAX ? MHD_NO : MHD_YES;
}

/* Undocumented: the three words lie in one buffer, so a NUL or a further blank shows in their distances. */
static bool request_line_is_plain(const Connection *connection, const char *method, const char *url,
                                  const char *version) {
        return (uintptr_t) url - (uintptr_t) method == strlen(method) + 1 &&
               (uintptr_t) version - (uintptr_t) url == buffer_size(&connection->target) + 1;
}

/* Returns 0, or the status to refuse the request with. */
static int read_head(Connection *connection, const char *method, const char *url, const char *version,
                     const char **reason) {
        parsers_end(connection);
        buffer_clear(&connection->fields);
        MHD_get_connection_values_n(connection->mhd, MHD_HEADER_KIND, collect_field, &connection->fields);
        Request *request = &connection->exchange.request;
        *request = (Request){
                .method = method,
                .target = buffer_data(&connection->target),
                .http_1_0 = streq(version, "HTTP/1.0"),
                .fields = (Field *) (void *) connection->fields.memory,
                .n_fields = buffer_size(&connection->fields) / sizeof(Field),
                .is_head = streq(method, "HEAD"),
        };
        connection->progress.head_size =
                MHD_get_connection_info(connection->mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
                        ->header_size;

        if (buffer_error(&connection->target) < 0 || buffer_error(&connection->fields) < 0) {
                *reason = "The server is out of memory.";
                return 503;
        }
        if (connection->progress.head_size > http_head_limit()) {
                *reason = "The request's head is larger than MaxHeaderSize=.";
                return 431;
        }
        if (!request_line_is_plain(connection, method, url, version)) {
                *reason = "The request line is not three words with one space between them.";
                return 400;
        }
        return request_check(request, &connection->storage, reason);
}

/* Answers while the client may still be sending, which the library cannot do without resetting it. */
static enum MHD_Result answer_early(Connection *connection) {
        Exchange *exchange = &connection->exchange;
        if (exchange->ops && exchange->ops->respond(exchange) < 0) {
                connection_suspend(connection);
                return MHD_YES;
        }
        route_response_apply(exchange);
        if (direct_take_response(connection, DIRECT_LINGER) < 0)
                send_503(connection->fd);
        return MHD_NO;
}

/* Returns false if it must be tried again. */
static bool route(Connection *connection) {
        Exchange *exchange = &connection->exchange;
        if (connection->progress.routed)
                return true;

        int r = http.hooks.dispatch(exchange);
        connection->progress.queued = r == -EAGAIN;
        if (connection->progress.queued)
                return false;
        if (r == -EMFILE || r == -ENFILE) {
                daemons_pause();
                if (loop_now() - connection->since < http_settings()->transfer_timeout)
                        return false;
        }
        if (r < 0)
                exchange_answer_unavailable(exchange, 1, "The server is out of memory or descriptors.");
        connection->progress.routed = true;
        connection->progress.discarding = !exchange->ops;
        return true;
}

void request_route_queued(Connection *connection) {
        if (connection->phase == PHASE_BODY && connection->progress.queued && !connection->suspended)
                (void) route(connection);
}

void request_answer_and_cut(Connection *connection) {
        assert(connection->mhd && connection->exchange.response.status != 0);
        int library_fd = connection->fd;
        route_response_apply(&connection->exchange);
        if (direct_take_response(connection, DIRECT_LINGER) >= 0)
                direct_advance(connection);
        (void) shutdown(library_fd, SHUT_RDWR);
        connection_cut(connection);
        if (connection->suspended)
                library_resume(connection);
}

static enum MHD_Result take_head(Connection *connection, const char *method, const char *url,
                                 const char *version) {
        Exchange *exchange = &connection->exchange;
        Progress *progress = &connection->progress;
        const char *reason = NULL;
        int status = read_head(connection, method, url, version, &reason);
        progress->begun = true;

        if (status == 503)
                exchange_answer_unavailable(exchange, 1, reason);
        else if (status != 0)
                exchange_answer(exchange, status, reason);
        http.hooks.screen(exchange);
        progress->routed = exchange->response.status != 0;
        progress->discarding = progress->routed;
        if (status != 0)
                return answer_early(connection);

        const Request *request = &exchange->request;
        if (request->expects_continue)
                library_watch_output(connection);
        if (request->length == 0) {
                connection_enter(connection, PHASE_WAITING);
                return MHD_YES;
        }
        connection_enter(connection, PHASE_BODY);
        bool too_much = request->length != LENGTH_UNKNOWN && request->length > DISCARD_MAX;
        if (route(connection) && progress->discarding && (request->expects_continue || too_much))
                return answer_early(connection);
        return MHD_YES;
}

static void refuse_oversized_body(Connection *connection) {
        exchange_detach(&connection->exchange, false);
        exchange_answer_too_large(&connection->exchange);
        connection->progress.discarding = true;
}

static enum MHD_Result discard_body(Connection *connection, size_t *size) {
        Progress *progress = &connection->progress;
        uint64_t length = connection->exchange.request.length;
        uint64_t to_come = length == LENGTH_UNKNOWN ? *size : length - progress->received;
        if (progress->discarded + to_come > DISCARD_MAX)
                return answer_early(connection);
        progress->received += *size;
        progress->discarded += *size;
        *size = 0;
        return MHD_YES;
}

/* Returns how much the back end took before it had to wait, or stopped wanting the body. */
static size_t offer_body(Connection *connection, const char *data, size_t size) {
        Exchange *exchange = &connection->exchange;
        size_t taken = 0;
        while (taken < size && !connection->progress.discarding) {
                ssize_t n = exchange->ops->write(exchange, data + taken, size - taken);
                if (n == -EAGAIN)
                        break;
                connection->progress.discarding = n < 0;
                taken += n < 0 ? 0 : (size_t) n;
        }
        return taken;
}

bool request_pass_held_body(Connection *connection) {
        Buffer *held = &connection->held_body;
        if (buffer_size(held) == 0)
                return true;
        buffer_consume(held, offer_body(connection, buffer_data(held), buffer_size(held)));
        if (buffer_size(held) > 0 && !connection->progress.discarding)
                return false;
        buffer_release(held);
        return true;
}

/* Undocumented: a piece that is left with the library makes it widen its buffer, until a pipelined request
 * can fill the whole pool and leave no room for the response. So lull holds what the back end cannot take. */
static enum MHD_Result take_body(Connection *connection, const char *data, size_t *size) {
        Progress *progress = &connection->progress;
        connection_enter(connection, PHASE_BODY);
        if (!progress->discarding &&
            progress->received + *size > connection->exchange.config->server.max_body_size)
                refuse_oversized_body(connection);

        size_t taken = offer_body(connection, data, *size);
        progress->received += taken;
        *size -= taken;
        if (progress->discarding)
                return discard_body(connection, size);
        if (*size == 0)
                return MHD_YES;

        buffer_append(&connection->held_body, data + taken, *size);
        if (buffer_error(&connection->held_body) < 0) {
                send_503(connection->fd);
                return MHD_NO;
        }
        progress->received += *size;
        *size = 0;
        connection_suspend(connection);
        return MHD_YES;
}

enum MHD_Result request_on_data(void *userdata, struct MHD_Connection *mhd, const char *url,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **context) {
        Connection *connection = *context;
        if (!connection || connection->phase >= PHASE_DIRECT || connection->overflowed)
                return MHD_NO;
        if (connection->phase == PHASE_HEAD)
                return take_head(connection, method, url, version);
        /* Undocumented: after "100 Continue" for a request without a body, version 0.9.75 offers an empty
         * piece if the next request has come. Only the last call has no `data`. */
        if (connection->phase == PHASE_SENDING || connection->suspended || (data && *size == 0))
                return MHD_YES;
        if (parking_note_visit(connection))
                return MHD_YES;
        library_clear_timeout(connection);

        Exchange *exchange = &connection->exchange;
        if (!route(connection)) {
                connection_suspend(connection);
                return MHD_YES;
        }
        if (*size > 0)
                return take_body(connection, data, size);
        connection_enter(connection, PHASE_WAITING);
        if (!exchange->ops || exchange->ops->respond(exchange) == 0)
                return response_send(connection);
        parking_enter(connection);
        return MHD_YES;
}

void request_on_end(void *userdata, struct MHD_Connection *mhd, void **context,
                    enum MHD_RequestTerminationCode code) {
        Connection *connection = *context;
        if (!connection || connection->direct)
                return;
        parsers_end(connection);

        bool delivered = code == MHD_REQUEST_TERMINATED_COMPLETED_OK && connection->phase == PHASE_SENDING;
        bool closes = connection->progress.closes;
        if (code == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED && connection->phase == PHASE_SENDING)
                connection_log_cut(connection, "TransferTimeoutSec");
        library_begin_report();
        connection_end_request(connection, delivered);
        if (delivered && !closes) {
                library_clear_timeout(connection);
                library_note_kept(connection);
                connection_enter(connection, PHASE_IDLE);
        } else {
                if (!delivered)
                        library_close_soon(connection);
                connection_finish(connection, delivered);
        }
        library_end_report();
}
