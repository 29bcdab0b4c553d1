/* Sends an exchange's response: through libmicrohttpd where that can do it well, else directly. */
#include "backend/route-response.h"
#include "base/log.h"
#include "http/connection.h"

#define BLOCK_MAX (64 * KIB)

/* Unlike TCP, a Unix socket never widens its buffer by itself. A file's pages are not copied into it. */
#define UNIX_SEND_BUFFER (1024 * KIB)

/* Undocumented: both heads share the connection's pool, and the library closes silently if they do not fit.
 */
#define FIELDS_ALWAYS_FIT (2 * KIB)
#define HEADS_FIT (12 * KIB)
#define POOL_PER_FIELD ((size_t) 64)

static ssize_t on_read(void *userdata, uint64_t position, char *data, size_t size) {
        Connection *connection = userdata;
        if (connection->phase != PHASE_SENDING)
                return MHD_CONTENT_READER_END_WITH_ERROR;
        if (connection->suspended)
                return 0;

        ssize_t n = exchange_read(&connection->exchange, data, size);
        if (n > 0) {
                connection->progress.sent += (uint64_t) n;
                return n;
        }
        if (n == -ESTALE)
                log_warning("cutting a download: its file has shrunk; replace files by renaming");
        if (n == -EAGAIN) {
                connection_suspend(connection);
                return 0;
        }
        bool whole = n == 0 && connection->exchange.response.length == LENGTH_UNKNOWN;
        return whole ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void on_upgrade(void *userdata, struct MHD_Connection *mhd, void *context, const char *early,
                       size_t size, MHD_socket fd, struct MHD_UpgradeResponseHandle *handle) {
        Connection *connection = userdata;
        if (connection->phase == PHASE_SENDING)
                (void) direct_take_tunnel(connection, early, size);
        MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
        daemon_run_soon(connection->daemon);
}

/* Before version 1.0 the library cannot send a head without a length, if no body is to follow. */
static bool needs_bare_head(const Exchange *exchange) {
        const Response *response = &exchange->response;
        return response_length(response) == LENGTH_UNKNOWN &&
               (exchange->request.is_head || response->status == 304) && MHD_VERSION >= 0x01000000;
}

static struct MHD_Response *make_bare_head(void) {
#if MHD_VERSION >= 0x01000000
        return MHD_create_response_empty(MHD_RF_HEAD_ONLY_RESPONSE);
#else
        return NULL;
#endif
}

static struct MHD_Response *make_response(Connection *connection) {
        Response *response = &connection->exchange.response;
        if (response->status == 101)
                return MHD_create_response_for_upgrade(on_upgrade, connection);
        if (response->status == 204)
                return MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
        if (needs_bare_head(&connection->exchange))
                return make_bare_head();

        /* The library does not tell how much of a cut body it has sent, which the access log wants to know.
         */
        uint64_t length = response_length(response);
        bool has_body = !connection->exchange.request.is_head && status_has_body(response->status);
        if (response->kind == BODY_STREAM || (length > BLOCK_MAX && http_settings()->access_log))
                return MHD_create_response_from_callback(
                        length, has_body ? MAX(MIN(length, BLOCK_MAX), 1) : 1, on_read, connection, NULL);

        if (has_body)
                connection->progress.sent = length;
        if (response->kind == BODY_BYTES)
                return MHD_create_response_from_buffer(buffer_size(&response->bytes),
                                                       (void *) buffer_data(&response->bytes),
                                                       MHD_RESPMEM_PERSISTENT);
        if (connection->exchange.local && response->length > UNIX_SEND_BUFFER)
                (void) setsockopt(connection->fd, SOL_SOCKET, SO_SNDBUF, &(int){ UNIX_SEND_BUFFER },
                                  sizeof(int));
        struct MHD_Response *made =
                MHD_create_response_from_fd_at_offset64(response->length, response->fd, response->offset);
        connection->progress.sends_file = made != NULL;
        if (made)
                connection->progress.file_fd = take_fd(&response->fd);
        return made;
}

static bool add_fields(struct MHD_Response *made, const Buffer *fields) {
        /* The library refuses an empty value, and a blank one means the same. */
        FIELDS_FOREACH (name, value, fields)
                if (MHD_add_response_header(made, name, *value ? value : " ") == MHD_NO)
                        return false;
        return true;
}

static bool heads_fit(const Connection *connection) {
        size_t size = buffer_size(&connection->exchange.response.fields);
        uint64_t request =
                connection->progress.head_size + connection->exchange.request.n_fields * POOL_PER_FIELD;
        return size <= FIELDS_ALWAYS_FIT || size + request <= HEADS_FIT;
}

/* The library scans all waiting connections at each wake and keeps a pool for each, so streams that may last
 * leave it. Undocumented: 0.9.75 also sends a stray chunk after a head of unknown length that has no body. */
static bool goes_direct(const Connection *connection, bool *clean) {
        const Exchange *exchange = &connection->exchange;
        const Response *response = &exchange->response;
        bool open_ended = response_length(response) == LENGTH_UNKNOWN && response->status != 204 &&
                          response->status != 101 && !needs_bare_head(exchange);
        if (!open_ended && heads_fit(connection))
                return false;

        /* Leaving loses what the library has read ahead, and then the connection must close. */
        *clean = read_ahead_check(&connection->read_ahead, connection->fd) == READ_AHEAD_NONE;
        return *clean || !heads_fit(connection) || response_is_endless(response) ||
               exchange->request.is_head || !status_has_body(response->status);
}

static void account_for_request(Connection *connection) {
        uint64_t length = connection->exchange.request.length;
        read_ahead_account(&connection->read_ahead, connection->fd,
                           length == LENGTH_UNKNOWN ? UINT64_MAX : connection->progress.head_size + length);
}

static enum MHD_Result queue(Connection *connection, struct MHD_Response *made) {
        connection_enter(connection, PHASE_SENDING);
        library_mute_output(connection);
        return MHD_queue_response(connection->mhd, (unsigned) connection->exchange.response.status, made);
}

static void release_prepared(void *prepared) {
        MHD_destroy_response(prepared);
}

/* A stock belongs to one path, and so its route's Header= is the same each time. */
static struct MHD_Response *prepare(const RouteConfig *route, Stock *stock) {
        CLEANUP(buffer_release) Buffer fields = { 0 };
        buffer_append(&fields, stock->data + stock->body_size, stock->fields_size);
        route_fields_apply(route, &fields);
        if (buffer_error(&fields) < 0 || buffer_size(&fields) > FIELDS_ALWAYS_FIT)
                return NULL;

        struct MHD_Response *made =
                MHD_create_response_from_buffer(stock->body_size, stock->data, MHD_RESPMEM_PERSISTENT);
        if (made && !add_fields(made, &fields))
                MHD_destroy_response(TAKE(made));
        stock->release_prepared = release_prepared;
        return made;
}

/* Returns the response's stock in the library's form, if it can be sent as it is. */
static struct MHD_Response *find_prepared(const Exchange *exchange) {
        Stock *stock = exchange->response.stock;
        if (!stock || exchange->response.closes || http.draining || http.crowded)
                return NULL;
        if (!stock->prepared)
                stock->prepared = prepare(exchange->route, stock);
        return stock->prepared;
}

enum MHD_Result response_send(Connection *connection) {
        Response *response = &connection->exchange.response;
        Progress *progress = &connection->progress;
        account_for_request(connection);
        struct MHD_Response *prepared = find_prepared(&connection->exchange);
        if (prepared) {
                progress->sent = connection->exchange.request.is_head ? 0 : response->stock->body_size;
                return queue(connection, prepared);
        }

        response_unpack(response);
        route_response_apply(&connection->exchange);
        if (response->status == 101 && !heads_fit(connection) &&
            read_ahead_check(&connection->read_ahead, connection->fd) == READ_AHEAD_SOME) {
                /* Only the library has those bytes, and it has no room for the response. */
                exchange_detach(&connection->exchange, false);
                exchange_answer(&connection->exchange, 431,
                                "A handshake this large must wait for its answer.");
        }
        progress->closes = response->status != 101 && (response->closes || http.draining || http.crowded);
        if (response->status == 426 && fields_get(&response->fields, "Upgrade"))
                fields_add(&response->fields, "Connection", "Upgrade");
        bool sound = buffer_error(&response->fields) == 0 && buffer_error(&response->bytes) == 0;

        bool clean = false;
        if (sound && goes_direct(connection, &clean) &&
            direct_take_response(connection, clean && !progress->closes ? DIRECT_KEEP : DIRECT_CLOSE) >= 0)
                return MHD_NO;

        struct MHD_Response *made = sound ? make_response(connection) : NULL;
        sound = made && add_fields(made, &response->fields) &&
                (!progress->closes || MHD_add_response_header(made, "Connection", "close") == MHD_YES);
        enum MHD_Result result = sound ? queue(connection, made) : MHD_NO;
        if (made)
                MHD_destroy_response(made);
        if (result == MHD_NO)
                send_503(connection->fd);
        return result;
}
