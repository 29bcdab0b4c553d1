/* Text that stays text in a unit file. `doubled` is "%" everywhere, and "%$" in the arguments of a command.
 */
#pragma once

#include "cli/common/pool.h"

/* For a setting that takes no quotes. */
const char *unit_text(Pool *pool, const char *text, const char *doubled);

/* For one that is a list of words. */
const char *unit_word(Pool *pool, const char *text, const char *doubled);

/* The reverse of unit_text(), for one character. */
const char *unit_undouble(Pool *pool, const char *text, char doubled);
