/* The command line of `lull drill`, checked. */
#pragma once

#include "base/address.h"

enum {
        DRILL_CYCLES_MAX = 100000,
        DRILL_CONCURRENCY_MAX = 512,
        DRILL_PATH_MAX = 4096,
};

typedef enum Action {
        ACTION_RESTART,
        ACTION_RELOAD,
        ACTION_IDLE,
        ACTION_EXEC,
} Action;

const char *action_name(Action action);

/* The pointers are borrowed from argv. */
typedef struct DrillOptions {
        Action action;
        const char *name; /* of a service, or NULL */
        bool user;
        const char *socket, *command; /* with ACTION_EXEC */
        bool trust_action;

        const char *url; /* or NULL */
        Address proxy;   /* of the URL */
        const char *method;
        char host[256], path[DRILL_PATH_MAX];

        size_t cycles, concurrency;
        Usec timeout, time_limit, max_stall;
        bool json;
        const char *report; /* or NULL */
} DrillOptions;

/* Returns false, with an exit status, after it has printed help or reported wrong usage. */
bool drill_options_parse(DrillOptions *options, int argc, char **argv, int *status);
