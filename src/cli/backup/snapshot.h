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
        Strings folders; /* their paths without links */
        bool is_taken;

        Tally size; /* foreseen at first, without the dumps; then as it is */
        bool has_attributes;
} Snapshot;

/* Finds out what there is to copy, and changes nothing. */
int snapshot_prepare(Snapshot *snapshot, Pool *pool, sd_bus *bus, const char *name, bool user, Error *error);

/* Fills the work folder, and keeps members of the spool. Services that share a folder are taken at one
 * moment. The error starts with a service's name. */
int snapshots_take(Snapshot *snapshots, size_t count, sd_bus *bus, int work, MemberSpool *spool,
                   Error *error);

void snapshot_release(Snapshot *snapshot);
