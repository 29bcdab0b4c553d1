/* One line on standard error that shows how far a long step has come. Only a terminal gets it. */
#pragma once

#include "base/macro.h"

/* `total` is in bytes, and 0 if it is not known. It replaces the step before. */
void progress_begin(uint64_t total, const char *format, ...) PRINTF(2, 3);
void progress_add(uint64_t bytes);

/* Wipes the line. Call it before anything else is printed. */
void progress_end(void);
