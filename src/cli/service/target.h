/* The service that a verb is about: a NAME with or without --user, or a path in its place. */
#pragma once

#include "cli/common/options.h"

typedef struct Target {
        const char *name; /* borrowed from argv, like the path; at most one of them is set */
        const char *path;
        bool user;
        bool second_toggled;
        const char *last_operand;
        const char *instead; /* the value of the flag that stands in place of that, or NULL */
} Target;

/* Of a verb that has a flag for the path and up to two that take no value, beside --user and --help. */
typedef struct TargetFlags {
        const char *path, *toggle; /* without dashes */
        char path_letter;          /* or 0 */
        const char *help;
        const char *second_toggle; /* or NULL */
        const char *last_operand;  /* what must follow the NAME, such as "DIR"; or NULL */
        const char *instead;       /* a flag with a value that may stand in its place; or NULL */
} TargetFlags;

/* Reads the whole command line of such a verb. Returns the status to exit with, or -1 to go on. */
int target_parse(Target *target, bool *toggled, const TargetFlags *flags, int argc, char **argv);

/* For a verb with flags of its own: takes the operand that is left after them, if any. `path_flag` may be
 * NULL. Returns 0, or EXIT_USAGE. */
int target_take_name(Target *target, int argc, char **argv, const char *path_flag);

/* If nothing is chosen and $RUNTIME_DIRECTORY has a control socket, chooses that. Returns the path for
 * free(), or NULL. */
char *target_take_own_control(Target *target);

/* The same, and if there is none it chooses the service that is installed with lull. */
char *target_take_default(Target *target);

/* Fails unless systemd knows the named service. `is_running` may be NULL. */
int target_find_service(const Target *target, bool *is_running, Error *error);
