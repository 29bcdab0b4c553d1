/* What the holders of all leases share: who holds a unit, and whether lull has started it.
 *
 * It is one small file for each unit, in a folder that only their account can enter. A holder keeps a shared
 * lock on that file, so one that is killed holds nothing. */
#pragma once

#include "cli/systemd/unit-facts.h"

typedef struct Claims {
        int folder;
} Claims;

/* A zeroed one says that lull has not started the unit. */
typedef struct Claim {
        bool is_lulls;
        uint32_t job;                    /* with which lull started it last */
        char invocation[UNIT_WORD_SIZE]; /* the last that a holder has seen */
} Claim;

int claims_open(Claims *claims, bool user, Error *error);
void claims_release(Claims *claims);

/* Waits for the lock under which a holder looks at a unit and acts on what it has seen. Nobody waits for a
 * unit with it. Returns a descriptor, whose close is the unlock. */
int claims_lock(const Claims *claims, Error *error);

/* Returns a descriptor, whose close ends the hold. */
int claims_hold(const Claims *claims, const char *unit, Error *error);
bool claims_is_held(const Claims *claims, const char *unit);

Claim claims_read(const Claims *claims, const char *unit);
int claims_write(const Claims *claims, const char *unit, const Claim *claim, Error *error);

/* Waits until no other holder has the service's app. Returns a descriptor, whose close is the unlock. */
int claims_lock_app(const Claims *claims, const char *service, Error *error);
