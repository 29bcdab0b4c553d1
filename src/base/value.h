/* Numbers, spans, sizes and booleans as unit files write them. Outputs are set only on success. */
#pragma once

#include "base/macro.h"

/* Each returns 0, -EINVAL for text of another kind, or -ERANGE. */
int parse_number(const char *text, uint64_t *number); /* decimal digits and nothing else */
int parse_span(const char *text, Usec *span);         /* "500ms", "1min 30s", "2", "infinity" */
int parse_size(const char *text, uint64_t *size);     /* "16M"; "infinity" is UINT64_MAX */
int parse_boolean(const char *text, bool *value);

/* Returned by value, for use as an argument: printf("%s", format_span(span).text). */
typedef struct ValueText {
        char text[64];
} ValueText;

/* Exact: the parsers read back the same value. */
ValueText format_span(Usec span);
ValueText format_size(uint64_t size);
