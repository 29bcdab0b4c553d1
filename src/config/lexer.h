/* Splits text in unit-file syntax into section headers and assignments. It does no I/O. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends a file's contents as a string whose lines end in LF, without a byte order mark. UTF-16 and NUL
 * bytes are refused, in an error that starts with "path:line:". */
int text_decode(const char *path, const char *data, size_t size, Buffer *text, Error *error);

/* The number of the line that holds the byte at `offset`, counted from 1. */
unsigned text_line_at(const char *text, size_t offset);

/* "[name value]" or "name=value". The strings are trimmed, and last until the lexer's next call. */
typedef struct Statement {
        bool is_section;
        const char *name, *value;
        unsigned line; /* where it starts */
} Statement;

/* Zero it, and point `rest` at text from text_decode(). */
typedef struct Lexer {
        const char *rest;
        unsigned n_lines;
        Buffer joined;
} Lexer;

/* Returns 1, 0 at the end, or an error, for which it still sets the statement's line. */
int lexer_next(Lexer *lexer, Statement *statement, Error *error);
void lexer_release(Lexer *lexer);
