/* Reads the head of a reply line by line, keeping its end-to-end fields. */
#include "proto/head.h"

#include "proto/fields.h"

enum {
        STATUS_DIGITS = 3,
        STATUS_FIRST = 100,
        STATUS_SWITCHING = 101,
        STATUS_OK = 200,
        STATUS_FOUND = 302,
        STATUS_LAST = 599,
};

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
                return reply->status == STATUS_SWITCHING ? keep_field(reply, name, value) : 0;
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
                return 0;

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

        int r = drop_hop_fields(reply);
        reply->has_head = r == 0;
        return r;
}

static int take_line(Reply *reply, const Line *line) {
        if (reply->protocol == PROTOCOL_HTTP) {
                if (line->bare)
                        return reply_refuse(reply, "a line that is not HTTP, or ends without CR");
                if (reply->status == 0)
                        return take_status_line(reply, line->text);
        }
        if (line->text.size == 0)
                return take_end(reply);

        Slice name;
        Slice value;
        if (!line_split_field(line, &name, &value))
                return reply_refuse(reply, "a malformed header field");
        if (++reply->head.n_fields > REPLY_FIELDS_MAX)
                return reply_refuse(reply, "a head with too many fields");
        return take_field(reply, name, value);
}

int head_feed(Reply *reply, Slice *input) {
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
