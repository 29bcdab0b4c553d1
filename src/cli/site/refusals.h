/* Finds the files that a service's app needs and may not read, and the folders that it may not write to.
 *
 * Many apps answer 200 all the same, with an error page or with every later write failing. */
#pragma once

#include "cli/host/account.h"
#include "cli/systemd/bus.h"
#include "config/config.h"

/* Everything is borrowed. */
typedef struct Confinement {
        sd_bus *bus;
        const char *name; /* of a system service */
        const Account *account;
        const Config *config;
        Usec log_since; /* from when its app's complaints count, on the real-time clock */
} Confinement;

typedef struct Refusal {
        bool is_certain;     /* else the app may well do without */
        const char *problem; /* a sentence, and then a line for each path */
        const char *fix;
} Refusal;

enum {
        REFUSALS_MAX = 8,
};

/* Returns how many there are, or -ESRCH while the service sleeps. The strings belong to the pool. It takes
 * root. */
int refusals_find(Pool *pool, const Confinement *confinement, Refusal refusals[REFUSALS_MAX]);

bool file_is_sqlite(const char *path);
