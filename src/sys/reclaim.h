/* Pages out a cgroup's memory. */
#pragma once

#include "sys/background.h"

/* An interruption ends it after its present step of a few MiB. Its result is 0 once no more would go,
 * -ECANCELED, or why the kernel refused. */
int reclaim_start(Background *background, const char *cgroup);
