/* Cuts lines out of bytes that arrive in pieces, copying only a line that spans two of them. */
#pragma once

#include "base/buffer.h"
#include "proto/syntax.h"

/* A zeroed LineReader is ready. */
typedef struct LineReader {
        Buffer partial;
        size_t total; /* bytes taken; its owner may reset this between lines */
        bool lent;    /* `partial` holds the line that was returned last */
} LineReader;

typedef struct Line {
        Slice text; /* without its end; valid until the next call, and as long as the input */
        bool bare;  /* it ended in LF without CR */
} Line;

/* Returns 1 with a line, 0 when the input is used up, -EMSGSIZE if `total` would pass `limit`, or -ENOMEM. */
int line_reader_take(LineReader *reader, Slice *input, size_t limit, Line *line);
void line_reader_release(LineReader *reader);

/* Splits "name: value", trimming the value. False if either is invalid. */
bool line_split_field(const Line *line, Slice *name, Slice *value);
