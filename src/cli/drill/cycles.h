/* Conducts a drill from its first request to its last. */
#pragma once

#include "cli/drill/options.h"
#include "cli/drill/record.h"

/* Blocks until the cycles are done, one of them cannot be, the time is up, or SIGINT or SIGTERM arrives.
 * Everything that went wrong is in the record. */
void cycles_run(const DrillOptions *options, Record *record);
