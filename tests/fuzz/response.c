/* An HTTP response. What is accepted must read the same once it is written out again. */
#include <inttypes.h>

#include "fuzz.h"
#include "proto/fields.h"

enum {
        TO_HEAD = 1,
        MAY_UPGRADE = 2,
};

static void write_response(const Reading *reading, Buffer *out) {
        const Reply *reply = &reading->reply;
        buffer_printf(out, "HTTP/1.1 %d \r\n", reply->status);
        FIELDS_FOREACH (name, value, &reply->fields)
                buffer_printf(out, "%s:%s\r\n", name, value);
        if (reply->length != LENGTH_UNKNOWN)
                buffer_printf(out, "Content-Length:%" PRIu64 "\r\n", reply->length);
        buffer_append_text(out, "\r\n");
        buffer_append(out, buffer_data(&reading->body), buffer_size(&reading->body));
}

void fuzz(Slice input) {
        unsigned options = take_options(&input);
        const Reading fresh = { .reply = { .protocol = PROTOCOL_HTTP,
                                           .to_head = options & TO_HEAD,
                                           .may_upgrade = options & MAY_UPGRADE } };
        CLEANUP(reading_release) Reading reading = fresh;
        reading_run_checked(&reading, input);
        INVARIANT(buffer_size(&reading.diagnostics) == 0);
        if (reading.result < 0)
                return;

        CLEANUP(buffer_release) Buffer written = { 0 };
        CLEANUP(reading_release) Reading again = fresh;
        write_response(&reading, &written);
        reading_run(&again, contents(&written), UNCUT);
        INVARIANT(again.result == 0 && same_message(&reading, &again));
}
