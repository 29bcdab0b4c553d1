/* What a backup or restore says when a signal ends it. The clean-up is that of a kill. */
#pragma once

#include "base/macro.h"

/* From now on, SIGHUP, SIGINT and SIGTERM print these words on how things stand. They replace those before.
 */
void farewell_set(const char *format, ...) PRINTF(1, 2);
