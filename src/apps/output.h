/* What an app's processes print: logged line by line under the app's name, with the last lines remembered. */
#pragma once

#include "base/buffer.h"
#include "sys/loop.h"

typedef struct Output {
        const char *name;  /* borrowed */
        Buffer tail;       /* printable lines, each ended by a newline */
        unsigned n_frames; /* of a stack trace, that the latest lines were */
        List pipes;
        void (*echo)(const char *line, size_t size); /* gets each line too; or NULL */
} Output;

void output_init(Output *output, const char *name);
void output_release(Output *output);

/* Returns the writing end of a new pipe, for the caller to close. It is read until all its writers
 * are gone. */
int output_open_pipe(Output *output);

/* Logs the whole lines in `text` and consumes them; with `all`, an unfinished one too. */
void output_take_lines(Output *output, Buffer *text, bool all);

/* Reads what is waiting in the pipes. */
void output_drain(Output *output);

/* Does that, and tells whether another copy can be why a start has failed: the last lines speak of something
 * that is taken, or of nothing. */
bool output_may_blame_other_copy(Output *output);

/* Drains, then appends the last lines to a message, indented. */
void output_quote(Output *output, Buffer *message);
