/* The files of a service as lull writes them, before anyone has edited them. */
#pragma once

#include "cli/service/plan.h"

#define RENDERED_FILES_MAX (N_FILE_ROLES + FLAG_WITH_MAX)

/* The section of the service unit for the flags that no setting shows. systemd skips it. */
#define RECORD_SECTION "X-Lull"
#define RECORD_FORMAT "2"

/* The strings belong to the plan's pool. Zeroed, it has no files. */
typedef struct Rendering {
        /* In the order of FileRole, with a NULL text for those that the service lacks; then the drop-ins of
         * its
         * --with units. The paths are those on disk. */
        struct {
                const char *path, *text;
        } files[RENDERED_FILES_MAX];
        const char *proxy_file, *snippet; /* each may be NULL */
        const char *selinux_warnings;     /* or NULL */
} Rendering;

int plan_render(const Plan *plan, Rendering *rendering, Error *error);

/* The text for this path, or NULL. */
const char *rendering_find(const Rendering *rendering, const char *path);
