/* What makes a service: which of it goes into an archive, and what another host must bring itself. */
#pragma once

#include "cli/backup/facts.h"
#include "cli/service/render.h"
#include "cli/systemd/bus.h"

typedef struct DataFolder {
        const char *kind; /* state, writable or release */
        const char *path; /* where a restore puts it */
        const char *real; /* without links */
} DataFolder;

/* Starts zeroed, must not move, and needs inventory_release() even after a failure. */
typedef struct Inventory {
        Layout layout;
        Plan plan;
        Config *config;

        DataFolder *folders; /* none lies in another */
        size_t n_folders;
        Strings files;
        Facts facts; /* for the manifest, but for those that only the copy can tell */

        const char *release;      /* where ReleaseLink= leads, or NULL */
        uid_t first_container_id; /* 0 without --image */
} Inventory;

/* Fails for a service of which no whole backup can be made. */
int inventory_take(Inventory *inventory, Pool *pool, sd_bus *bus, const char *name, bool user, Error *error);
void inventory_release(Inventory *inventory);

/* Adds the files in the folders of systemd and lull that belong to the service, and exist. `written` is from
 * installed_load(), or empty. */
void service_list_files(const Layout *layout, const Rendering *written, Strings *paths);

/* Adds what matches the pattern in the folder of units. */
void units_glob(const Layout *layout, const char *pattern, Strings *paths);
