/* A query or a form. Decoding gives whole pairs, never grows much, and undoes encoding. */
#include "api/form.h"

#include "fuzz.h"
#include "proto/fields.h"

static void encode(const char *text, char separator, Buffer *out) {
        for (; *text; text++)
                buffer_printf(out, "%%%02X", (unsigned char) *text);
        buffer_append_char(out, separator);
}

void fuzz(Slice input) {
        CLEANUP(buffer_release) Buffer pairs = { 0 };
        form_decode(input.data, input.size, &pairs);
        INVARIANT(buffer_size(&pairs) <= 2 * input.size + 1);

        CLEANUP(buffer_release) Buffer encoded = { 0 };
        FIELDS_FOREACH (name, value, &pairs) {
                encode(name, '=', &encoded);
                encode(value, '&', &encoded);
        }
        CLEANUP(buffer_release) Buffer again = { 0 };
        form_decode(buffer_data(&encoded), buffer_size(&encoded), &again);
        INVARIANT(same_bytes(contents(&again), contents(&pairs)));
}
