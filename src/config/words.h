/* Quoting as in unit files: values that are lists of words, read and written. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Replaces `word` with the next word and moves the cursor past it. Returns 1, 0 at the end, or an error.
 * Single and double quotes group, and C escapes such as \n, \" and \x41 work inside and outside them. */
int word_read(const char **cursor, Buffer *word, Error *error);

/* Appends any text so that word_read() gives it back, in quotes only if it needs them. */
void word_write(const char *word, Buffer *out);

/* The same, always in quotes. */
void word_write_quoted(const char *text, Buffer *out);

/* Appends a value that is one piece of text, such as a path, where blanks need no quotes. */
void text_write(const char *text, Buffer *out);
