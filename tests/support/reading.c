/* Feeds a reply to its decoder in chosen pieces. */
#include "reading.h"

#include <inttypes.h>

#include "proto/fields.h"

Slice cuts_take(Cuts *cuts, Slice *input, char **block) {
        Slice piece = slice_take(input, cuts->first);
        cuts->first = cuts->step;
        *block = malloc(MAX(piece.size, 1));
        if (!*block)
                abort();
        return (Slice){ memcpy(*block, piece.data, piece.size), piece.size };
}

static void describe_stream(const char *label, const Buffer *stream, Buffer *text) {
        if (buffer_size(stream) == 0)
                return;
        buffer_printf(text, "%s<", label);
        buffer_append(text, buffer_data(stream), buffer_size(stream));
        buffer_append_text(text, "> ");
}

static void describe(const Reading *reading, Buffer *text) {
        const Reply *reply = &reading->reply;
        if (reply->has_head) {
                buffer_printf(text, "%d ", reply->status);
                if (reply->length != LENGTH_UNKNOWN)
                        buffer_printf(text, "length=%" PRIu64 " ", reply->length);
                FIELDS_FOREACH (name, value, &reply->fields)
                        buffer_printf(text, "[%s: %s] ", name, value);
        }
        describe_stream("", &reading->body, text);
        describe_stream("stderr", &reading->diagnostics, text);

        if (reading->result < 0)
                buffer_printf(text, "refused: %s", reply->problem ? reply->problem : "");
        else if (reading->complete)
                buffer_append_text(text, reading->reusable ? "reusable" : "complete");
        else
                buffer_append_text(text, "ended");
}

void reading_run(Reading *reading, Slice input, Cuts cuts) {
        Reply *reply = &reading->reply;
        while (input.size > 0) {
                CLEANUP(freep) char *block = NULL;
                Slice piece = cuts_take(&cuts, &input, &block);
                int r = reply_feed(reply, piece.data, piece.size, &reading->body, &reading->diagnostics);
                if (reading->result < 0 && r != reading->result)
                        abort(); /* a failure must be final */
                reading->result = r;
        }
        reading->complete = reply->complete;
        reading->reusable = reply->reusable;
        reading->result = reply_end(reply);
        describe(reading, &reading->outcome);
}

void reading_release(Reading *reading) {
        reply_release(&reading->reply);
        buffer_release(&reading->body);
        buffer_release(&reading->diagnostics);
        buffer_release(&reading->outcome);
}

void record_write(Buffer *out, RecordType type, Slice content, uint8_t padding) {
        const uint8_t header[RECORD_HEADER_SIZE] = {
                1, (uint8_t) type, 0, 1, (uint8_t) (content.size >> 8), (uint8_t) content.size, padding,
        };
        buffer_append(out, header, sizeof(header));
        buffer_append(out, content.data, content.size);
        for (unsigned i = 0; i < padding; i++)
                buffer_append_char(out, '#');
}

void record_write_end(Buffer *out, uint8_t protocol_status) {
        const char content[8] = { [4] = (char) protocol_status };
        record_write(out, RECORD_END_REQUEST, (Slice){ content, sizeof(content) }, 0);
}
