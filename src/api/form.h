/* Names and values in the encoding of query strings and HTML forms. */
#pragma once

#include "base/buffer.h"

/* Appends the decoded pairs, packed as in proto/fields.h. A "%" that starts no escape stands for itself, as
 * in browsers. A pair with a NUL in it is left out: as a C string it would pass for a shorter one. */
void form_decode(const char *data, size_t size, Buffer *pairs);

/* The first value under exactly that name, or NULL. */
const char *form_get(const Buffer *pairs, const char *name);

/* Whether a Content-Type, which may be NULL, announces this encoding. */
bool form_is_type(const char *type);
