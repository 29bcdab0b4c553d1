/* Writes JSON into a Buffer. */
#include "base/json.h"

#include <math.h>

static void append_string(Buffer *out, const char *text) {
        buffer_append_char(out, '"');
        for (size_t left = strlen(text); left > 0;) {
                size_t length = utf8_sequence_length(text, left);
                unsigned char byte = (unsigned char) *text;
                if (length == 0) {
                        buffer_append_text(out, "\\ufffd");
                        length = 1;
                } else if (byte == '"' || byte == '\\')
                        buffer_printf(out, "\\%c", byte);
                else if (byte == '\n')
                        buffer_append_text(out, "\\n");
                else if (byte < ' ' || byte == 0x7f)
                        buffer_printf(out, "\\u%04x", byte);
                else
                        buffer_append(out, text, length);
                text += length;
                left -= length;
        }
        buffer_append_char(out, '"');
}

/* Writes what precedes a value, and returns where the value goes. */
static Buffer *json_next(Json *json, const char *key) {
        if (json->after_value)
                buffer_append_text(json->out, ", ");
        if (key) {
                append_string(json->out, key);
                buffer_append_text(json->out, ": ");
        }
        json->after_value = true;
        return json->out;
}

static void json_begin(Json *json, const char *key, char bracket) {
        buffer_append_char(json_next(json, key), bracket);
        json->after_value = false;
}

static void json_end(Json *json, char bracket) {
        buffer_append_char(json->out, bracket);
        json->after_value = true;
}

void json_begin_object(Json *json, const char *key) {
        json_begin(json, key, '{');
}

void json_end_object(Json *json) {
        json_end(json, '}');
}

void json_begin_array(Json *json, const char *key) {
        json_begin(json, key, '[');
}

void json_end_array(Json *json) {
        json_end(json, ']');
}

void json_string(Json *json, const char *key, const char *text) {
        if (text)
                append_string(json_next(json, key), text);
        else
                json_null(json, key);
}

void json_number(Json *json, const char *key, uint64_t number) {
        buffer_append_number(json_next(json, key), number);
}

void json_real(Json *json, const char *key, double number) {
        if (isfinite(number))
                buffer_printf(json_next(json, key), "%.3f", number);
        else
                json_null(json, key);
}

void json_boolean(Json *json, const char *key, bool value) {
        buffer_append_text(json_next(json, key), value ? "true" : "false");
}

void json_null(Json *json, const char *key) {
        buffer_append_text(json_next(json, key), "null");
}
