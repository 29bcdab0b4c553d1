/* A service as it stands on disk: its flags, and the copy of what lull last wrote for it. */
#pragma once

#include "cli/service/render.h"

/* Fills in and decides a plan from plan_init(), for a service of any format. It writes nothing, and fails for
 * a name that `lull new` has not made. */
int plan_load(Plan *plan, Error *error);

/* The same, and gives the files as lull wrote them, before any edit. After a failure it gives as many of
 * them as are known, so that they can still be removed. */
int installed_load(Plan *plan, Rendering *written, Error *error);

/* Adds the path of each file that belongs to such a service and exists: lull's own, its copy of them, and the
 * drop-ins of its units and config. The paths are as the system sees them. */
void installed_files(const Layout *layout, const Rendering *written, Strings *paths);

/* The text for the layout's `copy`. */
const char *installed_format_copy(const Layout *layout, const Rendering *rendering);

/* The name that a request to a service should carry: the ReadyHost= of its top route's app, or else its
 * --domain. NULL if it has neither. It works for any service. */
const char *installed_host(Pool *pool, const char *name, bool user);
