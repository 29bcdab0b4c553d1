/* Strings that last as long as their pool, for commands that compose many paths and messages.
 *
 * A zeroed Pool is empty. Out of memory, a function gives "" and the pool remembers it, so the caller asks
 * pool_error() once, before it acts on any of the strings. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct Pool {
        char **strings;
        size_t count;
        bool failed;
} Pool;

/* Takes over a string from malloc(), where NULL means no memory. */
const char *pool_adopt(Pool *pool, char *text);
const char *pool_printf(Pool *pool, const char *format, ...) PRINTF(2, 3);
const char *pool_vprintf(Pool *pool, const char *format, va_list arguments) PRINTF(2, 0);

/* Zeroed memory for anything else, or NULL. */
void *pool_allocate(Pool *pool, size_t size);

/* The folder that holds an absolute path. */
const char *pool_parent(Pool *pool, const char *path);

/* The path without links, or as it is if it leads nowhere. */
const char *pool_real_path(Pool *pool, const char *path);

/* The text as one word of a shell command. */
const char *pool_shell_word(Pool *pool, const char *text);

int pool_error(const Pool *pool, Error *error);
void pool_release(Pool *pool);
