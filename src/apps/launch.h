/* What every process of an app starts with: its environment, its hold file and a pipe for its output. */
#pragma once

#include "apps/app.h"
#include "config/environment.h"

/* Zeroed before use. The caller may add variables and descriptors between the two steps. */
typedef struct Launch {
        App *app;
        Strings environment;
        Spawn plan;
} Launch;

/* `request` is NULL, or a CGI request's variables, each ended by a NUL. The config's win over them, so that
 * it can pin one such as SCRIPT_NAME. */
int launch_prepare(Launch *launch, App *app, const Buffer *request, Error *error);

/* Expands the variables in `words` and starts the process; without words, plan.command runs as it is. Output
 * that has no other place goes to the log. */
int launch_start(Launch *launch, char *const *words, Process *process, Error *error);

void launch_release(Launch *launch);
