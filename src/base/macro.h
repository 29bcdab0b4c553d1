/* Small helpers that every layer uses: cleanup attributes, string tests, units of time and size. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

#define ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
        ((type *) (void *) ((char *) (pointer) - (offsetof(type, member))))

/* These evaluate their arguments twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Moves a pointer out of a variable that has a cleanup attribute. */
#define TAKE(variable)                                   \
        __extension__({                                  \
                __typeof__(variable) taken = (variable); \
                (variable) = NULL;                       \
                taken;                                   \
        })

#define KIB ((size_t) 1024)
#define MIB (1024 * KIB)

/* Microseconds: a span, or a point on CLOCK_MONOTONIC. */
typedef uint64_t Usec;
#define MSEC ((Usec) 1000)
#define SECOND (1000 * MSEC)
#define FOREVER UINT64_MAX

static inline Usec usec_add(Usec a, Usec b) {
        return a > FOREVER - b ? FOREVER : a + b;
}

static inline bool streq(const char *a, const char *b) {
        return strcmp(a, b) == 0;
}

static inline bool strcaseeq(const char *a, const char *b) {
        return strcasecmp(a, b) == 0;
}

/* Returns what follows the prefix, or NULL if the text does not start with it. */
static inline const char *after_prefix(const char *text, const char *prefix) {
        size_t length = strlen(prefix);
        return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* FNV-1a. */
static inline uint32_t text_hash(const char *text) {
        uint32_t hash = 2166136261U;
        for (; *text; text++)
                hash = (hash ^ (unsigned char) *text) * 16777619U;
        return hash ^ (hash >> 16);
}

/* -errno, and certain to be negative. */
static inline int negative_errno(void) {
        int r = -errno;
        return r < 0 ? r : -EIO;
}

static inline int take_fd(int *fd) {
        int taken = *fd;
        *fd = -1;
        return taken;
}

/* Closes *fd if it is open and sets it to -1, leaving errno alone. */
static inline void closep(int *fd) {
        int saved = errno;
        if (*fd >= 0)
                close(take_fd(fd));
        errno = saved;
}

static inline void freep(void *pointer) {
        free(*(void **) pointer);
}
