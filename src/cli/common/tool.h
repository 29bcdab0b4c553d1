/* Runs one of the host's own programs, and waits for it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* `command` ends in NULL. What it prints is appended to `output`, or goes to this process's own streams if
 * that is NULL. Returns its exit status, or an error if it could not be run or was killed. */
int tool_run(const char *const *command, Buffer *output, Error *error);

/* The same, with standard error apart from the output. Only `complaints` may be NULL. */
int tool_run_apart(const char *const *command, Buffer *output, Buffer *complaints, Error *error);
