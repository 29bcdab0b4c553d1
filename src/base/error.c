/* The words that go with a negative errno. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(Error *error, int code, const char *format, ...) {
        char text[ERROR_TEXT_MAX];
        va_list arguments;
        va_start(arguments, format);
        errno = -code;
        (void) vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        memcpy(error->text, text, strlen(text) + 1);
}
