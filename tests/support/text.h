/* Small helpers for bytes and strings in tests. */
#pragma once

#include "base/buffer.h"
#include "proto/syntax.h"

/* Removes the bytes up to a separator, or all, and the separator too. */
Slice take_until(Slice *input, const char *separator);

/* A string for free(), in a block of its own size. */
char *copy_text(Slice slice);

static inline Slice contents(const Buffer *buffer) {
        return (Slice){ buffer_data(buffer), buffer_size(buffer) };
}

static inline bool same_bytes(Slice a, Slice b) {
        return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}
