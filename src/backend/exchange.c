/* What is the same for every back end's exchange. */
#include "backend/exchange.h"

#include "base/value.h"

/* A connection keeps buffers up to this size for its next request. */
#define KEPT_BUFFER_MAX (2 * KIB)

static void buffer_recycle(Buffer *buffer) {
        if (buffer->capacity > KEPT_BUFFER_MAX)
                buffer_release(buffer);
        else
                buffer_clear(buffer);
}

void exchange_forget_response(Exchange *exchange) {
        Response *response = &exchange->response;
        closep(&response->fd);
        stock_unref(response->stock);
        buffer_recycle(&response->fields);
        buffer_recycle(&response->bytes);
        *response = (Response){ .fields = response->fields, .bytes = response->bytes, .fd = -1 };
}

void exchange_answer(Exchange *exchange, int status, const char *detail) {
        Response *response = &exchange->response;
        exchange_forget_response(exchange);
        response->status = status;
        response->is_own = true;
        fields_add(&response->fields, "Content-Type", "text/plain; charset=utf-8");
        fields_add(&response->fields, "X-Content-Type-Options", "nosniff");
        buffer_printf(&response->bytes, "%d %s\n", status, status_phrase(status));
        if (detail)
                buffer_printf(&response->bytes, "%s\n", detail);
}

void exchange_answer_unavailable(Exchange *exchange, unsigned retry_after, const char *detail) {
        exchange_answer(exchange, 503, detail);
        buffer_printf(&exchange->response.fields, "Retry-After%c%u%c", '\0', retry_after, '\0');
}

void exchange_answer_too_large(Exchange *exchange) {
        exchange_answer(exchange, 413, NULL);
        buffer_printf(&exchange->response.bytes, "The body is larger than MaxBodySize=%s.\n",
                      format_size(exchange->config->server.max_body_size).text);
}

void response_unpack(Response *response) {
        const Stock *stock = response->stock;
        if (!stock)
                return;
        buffer_append(&response->bytes, stock->data, stock->body_size);
        buffer_append(&response->fields, stock->data + stock->body_size, stock->fields_size);
        response->stock = stock_unref(response->stock);
}

bool response_is_endless(const Response *response) {
        static const char event_stream[] = "text/event-stream";
        if (response->kind != BODY_STREAM || response->length != LENGTH_UNKNOWN)
                return response->status == 101;
        const char *type = fields_get(&response->fields, "Content-Type");
        return response->status == 101 ||
               (type && strncasecmp(type, event_stream, strlen(event_stream)) == 0);
}

static ssize_t response_read_file(Response *response, char *data, size_t size) {
        if (response->length == 0)
                return 0;
        ssize_t n = pread(response->fd, data, MIN(size, response->length), (off_t) response->offset);
        if (n <= 0)
                return n < 0 ? negative_errno() : -ESTALE;
        response->offset += (uint64_t) n;
        response->length -= (uint64_t) n;
        return n;
}

ssize_t exchange_read(Exchange *exchange, char *data, size_t size) {
        Response *response = &exchange->response;
        if (response->kind == BODY_STREAM)
                return exchange->ops->read(exchange, data, size);
        if (response->kind == BODY_FILE)
                return response_read_file(response, data, size);

        size = MIN(size, buffer_size(&response->bytes));
        memcpy(data, buffer_data(&response->bytes), size);
        buffer_consume(&response->bytes, size);
        return (ssize_t) size;
}

void exchange_detach(Exchange *exchange, bool delivered) {
        const BackendOps *ops = TAKE(exchange->ops);
        if (ops)
                ops->release(exchange, delivered);
        exchange->backend = NULL;
}

void exchange_finish(Exchange *exchange, bool delivered) {
        exchange_detach(exchange, delivered);
        task_cancel(&exchange->wake);
        exchange_forget_response(exchange);
        exchange->route = NULL;
        exchange->config = config_unref(exchange->config);
}

void exchange_release(Exchange *exchange) {
        exchange_finish(exchange, false);
        buffer_release(&exchange->response.fields);
        buffer_release(&exchange->response.bytes);
        buffer_release(&exchange->routing.log_entry);
}
