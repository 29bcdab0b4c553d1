/* Cleanup functions for the C library's streams. */
#pragma once

#include <dirent.h>
#include <stdio.h>

static inline void fclosep(FILE **file) {
        if (*file)
                (void) fclose(*file);
}

static inline void closedirp(DIR **folder) {
        if (*folder)
                (void) closedir(*folder);
}
