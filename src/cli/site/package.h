/* What a Debian package tells the system's Apache about its app. Those files are root's. */
#pragma once

#include "cli/common/pool.h"
#include "config/environment.h"

/* Starts zeroed. */
typedef struct Package {
        const char *name;      /* what follows /usr/share, /usr/lib, /usr/lib/cgi-bin or /var/lib; or NULL */
        const char *config;    /* its file for Apache, or NULL */
        Strings denied;        /* the folders that this keeps visitors out of, with and without their links */
        Strings scriptless;    /* likewise, those in which it lets no script run */
        bool has_other_guards; /* which Apache can follow */
        bool has_alias_guards; /* which hold only below an alias or in a virtual host, where the site is not
                                */
        bool admits_by_address;             /* to the site as a whole */
        Strings alias_paths, alias_folders; /* of each Alias and ScriptAlias */
        Strings script_alias_paths;
} Package;

void package_read(Package *package, Pool *pool, const char *path);
void package_release(Package *package);

/* The name alone. */
const char *package_of_path(Pool *pool, const char *path);
