/* A FastCGI reply. It must read as the CGI output that a decoder without state finds in its records. */
#include "fuzz.h"

enum {
        TO_HEAD = 1
};

/* Returns whether the records lead up to the end of a request that was served. */
static bool unwrap(Slice *input, Buffer *output, Buffer *diagnostics) {
        while (input->size >= RECORD_HEADER_SIZE) {
                const uint8_t *header = (const uint8_t *) slice_take(input, RECORD_HEADER_SIZE).data;
                size_t type = header[1], length = header[4] * 256U + header[5], padding = header[6];
                if (header[0] != 1 || header[2] != 0 || header[3] != 1)
                        return false;

                bool whole = input->size >= length + padding;
                Slice content = slice_take(input, length);
                slice_take(input, padding);
                if (type != RECORD_STDOUT && type != RECORD_STDERR)
                        return type == RECORD_END_REQUEST && whole && length == 8 && content.data[4] == 0;
                buffer_append(type == RECORD_STDOUT ? output : diagnostics, content.data, content.size);
        }
        return false;
}

void fuzz(Slice input) {
        bool to_head = take_options(&input) & TO_HEAD;
        CLEANUP(reading_release) Reading wrapped = { 0 };
        wrapped.reply = (Reply){ .protocol = PROTOCOL_FASTCGI, .to_head = to_head };
        reading_run_checked(&wrapped, input);

        CLEANUP(buffer_release) Buffer output = { 0 };
        CLEANUP(buffer_release) Buffer diagnostics = { 0 };
        bool served = unwrap(&input, &output, &diagnostics);

        CLEANUP(reading_release) Reading plain = { 0 };
        plain.reply = (Reply){ .protocol = PROTOCOL_CGI, .to_head = to_head };
        reading_run(&plain, contents(&output), UNCUT);
        INVARIANT(same_message(&wrapped, &plain));
        INVARIANT((wrapped.result == 0) == (served && plain.result == 0));
        INVARIANT(wrapped.reusable == (wrapped.result == 0 && input.size == 0));

        /* Nothing is read after a bad head. */
        Slice expected = contents(&diagnostics);
        if (!plain.reply.has_head)
                expected = slice_take(&expected, buffer_size(&wrapped.diagnostics));
        INVARIANT(same_bytes(contents(&wrapped.diagnostics), expected));
}
