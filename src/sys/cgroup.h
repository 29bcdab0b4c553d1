/* The cgroup that has been delegated to this process, divided into one for itself and one for each app. A
 * cgroup is known by its folder. Whoever has delegated it removes them all in the end. */
#pragma once

#include "base/error.h"

#define CGROUP_TOP "/sys/fs/cgroup"

/* Set to 1 by a unit with Delegate=, since a service of root or of a user's systemd may write to its cgroup
 * whether or not it is meant to. */
#define CGROUP_DELEGATED_VARIABLE "LULL_DELEGATED"

/* Gives the folder of the app's cgroup, for free(), and makes it if need be. The first call moves
 * this process out of the way. -EUNATCH if nothing is delegated, or no memory controller. */
int cgroup_make_for_app(const char *name, char **folder, Error *error);

bool cgroup_has_memory_controller(const char *folder);

/* Where the hierarchy of version 2 is mounted, also on a host that has version 1 beside it. */
const char *cgroup_find_top(void);

/* Reads the number from the first line that starts with `label` and has one, in a file of /proc or /sys. */
int kernel_read_number(const char *folder, const char *file, const char *label, uint64_t *number);
