/* What a socket unit and its service do, for `lull run`: hold the listeners, and start a server on demand. */
#pragma once

#include "base/error.h"

/* Everything is borrowed. */
typedef struct Supervision {
        char *const *addresses; /* ends in NULL */
        const char *control;    /* or NULL */
        const char *state;      /* or NULL */
        const char *log_level;  /* or NULL */
        const char *config_path;
        int config_fd; /* the file that `config_path` names in /proc/self/fd, or -1 */
} Supervision;

/* Runs until SIGTERM or SIGINT, and returns an exit status. */
int supervise(const Supervision *settings);
