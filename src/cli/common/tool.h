/* Runs one of the host's own programs. */
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/error.h"

#define EXIT_SIGNAL_BASE 128

/* What a shell makes of a wait status. */
static inline int exit_status_of(int status) {
        return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}

/* As under nohup. Such a signal is to stay ignored. */
static inline bool signal_is_ignored(int number) {
        struct sigaction present;
        return sigaction(number, NULL, &present) == 0 && present.sa_handler == SIG_IGN;
}

typedef struct Tool {
        const char *const *command; /* ends in NULL */
        int streams[3];             /* its input, output and complaints; -1 for this process's own */
        int folder;                 /* in which it runs, or AT_FDCWD */
        const char *const *more;    /* words that follow the command; ends in NULL, or is NULL */
        bool lacks_variables, leads_group;
} Tool;

/* The caller waits for it. */
int tool_start(const Tool *tool, pid_t *pid, Error *error);

/* This one waits. `command` ends in NULL. What it prints is appended to `output`, or goes to this process's
 * own streams if that is NULL. Returns its exit status, or an error if it could not be run or was killed. */
int tool_run(const char *const *command, Buffer *output, Error *error);

/* The same, with standard error apart from the output. Only `complaints` may be NULL. */
int tool_run_apart(const char *const *command, Buffer *output, Buffer *complaints, Error *error);
