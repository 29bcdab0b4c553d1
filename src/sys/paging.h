/* Whether this host can page an app out, and the words for why it cannot. */
#pragma once

#include "base/buffer.h"

typedef enum PagingObstacle {
        PAGING_POSSIBLE,
        PAGING_CGROUP_V1,
        PAGING_NO_CONTROLLER,
        PAGING_OLD_KERNEL,
        PAGING_NO_SWAP,
        PAGING_SWAP_FULL,
        PAGING_NO_SWAPPINESS,
        /* These are found only by the server itself. */
        PAGING_NOT_DELEGATED,
        PAGING_CGROUP_REFUSED,
        PAGING_STAYED,
        PAGING_OBSTACLES,
} PagingObstacle;

typedef struct PagingWords {
        const char *name; /* for status; NULL for PAGING_POSSIBLE */
        const char *cause;
        const char *fix; /* may have several lines */
} PagingWords;

const PagingWords *paging_words(PagingObstacle obstacle);

/* Appends the fix, and how to add swap if that would be the next obstacle. */
void paging_write_advice(PagingObstacle obstacle, Buffer *out);

/* What a small app needs, for a check that knows no better. */
#define PAGING_USUAL_NEED (32 * MIB)

/* Finds the first thing that keeps this host from putting so many bytes into swap. */
PagingObstacle paging_check_host(uint64_t needed);

/* All swap is compressed memory, so no write wears anything out. */
bool paging_is_in_memory(void);

/* The bytes that the whole host has written to swap since it booted. */
int paging_count_written(uint64_t *bytes);
