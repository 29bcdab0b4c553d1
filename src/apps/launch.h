/* What every process of an app starts with: its environment, its hold file and a pipe for its output. */
#pragma once

#include "apps/children.h"
#include "config/environment.h"

/* Zeroed before use. The caller may add variables and descriptors after the first step. */
typedef struct Launch {
        Children *children;
        Strings environment, command;
        Spawn plan;
} Launch;

/* `request` is NULL, or a CGI request's variables, each ended by a NUL. The config's win over them, so that
 * it can pin one such as SCRIPT_NAME. */
int launch_prepare(Launch *launch, Children *children, const Buffer *request, Error *error);

/* Sets plan.command to the words, with their variables expanded. */
int launch_set_command(Launch *launch, char *const *words, Error *error);

/* Output that has no other place goes to the log. */
int launch_start(Launch *launch, ChildRole role, Task *wake, Child **child, Error *error);

void launch_release(Launch *launch);

/* All the steps, for a command that needs nothing more. */
int launch_command(Children *children, char *const *words, ChildRole role, Task *wake, Child **child,
                   Error *error);

/* Finds what would keep the command from starting, without starting it. `words` may be empty. */
int launch_check(Children *children, char *const *words, Error *error);
