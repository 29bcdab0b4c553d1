/* From Apache's regular expressions to those of FileAccess=. */
#pragma once

#include "base/buffer.h"

/* Appends "~" or "~*" and the same as a POSIX expression. False if it uses what only Perl's have. */
bool expression_translate(const char *perl, Buffer *pattern);
