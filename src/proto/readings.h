/* The paths that apps could make of one raw path. */
#pragma once

#include "base/buffer.h"
#include "proto/syntax.h"

/* Gets a decoded path, which starts with "/" and has no empty segment. Returns 0 to see the next. */
typedef int (*ReadingVisitor)(const char *path, const void *userdata);

/* Visits each reading of `raw`, some more than once, behind `base`: a prefix that the app never sees, or "".
 * Returns the first result that is not 0, or -ENOMEM. */
int readings_visit(const char *base, Slice raw, ReadingVisitor visit, const void *userdata);

/* How many passes over the path a visit takes: 1 for an ordinary path, and at most 1024. */
unsigned readings_count(Slice raw);

/* How many bytes at the start of `raw` decode to `prefix`, or 0. */
size_t readings_match_decoded(Slice raw, Slice prefix);
