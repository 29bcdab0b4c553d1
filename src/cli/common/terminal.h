/* Output for a person: colour where it is wanted, foreign text made harmless, and rounded figures. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/value.h"

typedef enum Style {
        STYLE_PLAIN,
        STYLE_BOLD,
        STYLE_DIM,
        STYLE_RED,
        STYLE_GREEN,
        STYLE_YELLOW,
} Style;

/* True on a terminal that can move its cursor. */
bool terminal_is_interactive(FILE *stream);

/* The escape sequence for a style, or "" unless the stream is such a terminal and NO_COLOR is unset. */
const char *style(FILE *stream, Style wanted);

/* Prints text from elsewhere with its control characters escaped. Lines after the first are indented, and the
 * last one is ended. */
void print_lines(FILE *stream, int indent, const char *text);

/* Prints "lull: " and the message to stderr, and returns EXIT_FAILURE. */
int report_failure(const char *format, ...) PRINTF(1, 2);

/* The same for "lull: warning: ", with the later lines indented. */
void report_warning(const char *format, ...) PRINTF(1, 2);

/* Writes the buffer to stdout. Returns an exit status, which is a failure if the buffer ran out of memory. */
int print_buffer(const Buffer *buffer);

/* Rounded for reading: "4min 12s", "1.3M". */
ValueText describe_span(Usec span);
ValueText describe_size(uint64_t size);
