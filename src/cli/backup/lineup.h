/* The order in which a restore takes its services, and which of them brings a folder that several have. */
#pragma once

#include "cli/backup/facts.h"
#include "cli/service/layout.h"

typedef struct ArchivedService {
        Layout layout;
        Facts section;

        /* Set by lineup_arrange(). Services that share folders, directly or through one another, are a group.
         */
        Strings folders; /* those that it can share, as paths without links */
        Strings used;    /* the services that it uses, directly or through others */
        Strings holders; /* the services in whose folders one of its own lies, or the link to one */
        size_t leader;   /* the index of the first of its group */
} ArchivedService;

/* A service comes after those that it uses, then after its holders, and otherwise right after its group. */
int lineup_arrange(ArchivedService *services, size_t count, int archive, Error *error);
void lineup_release(ArchivedService *services, size_t count);

/* The index of the service whose restore brings this folder of the `owner`; or `count` if another folder
 * holds it. What is shared comes only once, with the leader, since a second exchange would take away what
 * that has written by then. */
size_t lineup_find_bringer(const ArchivedService *services, size_t count, size_t owner, const Fact *folder);

/* Opens its folder in the unpacked archive. */
int service_open_unpacked(const ArchivedService *service, int archive, Error *error);
