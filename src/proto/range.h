/* The Range field (RFC 9110, section 14). */
#pragma once

#include "base/macro.h"

typedef struct Range {
        uint64_t offset, length;
} Range;

/* Returns the status for a representation of `size` bytes: 206 with the part in *range, 416, or 200 if the
 * field is to be ignored. That is so when it is malformed, or asks for parts that do not join into one. */
int range_select(const char *value, uint64_t size, Range *range);
