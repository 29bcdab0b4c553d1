/* Header fields on their way out: names and values packed into a Buffer, each ended by a NUL. */
#pragma once

#include "base/buffer.h"

/* The caller vouches for the text; field_is_name() and field_is_value() check foreign text. */
static inline void fields_add(Buffer *fields, const char *name, const char *value) {
        buffer_append(fields, name, strlen(name) + 1);
        buffer_append(fields, value, strlen(value) + 1);
}

static inline const char *fields_after(const char *text) {
        return text + strlen(text) + 1;
}

/* Declares `name` and `value`. The buffer must not have failed. */
#define FIELDS_FOREACH(name, value, fields)                                                    \
        for (const char *name = buffer_data(fields), *value = NULL;                            \
             name < buffer_data(fields) + buffer_size(fields) && (value = fields_after(name)); \
             name = fields_after(value))

/* The first value under that name, or NULL. */
const char *fields_get(const Buffer *fields, const char *name);

bool field_is_name(const char *text, size_t length);  /* a token */
bool field_is_value(const char *text, size_t length); /* no control character but tab */

/* Whether a comma-separated value such as that of Connection holds the token, in any letter case. */
bool field_has_token(const char *value, const char *token);

/* "Not Found" for 404; "" for a status without a registered phrase. */
const char *status_phrase(int status);

static inline bool status_has_body(int status) {
        return status >= 200 && status != 204 && status != 304;
}

/* "Sun, 06 Nov 1994 08:49:37 GMT" */
typedef struct DateText {
        char text[32];
} DateText;

DateText date_format(int64_t seconds);
int date_parse(const char *text, int64_t *seconds); /* all three forms of RFC 9110 */
