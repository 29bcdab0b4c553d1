/* Makes requests, and reads back what is written for an app. */
#include "asking.h"

#include "proto/fastcgi.h"

int asking_check(Asking *asking, Slice head) {
        Request *request = &asking->request;
        Slice line = take_until(&head, "\n");
        request->method = copy_text(take_until(&line, " "));
        request->target = copy_text(take_until(&line, " HTTP/"));
        request->http_1_0 = slice_is(line, "1.0");

        request->fields = asking->fields;
        while (head.size > 0 && request->n_fields < ELEMENTS(asking->fields)) {
                Slice value = take_until(&head, "\n");
                Slice name = take_until(&value, ":");
                while (value.size > 0 && is_blank(value.data[0]))
                        slice_take(&value, 1);
                asking->fields[request->n_fields++] =
                        (Field){ copy_text(name), copy_text(value), name.size, value.size };
        }
        return request_check(request, &asking->storage, &asking->reason);
}

void asking_release(Asking *asking) {
        free((char *) asking->request.method);
        free((char *) asking->request.target);
        for (size_t i = 0; i < asking->request.n_fields; i++) {
                free((char *) asking->fields[i].name);
                free((char *) asking->fields[i].value);
        }
        buffer_release(&asking->storage);
}

static bool take_record(Slice *records, RecordType type, Slice *content) {
        Slice header = slice_take(records, RECORD_HEADER_SIZE);
        const uint8_t *bytes = (const uint8_t *) header.data;
        if (header.size < RECORD_HEADER_SIZE || memcmp(bytes, (uint8_t[]){ 1, (uint8_t) type, 0, 1 }, 4) != 0)
                return false;
        size_t length = bytes[4] * 256U + bytes[5];
        *content = slice_take(records, length);
        return content->size == length && slice_take(records, bytes[6]).size == bytes[6];
}

static bool take_length(Slice *pairs, size_t *length) {
        size_t size = pairs->size > 0 && (pairs->data[0] & 0x80) ? 4 : 1;
        Slice bytes = slice_take(pairs, size);
        *length = 0;
        for (size_t i = 0; i < bytes.size; i++)
                *length = *length << 8 | (bytes.data[i] & (i == 0 ? 0x7f : 0xff));
        return bytes.size == size;
}

static bool take_pair(Slice *pairs, Buffer *environment) {
        size_t name, value;
        if (!take_length(pairs, &name) || !take_length(pairs, &value) || name + value > pairs->size)
                return false;
        buffer_append(environment, slice_take(pairs, name).data, name);
        buffer_append_char(environment, '=');
        buffer_append(environment, slice_take(pairs, value).data, value);
        buffer_append_char(environment, '\0');
        return true;
}

int params_read(Slice *records, Buffer *environment) {
        Slice begin, pairs;
        if (!take_record(records, RECORD_BEGIN_REQUEST, &begin) || begin.size != 8 ||
            memcmp(begin.data, "\0\1", 2) != 0)
                return -EBADMSG;

        while (take_record(records, RECORD_PARAMS, &pairs)) {
                if (pairs.size == 0)
                        return (uint8_t) begin.data[2];
                while (pairs.size > 0)
                        if (!take_pair(&pairs, environment))
                                return -EBADMSG;
        }
        return -EBADMSG;
}
