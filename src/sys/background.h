/* Does work on a thread where the kernel would keep the event loop waiting. */
#pragma once

#include "sys/loop.h"

/* Embedded in its owner, who zeroes it and sets the callback. */
typedef struct Background {
        /* From the loop, with what the work has returned. Also after background_interrupt(). */
        void (*done)(struct Background *background, int result);
        Watch watch;
} Background;

/* Runs on the thread, and must touch nothing of the loop's. `interruption` is a descriptor that becomes
 * readable when the work is no longer wanted. */
typedef int BackgroundWork(const void *input, int interruption);

/* The input is copied. -EBUSY if it is still running. */
int background_start(Background *background, BackgroundWork *work, const void *input, size_t size);

static inline bool background_is_running(const Background *background) {
        return background->watch.active;
}

/* Neither of these waits for the thread. */
void background_interrupt(Background *background);
void background_release(Background *background); /* there is no callback after this */
