/* A named service: where its files are, and what systemd says about its units. */
#pragma once

#include <systemd/sd-bus.h>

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

/* The names that have a config file, sorted. */
int service_list(bool user, Strings *names, Error *error);

/* Words the error for a name that has no units, with the nearest that has a config. Returns -ENOENT. */
int service_refuse_unknown(const char *name, bool user, Error *error);

/* Connects to systemd, directly where that is allowed, so that it works without a D-Bus broker too. Free the
 * bus with CLEANUP(sd_bus_flush_close_unrefp). */
int manager_connect(bool user, sd_bus **bus, Error *error);

/* Calls a method of the manager, such as Reload, and drops what it returns. */
int manager_call(sd_bus *bus, Error *error, const char *method, const char *signature, ...);

/* Each reads a property of the unit NAME.SUFFIX. `interface` is "Unit", "Service" or "Socket". */
int unit_get_text(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                  const char *property, char **value, Error *error);

/* `type` is the D-Bus type: 'b', 'u' or 't'. */
int unit_get_number(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                    const char *property, char type, uint64_t *value, Error *error);

/* For any other type: the reply is left at the value. */
int unit_get_value(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                   const char *property, const char *signature, sd_bus_message **reply, Error *error);

typedef struct UnitState {
        char load[32];   /* loaded, not-found, masked, ... */
        char active[32]; /* active, inactive, activating, deactivating, reloading or failed */
        char sub[32];    /* running, listening, auto-restart, ... */
        char result[32]; /* success, exit-code, signal, ... */
} UnitState;

/* `suffix` is "service" or "socket". An unknown unit is no error: its `load` is "not-found". */
int unit_get_state(sd_bus *bus, const char *name, const char *suffix, UnitState *state, Error *error);

/* Calls StartUnit, StopUnit, RestartUnit or ReloadUnit and waits for the job, whose length systemd limits by
 * the unit's own timeouts. -EIO if the job did not succeed. */
int unit_run_job(sd_bus *bus, const char *method, const char *name, const char *suffix, Error *error);

/* The reply is left at the first of its "(sus)": a cgroup, a process id and a command line. */
int unit_get_processes(sd_bus *bus, const char *name, sd_bus_message **reply, Error *error);

/* Renews the service's copies of its --env-file, if it has any. Whoever is about to have the config read
 * calls it. Only root can, so for others it does nothing. */
int service_refresh_secrets(const char *name, bool user, Error *error);
