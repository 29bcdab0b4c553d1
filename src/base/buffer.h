/* A growing run of bytes, appended at the back and consumed from the front.
 *
 * A zeroed Buffer is empty and owns nothing. A failed allocation is remembered and makes later appends do
 * nothing, so a writer appends freely and asks buffer_error() once. The bytes are always followed by a NUL.
 * A Buffer sets no limit: whoever fills it does. */
#pragma once

#include <stdarg.h>

#include "base/macro.h"

typedef struct Buffer {
        char *memory;
        size_t start, end, capacity;
        bool failed;
} Buffer;

static inline size_t buffer_size(const Buffer *buffer) {
        return buffer->end - buffer->start;
}

/* An empty string. Given a literal, GCC warns of reading beyond it on paths that cannot be taken. */
extern const char buffer_nothing[];

/* Never NULL. Valid until the buffer changes. */
static inline const char *buffer_data(const Buffer *buffer) {
        return buffer->memory ? buffer->memory + buffer->start : buffer_nothing;
}

static inline int buffer_error(const Buffer *buffer) {
        return buffer->failed ? -ENOMEM : 0;
}

/* Returns room for `size` more bytes, or NULL. buffer_commit() counts those that were filled. */
char *buffer_reserve(Buffer *buffer, size_t size);
void buffer_commit(Buffer *buffer, size_t size);

void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_append_char(Buffer *buffer, char byte);
void buffer_append_number(Buffer *buffer, uint64_t number);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF(2, 3);
void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) PRINTF(2, 0);

static inline void buffer_append_text(Buffer *buffer, const char *text) {
        buffer_append(buffer, text, strlen(text));
}

/* Appends foreign bytes so that they stay one line of text on a terminal or in a log: control characters
 * other than tab, changes of direction and invalid UTF-8 become \xNN. */
void buffer_append_printable(Buffer *buffer, const char *data, size_t size);

void buffer_consume(Buffer *buffer, size_t size);
void buffer_truncate(Buffer *buffer, size_t size);

/* Empties the buffer and forgets a failure, but keeps the memory. */
void buffer_clear(Buffer *buffer);

/* Hands the contents over as a string for free(), or NULL after a failure. The buffer is left empty. */
char *buffer_steal(Buffer *buffer);

/* Frees the memory. The buffer is empty and may be used again. */
void buffer_release(Buffer *buffer);

/* The length of the valid UTF-8 sequence at the start of `data` (size > 0), or 0. */
size_t utf8_sequence_length(const char *data, size_t size);
