/* Feeds a reply to its decoder in chosen pieces, and puts the outcome into words that can be compared. */
#pragma once

#include "proto/reply.h"
#include "text.h"

/* The first piece has `first` bytes, and each later one `step`. */
typedef struct Cuts {
        size_t first, step;
} Cuts;

#define UNCUT ((Cuts){ SIZE_MAX, SIZE_MAX })

/* Copies the next piece into a block of its own size, so that a sanitizer sees any read beyond it or after
 * it is freed. The caller frees *block. */
Slice cuts_take(Cuts *cuts, Slice *input, char **block);

/* Set what a Reply needs before its first byte, and zero the rest. */
typedef struct Reading {
        Reply reply;
        Buffer body, diagnostics;
        bool complete, reusable; /* as they were before the stream ended */
        int result;
        Buffer outcome; /* "200 length=2 [Server: x] <hi> reusable" */
} Reading;

/* Feeds all of the input, and then ends the stream. */
void reading_run(Reading *reading, Slice input, Cuts cuts);
void reading_release(Reading *reading);

/* Appends a FastCGI record for request 1, as an app would write it. */
void record_write(Buffer *out, RecordType type, Slice content, uint8_t padding);
void record_write_end(Buffer *out, uint8_t protocol_status);
