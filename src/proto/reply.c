/* Reads an app's reply: unwraps its protocol, keeps the end-to-end fields, and finds the end of its body. */
#include "proto/reply.h"

#include "proto/fields.h"

enum {
        BAD_NAME_MAX = 60,
        STATUS_DIGITS = 3,
        STATUS_FIRST = 100,
        STATUS_SWITCHING = 101,
        STATUS_OK = 200,
        STATUS_FOUND = 302,
        STATUS_UPGRADE_REQUIRED = 426,
        STATUS_LAST = 599,
};

static int reply_refuse(Reply *reply, const char *problem) {
        reply->problem = problem;
        return -EBADMSG;
}

/* Reads "404" or "404 Any words". Returns the status, or 0. */
static int parse_status(Slice text) {
        uint64_t status;
        if (slice_to_number(slice_take(&text, STATUS_DIGITS), STATUS_LAST, &status) < 0 ||
            status < STATUS_FIRST)
                return 0;
        if (text.size > 0 && (text.data[0] != ' ' || !field_is_value(text.data, text.size)))
                return 0;
        return (int) status;
}

static int take_status_line(Reply *reply, Slice text) {
        Slice version = slice_take(&text, strlen("HTTP/1.1 "));
        if (text.size > 0) {
                reply->head.http_1_0 = memcmp(version.data, "HTTP/1.0 ", version.size) == 0;
                if (reply->head.http_1_0 || memcmp(version.data, "HTTP/1.1 ", version.size) == 0)
                        reply->status = parse_status(text);
        }
        return reply->status > 0 ? 0 : reply_refuse(reply, "a malformed status line");
}

/* Of several, the first counts. */
static int take_status_field(Reply *reply, Slice value) {
        int status = parse_status(value);
        if (status < STATUS_OK)
                return reply_refuse(reply, "a malformed Status field");
        if (reply->status == 0)
                reply->status = status;
        return 0;
}

static int take_length(Reply *reply, Slice value) {
        uint64_t length;
        if (slice_to_number(value, INT64_MAX, &length) < 0)
                return reply_refuse(reply, "a malformed Content-Length");
        if (reply->head.has_length && length != reply->length)
                return reply_refuse(reply, "Content-Length fields that differ");
        reply->head.has_length = true;
        reply->length = length;
        return 0;
}

static int take_coding(Reply *reply, Slice value) {
        if (reply->head.chunked || !slice_is(value, "chunked"))
                return reply_refuse(reply, "a transfer coding other than chunked");
        if (reply->head.http_1_0)
                return reply_refuse(reply, "Transfer-Encoding in HTTP/1.0");
        reply->head.chunked = true;
        return 0;
}

static int take_connection(HeadState *head, Slice list) {
        while (list.size > 0) {
                Slice option = list_take_element(&list);
                if (slice_is(option, "close")) {
                        head->closes = true;
                } else if (!slice_is(option, "keep-alive") && !slice_is(option, "upgrade")) {
                        buffer_append(&head->hop_names, option.data, option.size);
                        buffer_append_char(&head->hop_names, ',');
                }
        }
        return buffer_error(&head->hop_names);
}

static int keep_field(Reply *reply, Slice name, Slice value) {
        size_t size = name.size + value.size + 2;
        char *room = buffer_reserve(&reply->fields, size);
        if (!room)
                return -ENOMEM;
        char *end = mempcpy(room, name.data, name.size);
        *end = '\0';
        end = mempcpy(end + 1, value.data, value.size);
        *end = '\0';
        buffer_commit(&reply->fields, size);
        return 0;
}

static int take_field(Reply *reply, Slice name, Slice value) {
        bool http = reply->protocol == PROTOCOL_HTTP;
        switch (field_kind(name.data, name.size)) {
        case FIELD_HOP:
                return 0;
        case FIELD_CONNECTION:
                return take_connection(&reply->head, value);
        case FIELD_CONTENT_LENGTH:
                return take_length(reply, value);
        case FIELD_TRANSFER_ENCODING:
                /* A script's output is never coded, even if it copied this field from somewhere. */
                return http ? take_coding(reply, value) : 0;
        case FIELD_STATUS:
                return http ? keep_field(reply, name, value) : take_status_field(reply, value);
        case FIELD_UPGRADE:
                reply->head.has_upgrade |= value.size > 0;
                return value.size > 0 ? keep_field(reply, name, value) : 0;
        case FIELD_LOCATION:
                reply->head.has_location = true;
                return keep_field(reply, name, value);
        default:
                return keep_field(reply, name, value);
        }
}

static int drop_hop_fields(Reply *reply) {
        Slice names = { buffer_data(&reply->head.hop_names), buffer_size(&reply->head.hop_names) };
        if (names.size == 0)
                return buffer_error(&reply->head.hop_names);

        Buffer kept = { 0 };
        FIELDS_FOREACH (name, value, &reply->fields)
                if (!list_has_element(names, slice_of(name)))
                        fields_add(&kept, name, value);
        buffer_release(&reply->fields);
        reply->fields = kept;
        return buffer_error(&kept);
}

