/* Paths in request targets: decoding, normalising and matching. */
#pragma once

#include "base/buffer.h"

/* Appends the decoded and normalised form of a raw path that starts with "/". -EINVAL for a bad escape, an
 * encoded NUL, or ".." above the root; or -ENOMEM. After a failure nothing is appended. */
int path_normalize(const char *raw, size_t length, Buffer *path);

/* What follows `prefix` ("/" or "/a/b") in a normalised path if it matches on whole segments, else NULL.
 * The rest is empty or starts with "/"; under the prefix "/" it is the whole path. */
const char *path_after_prefix(const char *path, const char *prefix);

/* Whether a segment starts with a dot, other than ".well-known" itself. */
bool path_is_hidden(const char *path);

/* The length of the path up to the end of the first such segment, or 0. */
size_t path_hidden_length(const char *path);

/* Appends a decoded path, percent-encoded so that it is safe in a target or a Location. */
void path_encode(const char *path, Buffer *encoded);

/* The offset in a raw path at which the rest after `prefix` (not "/") starts, if the raw path spells the
 * prefix's segments one after another, encoded or not, and ends or has a plain "/" there. Else 0. */
size_t path_skip_raw_prefix(const char *raw, size_t length, const char *prefix);
