/* Decodes application/x-www-form-urlencoded. */
#include "api/form.h"

#include "proto/fields.h"
#include "proto/syntax.h"

/* Appends the decoded text and its terminator. False if the text holds a NUL. */
static bool decode_text(const char *text, const char *end, Buffer *out) {
        for (; text < end; text++) {
                char byte = *text;
                if (byte == '+')
                        byte = ' ';
                else if (byte == '%' && end - text > 2 && hex_value(text[1]) >= 0 &&
                         hex_value(text[2]) >= 0) {
                        byte = (char) (hex_value(text[1]) << 4 | hex_value(text[2]));
                        text += 2;
                }
                if (byte == '\0')
                        return false;
                buffer_append_char(out, byte);
        }
        buffer_append_char(out, '\0');
        return true;
}

static void decode_pair(const char *pair, size_t length, Buffer *pairs) {
        const char *end = pair + length;
        const char *equals = memchr(pair, '=', length);
        size_t before = buffer_size(pairs);
        if (!decode_text(pair, equals ? equals : end, pairs) ||
            !decode_text(equals ? equals + 1 : end, end, pairs))
                buffer_truncate(pairs, before);
}

void form_decode(const char *data, size_t size, Buffer *pairs) {
        for (size_t start = 0; start < size;) {
                const char *separator = memchr(data + start, '&', size - start);
                size_t length = separator ? (size_t) (separator - data) - start : size - start;
                if (length > 0)
                        decode_pair(data + start, length, pairs);
                start += length + 1;
        }
}

const char *form_get(const Buffer *pairs, const char *name) {
        if (buffer_error(pairs) < 0)
                return NULL;
        FIELDS_FOREACH (key, value, pairs)
                if (streq(key, name))
                        return value;
        return NULL;
}

bool form_is_type(const char *type) {
        static const char expected[] = "application/x-www-form-urlencoded";
        return type && strcspn(type, "; \t") == strlen(expected) &&
               strncasecmp(type, expected, strlen(expected)) == 0;
}
