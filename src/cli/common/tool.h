/* Runs one of the host's own programs. */
#pragma once

#include <fcntl.h>

#include "base/buffer.h"
#include "base/error.h"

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
