/* Deny= for requests that go to an app, which gets the target as it came and has its own way of reading it.
 */
#pragma once

#include "config/config.h"

/* Whether the app of `route` could take the request for one that Deny= refuses. `script` is what it is asked
 * to run, or empty. Returns 1, 0 or -ENOMEM. */
int guard_denies(const Config *config, const RouteConfig *route, const Request *request,
                 const Script *script);
