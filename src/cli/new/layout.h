/* Where `lull new` puts the files of a service, and `lull remove` finds them. */
#pragma once

#include "cli/host/pool.h"

typedef enum FileRole {
        FILE_SOCKET_UNIT,
        FILE_SERVICE_UNIT,
        FILE_TMPFILES,
        FILE_CONFIG,
        FILE_SELINUX_DROP_IN,
        FILE_SELINUX_RULES,
        FILE_SELINUX_CONTEXTS,
        N_FILE_ROLES,
} FileRole;

typedef struct Layout {
        /* Set by the caller. */
        Pool *pool;
        const char *name;
        bool user;
        const char *root; /* --root, or NULL for this system */

        /* As the system itself sees them; see layout_on_disk(). */
        const char *files[N_FILE_ROLES]; /* NULL for those that a user's service never has */
        const char *unit_folder, *socket_folder, *socket, *state_folder;
} Layout;

/* Refuses an invalid name, and a root that is no folder. */
int layout_resolve(Layout *layout, Error *error);

const char *layout_on_disk(const Layout *layout, const char *path);

/* True for a link that leads nowhere, too. */
bool layout_has(const Layout *layout, const char *path);

/* Whether the file was made from lull's templates for this service. */
bool layout_owns(const Layout *layout, const char *path);

/* Whether `lull new` has written units of this name. */
bool layout_has_units(const Layout *layout);

/* " --user" or "", for commands in messages. */
const char *layout_scope_flag(const Layout *layout);
