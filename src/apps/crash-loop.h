/* Notices a master that starts workers over and over, each of which dies before the app has answered. */
#pragma once

#include "base/buffer.h"
#include "sys/process.h"

enum {
        CRASH_LOOP_WORKERS_MAX = 64,
};

/* Zeroed at each start. */
typedef struct CrashLoop {
        pid_t workers[CRASH_LOOP_WORKERS_MAX]; /* at the last look */
        size_t n_workers;
        unsigned rounds; /* looks at which a worker was missing */
} CrashLoop;

/* Takes one more look. `output` holds the app's last lines. */
bool crash_loop_detect(CrashLoop *loop, const Process *process, const Buffer *output);

/* Whether a line that speaks of trouble comes again and again, whatever its numbers. */
bool output_repeats_trouble(const char *lines);
