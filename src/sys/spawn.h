/* Starts a child that inherits nothing by accident. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The status of a child that could not execute, as in a shell. */
#define SPAWN_EXIT_FAILED 127

/* The folder and the cause follow. The doctor knows this line in the log. */
#define SPAWN_CANNOT_ENTER "cannot enter the working directory "

/* Everything is borrowed. */
typedef struct Spawn {
        char *const *command;     /* a bare program name is looked up in the environment's PATH */
        char *const *environment; /* without LISTEN_PID, which is added with a listener */
        const char *directory;    /* or NULL */
        const char *cgroup;       /* the folder of one to enter, if that is allowed; or NULL */
        int input;                /* -1 for /dev/null */
        int output, diagnostics;
        int listener;    /* becomes descriptor 3; or -1 */
        bool expendable; /* it and its descendants are the first that the kernel kills for lack of memory */
        int kill_signal; /* on which it ends at once, after something that it stands in for; or 0 */
        int quit_signal; /* on which it ends gracefully, and ends its workers itself; or 0 */

        /* Becomes the soft RLIMIT_LOCKS, unless it is 0. Linux has not enforced that limit since 2.4, so
         * programs leave it alone, and it passes through every fork() and execve(). */
        uint64_t tag;
} Spawn;

/* The child leads a new process group, has default signal handling and no other descriptor, and gets SIGTERM
 * if this process dies. If it cannot execute, it says why on `diagnostics` and exits with 127. */
int spawn(const Spawn *plan, pid_t *pid, Error *error);

/* Finds what would keep the child from executing, as far as that shows without running it. */
int spawn_check(const Spawn *plan, Error *error);

/* Raises the limit on open descriptors as far as it goes. Children get the original, which select() needs. */
void spawn_raise_descriptor_limit(void);
