/* Runs lull once more, in a transient unit that is made like a service, and stands in for it until it ends.
 */
#pragma once

#include "cli/common/pool.h"

/* What it does about the service's --with units. */
typedef enum TransientUnits {
        UNITS_NEEDED, /* it does not run while one is down */
        UNITS_WANTED, /* it runs then, after a warning */
        UNITS_IGNORED,
} TransientUnits;

/* Everything is borrowed. */
typedef struct Transient {
        const char *name; /* of the service */
        bool user;
        const char *verb;             /* it gets `--config` and the service's file first */
        const char *const *arguments; /* and then these, which end in NULL */
        const char *owner;            /* a unit that it must not outlive, or NULL */
        const char *label; /* in the unit's name, so that only one can run; NULL for a random one */
        TransientUnits units;

        /* For a build. */
        const char *ending;   /* in place of a label: the unit is NAME.ENDING.service */
        const char *writable; /* one more folder, or NULL */
        const char *context;  /* SELinux's, in place of the service's; or NULL */
        bool is_builder;      /* it gets the network and the cache folder lull/NAME.ENDING */
} Transient;

/* The unit's name without its suffix. */
const char *transient_stem(Pool *pool, const char *name, const char *label);

/* Relays the standard streams and signals. Returns the status to exit with: the command's, 128 plus the
 * signal that ended it, or 1 after it has reported why nothing ran. The signals stay blocked. */
int transient_run(const Transient *transient);
