/* Decides a GET or HEAD that has If-* fields or a Range (RFC 9110, section 13.2.2). */
#pragma once

#include "proto/range.h"
#include "proto/request.h"

typedef struct Representation {
        char etag[32]; /* strong, with its quotes */
        int64_t modified;
        uint64_t size;
} Representation;

/* Returns 200, 206, 304, 412 or 416. *range is the part to send for 206, and otherwise the whole. */
int conditional_evaluate(const Request *request, const Representation *representation, Range *range);
