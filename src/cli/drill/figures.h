/* Numbers and a latency scale as people read them, for the terminal and the page alike. */
#pragma once

#include "base/value.h"

ValueText format_latency(Usec span);    /* three digits at most: "0.42 ms", "38 ms", "1.25 s" */
ValueText format_count(uint64_t count); /* "12,345" */

static inline const char *plural(uint64_t count) {
        return count == 1 ? "" : "s";
}

/* A logarithmic axis from SCALE_FLOOR to a power of ten. */
#define SCALE_FLOOR (MSEC / 10)
Usec scale_ceiling(Usec longest);
double scale_height(Usec latency, Usec ceiling); /* from 0 to 1 */
