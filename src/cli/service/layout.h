/* Where `lull new` puts the files of a service, and `lull remove` finds them. */
#pragma once

#include "cli/common/pool.h"
#include "cli/host/lock.h"
#include "config/environment.h"

typedef enum FileRole {
        FILE_SOCKET_UNIT,
        FILE_SERVICE_UNIT,
        FILE_TMPFILES,
        FILE_CONFIG,
        FILE_ACCOUNT,
        FILE_SECRETS_UNIT,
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
        const char *copy;            /* of what lull last wrote */
        const char *replaced_folder; /* for the user's edits that lull could not leave in place */
} Layout;

/* Reads the command line of a verb that takes NAME, --user and --root. Returns the status to exit with, or -1
 * to go on. */
int layout_parse_arguments(Layout *layout, const char *help, int argc, char **argv);

/* Refuses an invalid name, and a root that is no folder. */
int layout_resolve(Layout *layout, Error *error);

/* Two commands at once would each undo what the other wrote. Where the configs' folder is missing or closed
 * to this user, it takes no lock. */
int layout_lock(const Layout *layout, FolderLock *lock, Error *error);

const char *layout_on_disk(const Layout *layout, const char *path);

/* The path of a further unit of the service, such as NAME.lease.socket for "lease.socket". */
const char *layout_unit(const Layout *layout, const char *suffix);

/* Whether this is the path of a unit, as opposed to a drop-in or any other file. */
bool layout_is_unit(const Layout *layout, const char *path);

/* True for a link that leads nowhere, too. */
bool layout_has(const Layout *layout, const char *path);

/* Whether the file was made from lull's templates for this service. */
bool layout_owns(const Layout *layout, const char *path);

/* Whether `lull new` has written units of this name. */
bool layout_has_units(const Layout *layout);

/* The same, as an error if it has not. */
int layout_require_units(const Layout *layout, Error *error);

#define ACCOUNT_PREFIX "lull-"

/* Of the account that a system service gets unless it is given one. */
const char *layout_account_name(const Layout *layout);

/* Where the service reads its copy of an --env-file. With "" it is the folder of all copies. */
const char *layout_secret_copy(const Layout *layout, const char *path);

/* The target that starts an --always-on service. */
const char *layout_boot_target(const Layout *layout);

/* The link by which a target starts the unit NAME.SUFFIX at boot. */
const char *layout_boot_link(const Layout *layout, const char *suffix);

/* Deletes what the service's flags no longer call for: the link that starts it at boot, and the copies of all
 * files but `env_files`. */
void layout_tidy(const Layout *layout, bool always_on, const Strings *env_files);

/* " --user" or "", for commands in messages. */
const char *layout_scope_flag(const Layout *layout);

/* Whether a service of that name has a config, in the scope of `beside`. */
bool service_exists(const Layout *beside, const char *name);
