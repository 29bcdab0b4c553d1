/* --uses: lets a service's account connect to another service's socket.
 *
 * The proxy's group would open every socket on the host. So the account gets an entry in the access control
 * lists of that one socket and its folder, which a drop-in of the socket's unit renews at each start. */
#pragma once

#include "cli/service/rendering.h"

int uses_verify(const Plan *plan, Error *error);
void uses_render(const Plan *plan, Rendering *rendering);

/* For each such drop-in of a rendering, old or new: gives or takes the right, as the files on disk now say.
 */
int uses_apply(const Layout *layout, const Rendering *rendering, Error *error);

/* Warns of each service that names this one, which has been removed. */
void uses_warn_of_callers(const Layout *layout);
