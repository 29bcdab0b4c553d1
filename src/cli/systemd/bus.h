/* Calls to systemd: the properties of units, and their jobs. */
#pragma once

#include <systemd/sd-bus.h>

#include "base/error.h"
#include "config/environment.h"

#define SYSTEMD "org.freedesktop.systemd1"
#define SYSTEMD_PATH "/org/freedesktop/systemd1"
#define SYSTEMD_MANAGER SYSTEMD ".Manager"

/* Connects to systemd, directly where that is allowed, so that it works without a D-Bus broker too. Free the
 * bus with CLEANUP(sd_bus_flush_close_unrefp). */
int manager_connect(bool user, sd_bus **bus, Error *error);

/* Calls a method of the manager, such as Reload, and drops what it returns. */
int manager_call(sd_bus *bus, Error *error, const char *method, const char *signature, ...);

/* Here and below, `suffix` may be NULL for a name that has its own.
 *
 * Each reads a property of the unit NAME.SUFFIX. `interface` is "Unit", "Service" or "Socket". */
int unit_get_text(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                  const char *property, char **value, Error *error);

/* `type` is the D-Bus type: 'b', 'u' or 't'. */
int unit_get_number(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                    const char *property, char type, uint64_t *value, Error *error);

/* Adds each string in a value of any type, unless `strings` is NULL. Returns how many plain values it has. */
int unit_get_strings(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                     const char *property, const char *signature, Strings *strings, Error *error);

/* For any other type: the reply is left at the value. */
int unit_get_value(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                   const char *property, const char *signature, sd_bus_message **reply, Error *error);

typedef struct UnitState {
        char load[32];   /* loaded, not-found, masked, ... */
        char active[32]; /* active, inactive, activating, deactivating, reloading or failed */
        char sub[32];    /* running, listening, auto-restart, ... */
        char result[32]; /* success, exit-code, signal, ... */
} UnitState;

/* `suffix` ends in "service" or "socket". An unknown unit is no error: its `load` is "not-found". */
int unit_get_state(sd_bus *bus, const char *name, const char *suffix, UnitState *state, Error *error);

/* Calls StartUnit, StopUnit, RestartUnit or ReloadUnit and waits for the job, whose length systemd limits by
 * the unit's own timeouts. -EIO if the job did not succeed. */
int unit_run_job(sd_bus *bus, const char *method, const char *name, const char *suffix, Error *error);

/* The reply is left at the first of its "(sus)": a cgroup, a process id and a command line. `unit` has its
 * suffix. */
int unit_get_processes(sd_bus *bus, const char *unit, sd_bus_message **reply, Error *error);
