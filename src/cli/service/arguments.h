/* The command line of `lull new` and `lull set`. */
#pragma once

#include "cli/service/flags.h"
#include "cli/service/layout.h"

typedef struct ServiceArguments {
        Pool pool;
        Layout layout; /* yet to be resolved */
        Flags flags;
        Strings unset;
        const char *config; /* --config, or NULL */
        bool dry_run, force, now;
} ServiceArguments;

/* Fills in zeroed arguments. Only `new` takes --force and --config, and only `set` takes --unset. The flags
 * of the service are added to `help`. Returns the status to exit with, or -1 to go on. */
int service_arguments_parse(ServiceArguments *arguments, const char *help, int argc, char **argv);

void service_arguments_release(ServiceArguments *arguments);
