/* A service's --readable: the unit that keeps those files open to its account, and the end of that. */
#pragma once

#include "cli/service/rendering.h"
#include "cli/systemd/bus.h"

/* The lines for [Unit] of the service unit; "" without the flag. */
const char *grants_unit_lines(const Plan *plan);

void grants_render(const Plan *plan, Rendering *rendering);

/* Opens the files at once. The account must exist. */
int grants_apply(const Plan *plan, Error *error);

/* Once systemd knows `after`, which may be NULL: has its paths watched, and closes what only `before` has
 * opened. It only warns of a failure. */
void grants_update(const Layout *layout, sd_bus *bus, const Rendering *before, const Rendering *after);
