/* The words that go with a negative errno, for failures that a person must understand. */
#pragma once

#include "base/macro.h"

enum {
        EXIT_USAGE = 2,
        EXIT_CONFIG = 78,
        ERROR_TEXT_MAX = 4096,
};

/* Lives on the caller's stack, so that reporting a failure cannot fail. Longer text is cut. */
typedef struct Error {
        char text[ERROR_TEXT_MAX];
} Error;

void error_format(Error *error, int code, const char *format, ...) PRINTF(3, 4);

/* Sets the text and yields `code`, a negative errno, which is also what %m describes. The arguments may
 * refer to the error's present text. */
#define error_set(error, code, ...)                           \
        __extension__({                                       \
                int error_code = (code);                      \
                error_format(error, error_code, __VA_ARGS__); \
                error_code;                                   \
        })
