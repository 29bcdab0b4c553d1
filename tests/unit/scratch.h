/* A fixture that makes an empty folder the working directory, and removes it afterwards. */
#pragma once

#include <ftw.h>
#include <stdio.h>

#include "base/macro.h"
#include "unit.h"

static char scratch[] = "/tmp/lull-unit-XXXXXX";

static inline void scratch_enter(void) {
        ck_assert(mkdtemp(scratch) && chdir(scratch) == 0);
}

static inline int scratch_remove_entry(const char *path, const struct stat *status, int kind,
                                       struct FTW *walk) {
        return remove(path);
}

static inline void scratch_leave(void) {
        ck_assert(chdir("/") == 0 && nftw(scratch, scratch_remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static inline void scratch_write(const char *path, const char *text) {
        FILE *file = fopen(path, "we");
        ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}
