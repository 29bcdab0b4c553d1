/* The bound on what an app writes to swap when it is paged out again in the course of a nap. Time enters as
 * an argument. */
#pragma once

#include "base/macro.h"

/* An app may write the burst at once, and earns it back at the daily rate. */
#define WEAR_BURST ((uint64_t) 512 * MIB)
#define WEAR_DAILY ((uint64_t) 2048 * MIB)
#define WEAR_DAY (86400 * SECOND)

/* Starts zeroed. */
typedef struct Wear {
        Usec repaid_at; /* when all that was written will have been earned back */
} Wear;

static inline Usec wear_time_to_earn(uint64_t bytes) {
        return (bytes + KIB - 1) / KIB * WEAR_DAY / (WEAR_DAILY / KIB);
}

static inline void wear_add(Wear *wear, Usec now, uint64_t bytes) {
        wear->repaid_at = MAX(wear->repaid_at, now) + wear_time_to_earn(bytes);
}

/* How much a reclaim writes is known only afterwards, so the last one can overdraw. The next waits longer. */
static inline bool wear_allows_more(const Wear *wear, Usec now) {
        return wear->repaid_at < now + wear_time_to_earn(WEAR_BURST);
}
