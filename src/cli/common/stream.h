/* Cleanup functions for the C library's streams. */
#pragma once

#include <stdio.h>

#include "base/filesystem.h"

static inline void fclosep(FILE **file) {
        if (*file)
                (void) fclose(*file);
}
