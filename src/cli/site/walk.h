/* Visits what a client could ask for below a site's root. */
#pragma once

#include "base/macro.h"

#define SITE_ENTRIES_MAX 1000000

/* Valid during the visit. */
typedef struct SiteEntry {
        const char *path; /* below the root: "/" or "/a/b" */
        const char *disk_path;
        enum {
                ENTRY_FILE,
                ENTRY_FOLDER, /* before what it holds */
                ENTRY_LINK,   /* before the visit to what it leads to, under the same path */
                ENTRY_CIRCLE, /* a folder that is not entered, as it leads back to the site */
                ENTRY_UNREADABLE,
        } kind;
} SiteEntry;

/* Goes in the order of names, through links, and past dot files. A link to a folder that it lies in, such as
 * en -> ., is gone through once, at the end. -E2BIG after `limit` entries. */
int site_walk(const char *root, size_t limit, void (*visit)(const SiteEntry *entry, void *userdata),
              void *userdata);
