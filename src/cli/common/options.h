/* Reads a verb's flags, with the same wording for every mistake. */
#pragma once

#include <getopt.h>

#include "base/error.h"

enum {
        OPTION_END = -1,
        OPTION_WRONG = '?',
        OPTION_LONG_ONLY = 0x100, /* the first `val` for a flag without a letter */
};

/* getopt_long(), where a flag whose `val` is a letter has that letter as its short form. It returns
 * OPTION_WRONG after it has reported a mistake. Afterwards the operands start at argv[optind]. For 'h' it
 * prints `help` and exits, unless that is NULL. */
int option_next(int argc, char **argv, const struct option *options, const char *help);

/* Prints the message and how to get help for the verb, which may be NULL. Returns EXIT_USAGE. */
int usage_error(const char *verb, const char *format, ...) PRINTF(2, 3);
