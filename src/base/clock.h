/* The time at this instant. Code on the event loop uses loop_now() instead. */
#pragma once

#include <time.h>

#include "base/macro.h"

static inline Usec usec_from_timespec(struct timespec time) {
        return (Usec) time.tv_sec * SECOND + (Usec) time.tv_nsec / 1000;
}

static inline Usec clock_now(clockid_t clock) {
        struct timespec time = { 0 };
        (void) clock_gettime(clock, &time);
        return usec_from_timespec(time);
}
