/* Goes through a compile cache on a thread, and removes every entry that is not known to be right.
 *
 * Runtimes take a source for unchanged by its date, which a copy can keep, and Python trusts whatever it
 * finds in its cache. So the cache has an index of the entries that were seen to be sound, by the inode and
 * change time of both entry and source. Nobody can set those back. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "sys/background.h"

#define CACHE_SIZE_MAX (256 * MIB)
#define CACHE_ENTRIES_MAX 50000
/* With less room on the disk, the cache gives way. */
#define CACHE_RESERVE (64 * MIB)

/* Each runtime's folder in a cache. */
#define CACHE_PYTHON "python"
#define CACHE_PHP "php"
#define CACHE_NODE "node"
#define CACHE_RUBY "ruby"

/* A folder beside the caches whose name starts with this is to be deleted. */
#define CACHE_UNUSED_PREFIX "unused-"

typedef struct SweepOrder {
        char cache[PATH_MAX];             /* or empty */
        char working_directory[PATH_MAX]; /* the app's; or empty */
        char home[PATH_MAX];              /* where to delete unused caches; or empty */
        bool empties;
        bool is_before_start; /* somebody waits for it */

        /* When the processes began that may have added entries, on the clock of file times, and what the
         * working directory was then. With 0 there were none, and only entries of the index stay. */
        Usec since;
        ino_t working_inode;
} SweepOrder;

/* The result is 0 if the cache is left empty, else positive. After an error the cache must not be used. */
int cache_sweep_start(Background *background, const SweepOrder *order);
