/* Starts a child that inherits nothing by accident. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Everything is borrowed. */
typedef struct Spawn {
        char *const *command;     /* a bare program name is looked up in the environment's PATH */
        char *const *environment; /* without LISTEN_PID, which is added with a listener */
        const char *directory;    /* or NULL */
        int input;                /* -1 for /dev/null */
        int output, diagnostics;
        int listener; /* becomes descriptor 3; or -1 */
} Spawn;

/* The child leads a new process group, has default signal handling and no other descriptor, and gets SIGTERM
 * if this process dies. If it cannot execute, it says why on `diagnostics` and exits with 127. */
int spawn(const Spawn *plan, pid_t *pid, Error *error);

/* Raises the limit on open descriptors as far as it goes. Children get the original, which select() needs. */
void spawn_raise_descriptor_limit(void);
