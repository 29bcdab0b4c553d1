/* What lull refuses although its own Apache would serve it: dot files, copies of PHP source, links that lead
 * out of the root, Deny= and FileAccess=.
 *
 * A request is screened on its way in. A rewrite may lead anywhere, so the reply is screened too. */
#pragma once

#include "config/config.h"
#include "proto/script.h"

static inline bool route_is_apaches(const RouteConfig *route) {
        return route->app && route->app->is_own_apache && route->root;
}

/* Returns 1, 0 or a negative errno. If the path leads to a script, *script gets its name and path info. */
int apache_screen_request(const Config *config, const RouteConfig *route, const char *path, Script *script);

/* Likewise, by the reply's APACHE_PATH_FIELD, which is removed. */
int apache_screen_reply(const Config *config, const char *request_path, int status, Buffer *fields);
