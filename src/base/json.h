/* Writes JSON into a Buffer, on one line. The result is valid UTF-8 whatever bytes it is given.
 *
 * Start with `Json json = { .out = &buffer }`. Every value takes its key, which is NULL at the top and inside
 * an array. The caller pairs each begin with its end, and asks buffer_error() at the end. */
#pragma once

#include "base/buffer.h"

typedef struct Json {
        Buffer *out;
        bool after_value;
} Json;

void json_begin_object(Json *json, const char *key);
void json_end_object(Json *json);
void json_begin_array(Json *json, const char *key);
void json_end_array(Json *json);

/* A NULL text is null. A byte that is not valid UTF-8 becomes U+FFFD. */
void json_string(Json *json, const char *key, const char *text);
void json_number(Json *json, const char *key, uint64_t number);

/* Rounded to three decimals; null if it is not finite. */
void json_real(Json *json, const char *key, double number);
void json_boolean(Json *json, const char *key, bool value);
void json_null(Json *json, const char *key);
