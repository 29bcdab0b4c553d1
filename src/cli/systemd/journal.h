/* The last words of a unit. */
#pragma once

#include "cli/common/pool.h"

/* What the unit and systemd logged about it in the last `span`, at most a few lines, each after a newline.
 * It is "" if there is nothing, or if this user may not read the journal. */
const char *journal_tail(Pool *pool, const char *unit, bool user, Usec span);

/* The same for a system service, but only the lines that are wanted. */
const char *journal_tail_of(Pool *pool, const char *unit, Usec span, bool (*wants)(const char *line));

/* The messages of the kernel and of its audit system in the last `span`, as above, that contain
 * both texts. */
const char *journal_kernel_tail(Pool *pool, const char *text, const char *other_text, Usec span);

/* Prints what a process has logged from a time on the real-time clock on, with control characters escaped. */
int journal_print_process(uint64_t pid, Usec since, Error *error);

/* Fails unless this user can read the journal. Files that are closed to a reader are left out in silence,
 * which would look like a service that never logged anything. */
int journal_check_access(bool user, Error *error);
