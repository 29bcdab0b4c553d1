/* Warnings about a site's lasting faults, which every request would otherwise repeat. */
#pragma once

#include "base/macro.h"

/* Logs each text once in the life of the process, and no more than 256 texts in all. */
void warn_once(const char *format, ...) PRINTF(1, 2);
