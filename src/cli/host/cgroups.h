/* Opens the folders of cgroups, in the hierarchy of version 2. Each function returns a descriptor. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* By its name, such as systemd's ControlGroup=. */
int cgroup_open(const char *name);

int cgroup_open_of_process(pid_t pid);

/* That of the unit in which this process runs. It fails unless the unit belongs to the lull service, so that
 * what is meant for a unit cannot hit a login session. */
int cgroup_open_own_unit(const char *service, Error *error);
