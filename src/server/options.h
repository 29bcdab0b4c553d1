/* The flags of `lull serve`, which a program on liblull takes too. */
#pragma once

#include "sys/listener.h"

/* The strings are borrowed from the arguments. */
typedef struct Options {
        const char *config, *control, *state, *pidfile;
        char *listen[LISTENERS_MAX + 1]; /* ends in NULL */
} Options;

/* Returns -1 to go on, or an exit status after it has printed help or a complaint. `command` is for those. */
int options_parse(Options *options, const char *command, int argc, char **argv);
