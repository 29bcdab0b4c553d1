/* --with and --unit: the units through which a service holds other units. */
#pragma once

#include "cli/service/rendering.h"
#include "cli/systemd/bus.h"

static inline bool plan_has_leases(const Plan *plan) {
        return plan_flag(plan, FLAG_WITH) || plan_flag(plan, FLAG_UNIT);
}

/* Without a bus, it checks only the names. */
int leases_verify(const Plan *plan, sd_bus *bus, Error *error);

/* What the service's own unit needs for them, in [Unit] and in [Service]. */
void leases_write_needs(const Plan *plan, Buffer *out);
void leases_write_variables(const Plan *plan, Buffer *out);

void leases_render(const Plan *plan, Rendering *rendering);

/* Before systemd reads the files of an imported service: the units that its old files have started become
 * lull's to stop. */
void leases_adopt(const Plan *plan, sd_bus *bus);

/* Warns of units that will not sleep or wake, and says who can reach the server at --connect. */
void leases_advise(const Plan *plan, sd_bus *bus);

/* The --with units and the --unit of an installed service, each followed by its parts. Anyone may ask. */
void leases_find_units(sd_bus *bus, const char *name, bool user, Strings *with, Strings *app);

/* Who can reach a server that lull does not confine, past the locks of the service's socket: a line for each
 * way in. `units` are its own, if they are known. */
void leases_describe_reach(Pool *pool, sd_bus *bus, const Address *address, const Strings *units,
                           Strings *lines);
