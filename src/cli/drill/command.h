/* The command that performs a drill's action. */
#pragma once

#include <sys/types.h>

#include "cli/drill/options.h"

typedef struct Command {
        pid_t pid; /* 0 once it has ended */
        bool leads_group;
        int output;
        char label[256];
} Command;

/* Runs --exec in a shell, or systemctl for a service. It needs command_release() even after a failure. */
int command_start(Command *command, const DrillOptions *options, Error *error);

/* Returns 0 while it runs and 1 once it has succeeded. The error for a failure ends with its output. */
int command_check(Command *command, Error *error);

/* Kills it if it still runs. What a command that has ended left in the background stays. */
void command_release(Command *command);
