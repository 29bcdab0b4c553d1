/* A service's --readable: the units that keep those files open to its account, and the end of that. */
#pragma once

#include "cli/service/rendering.h"

/* The lines for [Unit] and for [Service] of the service unit; "" without the flag. */
const char *grants_unit_lines(const Plan *plan);
const char *grants_service_lines(const Plan *plan);

void grants_render(const Plan *plan, Rendering *rendering);

/* Opens the files at once. The account must exist. */
int grants_apply(const Plan *plan, Error *error);

/* Closes what `before` has opened and `after`, which may be NULL, does not. It only warns of a failure. */
void grants_withdraw(const Layout *layout, const Rendering *before, const Rendering *after);
