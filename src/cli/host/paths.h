/* The names of services, and where their files are. */
#pragma once

#include "config/environment.h"

#define SERVICE_NAME_MAX 40
#define SERVICE_DEFAULT "app"        /* the one that is installed with lull */
#define SECRETS_SUFFIX "env.service" /* of the unit that copies a service's --env-file */

/* Letters, digits, "-" and "_", starting with a letter or digit: safe in a unit name and in any path. */
bool service_name_is_valid(const char *name);
int service_check_name(const char *name, Error *error);

/* `user` selects the user's own systemd. Each result is for free().
 * The folders are sysconfdir and /run, or $XDG_CONFIG_HOME and $XDG_RUNTIME_DIR. */
int service_config_home(bool user, char **folder, Error *error);
int service_runtime_home(bool user, char **folder, Error *error);

/* CONFIG_HOME/lull/NAME.conf and RUNTIME_HOME/lull/NAME/control. They refuse an invalid name. */
int service_config_path(const char *name, bool user, char **path, Error *error);
int service_control_path(const char *name, bool user, char **path, Error *error);

/* What the units of `lull new` give as $STATE_DIRECTORY. It need not exist. */
int service_state_folder(const char *name, bool user, char **folder, Error *error);

/* Where systemd makes the cache of each service's builds, as NAME.build. It need not exist. */
int service_cache_home(bool user, char **folder, Error *error);

/* The names that have a config file, sorted. */
int service_list(bool user, Strings *names, Error *error);

/* Words the error for a name that has no units, with the nearest that has a config. Returns -ENOENT. */
int service_refuse_unknown(const char *name, bool user, Error *error);
