/* Visits what a client could ask for below a site's root. */
#pragma once

#include <sys/stat.h>

#include "base/macro.h"

#define SITE_ENTRIES_MAX 1000000

/* Valid during the visit. */
typedef struct SiteEntry {
        const char *path; /* below the root: "/" or "/a/b" */
        const char *disk_path;
        const struct stat *status;
        enum {
                ENTRY_FILE,
                ENTRY_FOLDER, /* before what it holds */
                ENTRY_LINK,   /* before the visit to what it leads to, under the same path */
        } kind;
} SiteEntry;

/* Goes in the order of names, through links but not in circles, and past dot files. -E2BIG after
 * SITE_ENTRIES_MAX entries. */
int site_walk(const char *root, void (*visit)(const SiteEntry *entry, void *userdata), void *userdata);
