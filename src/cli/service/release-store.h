/* The release folders that lull makes for a service, and removes again.
 *
 * They lie among the user's own, so the file .lull-NAME beside them lists which they are. Whoever changes the
 * store holds the lock of the service's ReleaseLink=. */
#pragma once

#include "cli/common/pool.h"
#include "config/environment.h"

/* Starts as RELEASE_STORE_CLOSED, and needs release_store_close() even after a failure. */
typedef struct ReleaseStore {
        Pool pool;
        const char *folder_path, *list_name;
        int folder;
        bool has_made_folder;

        /* Names, oldest first. Those that are only begun have never been seen to go live. */
        Strings kept, begun;

        /* The new release, from release_store_begin(). */
        const char *path; /* without links */
        int fd;
} ReleaseStore;

#define RELEASE_STORE_CLOSED ((ReleaseStore){ .folder = -1, .fd = -1 })

/* The folder for a link's releases, which need not exist: that of the release to which the link leads, if it
 * is within the link's own or is called "releases"; else "releases" beside the link. */
const char *release_store_locate(Pool *pool, const char *link);

/* Makes that folder if it is missing, and reads its list. */
int release_store_open(ReleaseStore *store, const char *name, const char *link, Error *error);

/* Makes an empty folder that only the caller may enter. */
int release_store_begin(ReleaseStore *store, Error *error);

/* One of these ends the new release: it has gone live, or is to leave nothing behind. */
int release_store_keep(ReleaseStore *store, Error *error);
int release_store_discard(ReleaseStore *store, Error *error);

/* Removes the listed folders, but for the newest `count` that have been live, the paths in `spared`, and any
 * in which a process still works. Appends a line for each to `report`. */
int release_store_prune(ReleaseStore *store, unsigned count, const Strings *spared, Buffer *report,
                        Error *error);

/* Sets the owner and group of each listed folder itself, as fchown() does. Those two alone may enter it. */
void release_store_give(const ReleaseStore *store, uid_t owner, gid_t group);

void release_store_close(ReleaseStore *store);

/* Makes a folder and those above it, open to all, each with the rights of whoever can change its way. */
int folder_make(const char *path, Error *error);
