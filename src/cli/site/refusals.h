/* Finds the files that a service's app needs and may not read, and the folders that it may not write to.
 *
 * Many apps answer 200 all the same, with an error page or with every later write failing. */
#pragma once

#include "cli/host/account.h"
#include "config/config.h"
#include "config/environment.h"

/* Everything is borrowed. */
typedef struct Confinement {
        const char *name; /* of the service */
        const Account *account;
        const Config *config;
        const Strings *writable; /* the folders that the sandbox lets it change, with its state folder */
        const char *output;      /* what the app has logged of late */
} Confinement;

typedef struct Refusal {
        bool is_certain;     /* else the app may well do without */
        const char *problem; /* a sentence, and then a line for each path */
        const char *fix;
} Refusal;

enum {
        REFUSALS_MAX = 4,
};

/* Returns how many there are. The strings belong to the pool. It takes root. */
size_t refusals_find(Pool *pool, const Confinement *confinement, Refusal refusals[REFUSALS_MAX]);

bool file_is_sqlite(const char *path);
