/* Reads an app's reply: unwraps its protocol and finds the end of its body. */
#include "proto/fields.h"
#include "proto/head.h"

enum {
        STATUS_SWITCHING = 101
};

static bool reply_has_body(const Reply *reply) {
        return reply->status == STATUS_SWITCHING || (status_has_body(reply->status) && !reply->to_head);
}

static int feed_head(Reply *reply, Slice *input) {
        if (reply->has_head)
                return 0;
        int r = head_feed(reply, input);
        if (reply->has_head)
                reply->remaining = reply_has_body(reply) ? reply->length : 0;
        return r;
}

static int feed_plain_body(Reply *reply, Slice *input, Buffer *body) {
        Slice data = slice_take(input, reply->remaining);
        buffer_append(body, data.data, data.size);
        if (reply->remaining != LENGTH_UNKNOWN)
                reply->remaining -= data.size;
        return buffer_error(body);
}

static bool reply_is_chunked(const Reply *reply) {
        return reply->head.chunked && reply->status != STATUS_SWITCHING;
}

static int feed_chunks(Reply *reply, Slice *input, Buffer *body) {
        int r = chunk_decoder_feed(&reply->chunks, input, body);
        if (r <= 0)
                return r == -EBADMSG ? reply_refuse(reply, "a malformed chunk") : r;
        reply->remaining = 0;
        return 0;
}

static int feed_http(Reply *reply, Slice *input, Buffer *body) {
        int r = feed_head(reply, input);
        if (r < 0 || !reply->has_head)
                return r;

        if (reply->remaining > 0)
                r = reply_is_chunked(reply) ? feed_chunks(reply, input, body)
                                            : feed_plain_body(reply, input, body);
        reply->complete = r == 0 && reply->remaining == 0;
        reply->reusable = reply->complete && !reply->head.closes && !reply->head.http_1_0;
        return r;
}

/* What a script writes beyond its body is dropped. */
static int feed_script_output(Reply *reply, Slice output, Buffer *body) {
        int r = feed_head(reply, &output);
        return r < 0 || !reply->has_head ? r : feed_plain_body(reply, &output, body);
}

/* Nothing more will come, which is right only for a body that is whole or has no declared end. */
static int end_output(Reply *reply) {
        if (!reply->has_head)
                return reply_refuse(reply, reply->head.lines.total > 0 ? "an incomplete head" : "no reply");
        if (reply->remaining > 0 && (reply->remaining != LENGTH_UNKNOWN || reply_is_chunked(reply)))
                return reply_refuse(reply, "a body that was cut short");
        reply->complete = true;
        return 0;
}

static int feed_record(Reply *reply, Slice *input, Buffer *body, Buffer *diagnostics) {
        Slice content;
        int r = record_decoder_take(&reply->records, input, &content, &reply->problem);
        switch (r) {
        case RECORD_STDOUT:
                return feed_script_output(reply, content, body);
        case RECORD_STDERR:
                buffer_append(diagnostics, content.data, content.size);
                return buffer_error(diagnostics);
        case RECORD_END_REQUEST:
                r = end_output(reply);
                reply->reusable = reply->complete;
                return r;
        default:
                return r;
        }
}

int reply_feed(Reply *reply, const char *data, size_t size, Buffer *body, Buffer *diagnostics) {
        Slice input = { data, size };
        while (input.size > 0 && reply->error == 0 && !reply->complete) {
                if (reply->protocol == PROTOCOL_HTTP)
                        reply->error = feed_http(reply, &input, body);
                else if (reply->protocol == PROTOCOL_FASTCGI)
                        reply->error = feed_record(reply, &input, body, diagnostics);
                else
                        reply->error = feed_script_output(reply, slice_take(&input, size), body);
        }
        if (input.size > 0)
                reply->reusable = false;
        return reply->error;
}

int reply_end(Reply *reply) {
        reply->reusable = false;
        if (reply->error < 0 || reply->complete)
                return reply->error;

        if (reply->protocol == PROTOCOL_FASTCGI && reply->has_head)
                reply->error = reply_refuse(reply, "a FastCGI reply that was cut short");
        else
                reply->error = end_output(reply);
        return reply->error;
}

void reply_release(Reply *reply) {
        buffer_release(&reply->fields);
        buffer_release(&reply->head.hop_names);
        line_reader_release(&reply->head.lines);
        chunk_decoder_release(&reply->chunks);
}
