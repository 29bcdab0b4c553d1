/* Puts the files of a plan on disk, with all that must follow from them, and can take them back. */
#pragma once

#include "cli/host/batch.h"
#include "cli/host/paths.h"
#include "cli/service/handover.h"
#include "cli/service/image-plan.h"
#include "cli/service/render.h"
#include "cli/systemd/bus.h"

typedef enum WriteMode {
        WRITE_NEW,     /* no file may exist */
        WRITE_REPLACE, /* those that do are saved first */
        WRITE_UPDATE,  /* the user's edits stay, move to drop-ins, or are saved and named */
} WriteMode;

/* Each file may come with a drop-in and a saved copy. */
#define CHANGES_MAX (4 * RENDERED_FILES_MAX)

typedef struct Change {
        const char *path;           /* on disk */
        const char *present, *text; /* NULL for no file */
        size_t present_size;
        Effect effect;
        const char *like; /* see BatchFile */
        bool keeps_time;
        bool saves; /* what is present holds something of the user's that the text lacks */
} Change;

typedef struct Changes {
        Change items[CHANGES_MAX];
        size_t count;
} Changes;

typedef struct Installation {
        /* Set by the caller. */
        Plan *plan;
        sd_bus *bus;        /* NULL if systemd cannot be asked */
        Rendering rendered; /* from installed_load(), or empty; each write renews it */
        const Flags *given; /* the flags of this command, or NULL */
        const char *config; /* the text of a new service's config in place of lull's own, or NULL */
        bool dry_run;
        bool builds_module; /* the SELinux module is built even if its sources stay the same */
        const char *prefix; /* of each line of the report */

        Buffer report;
        Effect pending;      /* for the caller to clear once it has acted on it */
        bool has_proxy_file; /* --proxy-file holds the proxy's part */
        bool changes_proxy;  /* so the proxy needs a reload */
        bool has_built_module;
        Handover handover;
        Rendering first; /* as `rendered` was before the first write */
        Changes done;    /* from what each file held before the first write, to what it holds now */
        const char *saved_folder;
        ImageChange *image; /* if --image is among the given flags */
} Installation;

static inline bool installation_has_changed(const Installation *installation) {
        return installation->done.count > 0 || installation->image;
}

/* Renders the plan and writes its files, all or none. Then it creates the account, loads the SELinux module
 * and has systemd read the units, which may fail with the files in place. */
int installation_write(Installation *installation, WriteMode mode, Error *error);

/* Starts the units that go with the service's socket, and restarts those that have changed. */
int installation_start_units(Installation *installation, Error *error);

/* Once the files are to stay: takes away what they no longer call for, and gives the jobs their timers. */
void installation_finish(Installation *installation);

/* Brings back the files as they were before the first write. What was saved since stays in the config. */
int installation_undo(Installation *installation, Error *error);

/* Before a service is removed: moves the edits of its units to drop-ins, and saves each file that may hold
 * edits. `config` is set to the saved config, or to NULL. */
int installation_keep_edits(Installation *installation, const char **config, Error *error);

/* Adds a line to the report. */
void installation_tell(Installation *installation, const char *format, ...) PRINTF(2, 3);

void installation_release(Installation *installation);
