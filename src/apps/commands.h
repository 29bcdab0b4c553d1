/* Runs commands as an app, one after the other, until one fails. */
#pragma once

#include "apps/children.h"

/* Embedded in its owner, who zeroes it and sets the callbacks. */
typedef struct Commands {
        /* Called from the loop, once. `problem` is NULL, or such as "KEY=PROGRAM exited with status 1". */
        void (*done)(struct Commands *commands, const char *problem);
        void (*echo)(const char *line, size_t size); /* gets what they print; or NULL */

        Children *children; /* NULL unless they are running */
        const char *key;
        char **const *current;
        Child *child;
        Task step;
} Commands;

/* `list` is the value of the config's `key`, and not empty. Both are borrowed. The owner limits the time. */
void commands_start(Commands *commands, Children *children, const char *key, char **const *list);

/* Ends the one that is running, if any, without a call of `done`. */
void commands_cancel(Commands *commands);

static inline bool commands_are_running(const Commands *commands) {
        return commands->children != NULL;
}
