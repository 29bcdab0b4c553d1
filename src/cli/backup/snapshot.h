/* One service's part of an archive: a copy of all that it has, as of one moment. */
#pragma once

#include "cli/backup/copy.h"
#include "cli/backup/inventory.h"
#include "cli/systemd/bus.h"

/* Starts zeroed, must not move, and needs snapshot_release() even after a failure. */
typedef struct Snapshot {
        Inventory inventory; /* its facts are complete once the snapshot is taken */
        Copy *copies;        /* one for each of its folders */
        size_t n_copies;

        Tally size; /* foreseen at first, without the dumps; then as it is */
        bool has_attributes;
} Snapshot;

/* Finds out what there is to copy, and changes nothing. */
int snapshot_prepare(Snapshot *snapshot, Pool *pool, sd_bus *bus, const char *name, bool user, Error *error);

/* Fills an empty folder that nobody else can reach, and keeps members of the spool. */
int snapshot_take(Snapshot *snapshot, sd_bus *bus, int folder, MemberSpool *spool, Error *error);

void snapshot_release(Snapshot *snapshot);
