/* A program that uses every part of liblull, rightly and wrongly, as its requests tell it to. */
#pragma once

#include <lull.h>

/* Each is served as /loop/NAME on the loop, and as /worker/NAME on a worker. A list ends with a NULL name. */
typedef struct Probe {
        const char *name;
        lull_handler handler;
} Probe;

extern const Probe probes_now[], probes_later[];

/* Writes "note: " and the line to stderr, where a test waits for it. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* "OK", or a name such as "EINVAL". */
const char *outcome(int result);
int respond_outcome(lull_request *request, int result);

/* From the query, or 0. */
long number(lull_request *request, const char *name);

/* Writes 1 KiB that spell the index. */
int write_block(lull_request *request, long index);

/* The thread that finishes deferred requests. */
void helper_start(void);
void helper_stop(void);