/* The line reader stays, so that an endless run of interim heads meets the limit on size. */
static void forget_interim_head(Reply *reply) {
        buffer_release(&reply->head.hop_names);
        buffer_clear(&reply->fields);
        reply->head = (HeadState){ .lines = reply->head.lines };
        reply->status = 0;
}

static int take_end(Reply *reply) {
        const HeadState *head = &reply->head;
        if (reply->status == 0)
                reply->status = head->has_location ? STATUS_FOUND : STATUS_OK;

        if (reply->status == STATUS_SWITCHING) {
                if (!reply->may_upgrade)
                        return reply_refuse(reply, "a 101 that was not asked for");
                if (!head->has_upgrade)
                        return reply_refuse(reply, "a 101 without an Upgrade field");
        } else if (reply->status < STATUS_OK) {
                forget_interim_head(reply);
                return 0;
        }
        if (head->has_length && head->chunked)
                return reply_refuse(reply, "both Content-Length and Transfer-Encoding");
        if (!head->has_length || reply->status == STATUS_SWITCHING)
                reply->length = LENGTH_UNKNOWN;

        /* With any other status it is an offer to lull, as Apache makes of HTTP/2. */
        if (head->has_upgrade && reply->status != STATUS_SWITCHING &&
            reply->status != STATUS_UPGRADE_REQUIRED)
                buffer_append_text(&reply->head.hop_names, "upgrade");
        int r = drop_hop_fields(reply);
        reply->has_head = r == 0;
        return r;
}

static void note_bad_field(Reply *reply, Slice name) {
        buffer_append_printable(&reply->bad_fields, name.data, MIN(name.size, BAD_NAME_MAX));
        buffer_append_char(&reply->bad_fields, '\0');
}

/* For a script's field that has been refused, or not, with `r`. */
static int blame_field(Reply *reply, Slice name, int r) {
        if (r == -EBADMSG && reply->protocol != PROTOCOL_HTTP) {
                note_bad_field(reply, name);
                reply->blames_field = true;
        }
        return r;
}

/* Other servers let a script get away with much, so scripts have come to rely on it. A line is not dropped if
 * some reader could take it for two, or if it was meant to give the status. */
static int take_sloppy_line(Reply *reply, Slice text) {
        const char *colon = memchr(text.data, ':', text.size);
        Slice name = { text.data, colon ? (size_t) (colon - text.data) : text.size };
        bool splits = memchr(text.data, '\r', text.size) || memchr(text.data, '\0', text.size);

        const char *blank = memchr(text.data, ' ', text.size);
        if (!splits && blank && text.size > strlen("HTTP/") &&
            memcmp(text.data, "HTTP/", strlen("HTTP/")) == 0) {
                slice_take(&text, (size_t) (blank - text.data));
                return blame_field(reply, name, take_status_field(reply, slice_trim(text)));
        }

        if (splits || slice_is(slice_trim(name), "status"))
                return blame_field(reply, name, reply_refuse(reply, "a malformed header field"));
        note_bad_field(reply, name);
        reply->head.may_be_text |= reply->head.n_fields == 1 && !colon;
        return buffer_error(&reply->bad_fields);
}

static int take_line(Reply *reply, const Line *line) {
        if (reply->protocol == PROTOCOL_HTTP) {
                if (line->bare)
                        return reply_refuse(reply, "a line that is not HTTP, or ends without CR");
                if (reply->status == 0)
                        return take_status_line(reply, line->text);
        }
        if (line->text.size == 0 && reply->head.may_be_text) {
                reply->blames_field = true;
                return reply_refuse(reply, "a malformed header field");
        }
        if (line->text.size == 0)
                return take_end(reply);

        Slice name;
        Slice value;
        if (++reply->head.n_fields > REPLY_FIELDS_MAX)
                return reply_refuse(reply, "a head with too many fields");
        if (line_split_field(line, &name, &value)) {
                reply->head.may_be_text = false;
                return blame_field(reply, name, take_field(reply, name, value));
        }
        return reply->protocol == PROTOCOL_HTTP ? reply_refuse(reply, "a malformed header field")
                                                : take_sloppy_line(reply, line->text);
}

/* Takes input until it is used up or `has_head` is set. */
static int head_feed(Reply *reply, Slice *input) {
        while (input->size > 0 && !reply->has_head) {
                Line line;
                int r = line_reader_take(&reply->head.lines, input, REPLY_HEAD_MAX, &line);
                if (r == -EMSGSIZE)
                        return reply_refuse(reply, "a head larger than 32 KiB");
                if (r > 0)
                        r = take_line(reply, &line);
                if (r < 0)
                        return r;
        }
        return 0;
}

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
        buffer_release(&reply->bad_fields);
        buffer_release(&reply->fields);
        buffer_release(&reply->head.hop_names);
        line_reader_release(&reply->head.lines);
        chunk_decoder_release(&reply->chunks);
}
