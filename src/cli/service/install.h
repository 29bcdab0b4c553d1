/* Puts the files of a plan on disk, with all that must follow from them, and can take them back. */
#pragma once

#include "cli/common/batch.h"
#include "cli/host/paths.h"
#include "cli/service/handover.h"
#include "cli/service/render.h"
#include "cli/systemd/bus.h"

typedef enum WriteMode {
        WRITE_NEW,     /* no file may exist */
        WRITE_REPLACE, /* those that do are copied first */
        WRITE_MERGE,   /* only the settings that differ from the last rendering change */
} WriteMode;

/* What it takes for a running service to follow its files. Each includes those before it. */
typedef enum Effect {
        EFFECT_NONE,
        EFFECT_RELOAD,
        EFFECT_RESTART,
        EFFECT_REBIND,
} Effect;

#define INSTALLATION_FILES_MAX (2 * RENDERED_FILES_MAX + 1)

typedef struct Installation {
        /* Set by the caller. */
        Plan *plan;
        sd_bus *bus;        /* NULL if systemd cannot be asked */
        Rendering rendered; /* what the files on disk started as; each write renews it */
        bool dry_run;
        const char *prefix; /* of each line of the report */

        Buffer report;
        Effect pending;      /* for the caller to clear once it has acted on it */
        bool has_proxy_file; /* --proxy-file holds the proxy's part */
        bool has_built_module;
        Handover handover;
        BatchFile originals[INSTALLATION_FILES_MAX]; /* of the files that have changed */
        size_t n_originals;
} Installation;

/* Renders the plan and writes its files, all or none. Then it creates the account, loads the SELinux module
 * and has systemd read the units, which may fail with the files in place. */
int installation_write(Installation *installation, WriteMode mode, Error *error);

/* Once the files are to stay: takes away what they no longer call for, and gives the jobs their timers. */
void installation_finish(Installation *installation);

/* Brings back the files as they were before the first write. */
int installation_undo(Installation *installation, Error *error);

/* Before a service is removed: copies those of its files that may hold edits, and says where to. */
int installation_keep_edits(Installation *installation, Error *error);

/* Adds a line to the report. */
void installation_tell(Installation *installation, const char *format, ...) PRINTF(2, 3);

void installation_release(Installation *installation);
