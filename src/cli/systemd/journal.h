/* The last words of a unit. */
#pragma once

#include "cli/common/pool.h"

/* Each `since` is on the real-time clock. These give one for a span back from now, and for a monotonic time.
 */
Usec journal_ago(Usec span);
Usec journal_time_of(Usec monotonic);

/* What the unit and systemd logged about it since then, at most a few lines, each after a newline.
 * It is "" if there is nothing, or if this user may not read the journal. */
const char *journal_tail(Pool *pool, const char *unit, bool user, Usec since);

/* The same for a system service, but only the lines that are wanted. */
const char *journal_tail_of(Pool *pool, const char *unit, Usec since, bool (*wants)(const char *line));

/* The messages of the kernel and of its audit system since then, as above, that contain
 * both texts. */
const char *journal_kernel_tail(Pool *pool, const char *text, const char *other_text, Usec since);

/* Prints what a process has logged, with control characters escaped. */
int journal_print_process(uint64_t pid, Usec since, Error *error);

/* Fails unless this user can read the journal. Files that are closed to a reader are left out in silence,
 * which would look like a service that never logged anything. */
int journal_check_access(bool user, Error *error);
