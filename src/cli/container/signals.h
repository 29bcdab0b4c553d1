/* Signals for a container.
 *
 * The kernel drops a signal to the first process of a container unless that has a handler, so a shell or a
 * plain script would never stop. An init process would cure that, but images with s6 refuse to run under one.
 */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

/* Whether the process runs in the same unit as this one. */
bool process_shares_unit(pid_t pid);

/* Whether the process has a handler for the signal, or waits for it. */
bool process_heeds(pid_t pid, int signal);

/* Signals every process in the cgroup of `first` but that one, and returns their number. 0 only counts them.
 */
size_t signal_others(pid_t first, int signal);
