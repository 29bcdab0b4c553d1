/* The service that a verb is about: a NAME with or without --user, or a path in its place. */
#pragma once

#include "cli/options.h"

typedef struct Choice {
        const char *name; /* borrowed from argv, like the path; at most one of them is set */
        const char *path;
        bool user;
} Choice;

/* Takes the operand that is left after the flags, if any. `path_flag` names the flag that sets the path.
 * Returns 0, or EXIT_USAGE after it has reported a mistake. */
int choice_take_name(Choice *choice, int argc, char **argv, const char *path_flag);

/* If nothing is chosen and $RUNTIME_DIRECTORY has a control socket, chooses that. Returns the path for
 * free(), or NULL. */
char *choice_take_own_control(Choice *choice);
