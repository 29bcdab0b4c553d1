/* The command's side of a deploy: the sandboxed server cannot write where the link is. */
#pragma once

#include "cli/host/lock.h"
#include "cli/host/untrusted.h"

/* Starts as RELEASE_LINK_CLOSED, and needs release_link_close() even after a failure. */
typedef struct ReleaseLink {
        Place folder; /* that holds it */
        FolderLock lock;
        const char *path; /* borrowed */
        char *draft;      /* the name of the link that is to replace it */
        char *former;     /* what it said before, or NULL if there was none */
} ReleaseLink;

#define RELEASE_LINK_CLOSED ((ReleaseLink){ .folder = PLACE_CLOSED, .lock = FOLDER_UNLOCKED })

/* Waits for any other deploy to this link to end. */
int release_link_lock(ReleaseLink *link, const char *path, Error *error);

/* Does all that can fail, so that no migration runs for a switch that is not possible. */
int release_link_prepare(ReleaseLink *link, const char *folder, Error *error);

/* Each is one step, which outlasts a power cut. */
int release_link_switch(ReleaseLink *link, Error *error);
int release_link_restore(ReleaseLink *link, Error *error);

void release_link_close(ReleaseLink *link);

/* Fails only if that config names a link which does not exist, as before the first deploy. */
int release_link_check_made(const char *config_path, Error *error);
