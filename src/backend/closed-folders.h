/* Where lull serves a Root= itself, it closes each folder whose .htaccess may guard something.
 *
 * Two kinds of file close nothing, so that no upgrade or plugin takes a site down: that of a folder which a
 * FileAccess= line names, and the root's own unless it guards the whole root. Those are reported instead. */
#pragma once

#include "config/config.h"
#include "config/htaccess.h"
#include "sys/beneath.h"

/* Returns the strongest HtaccessEffect of the folders on the way to `path`, itself included, or a shortage.
 * It marks what it has looked at in the root's trail, and logs once which folder is closed and why. */
int folders_check_path(const RouteConfig *route, Root *root, const char *path);

/* Whether a folder below the root has rules of its own for which lull closes it. `line` is the first of them,
 * or 0 if the file cannot be read. */
bool folder_is_closed(const RouteConfig *route, const char *folder, unsigned *line);

/* Fails if the route's root, which is at `path`, has rules that lull cannot follow. No release should bring
 * those. */
int folders_check_root(const RouteConfig *route, const char *path, Error *error);

/* The same for each route, and also if an .htaccess is left to FileAccess= lines. A service is degraded while
 * this fails. */
int folders_check_all(const Config *config, Error *error);

/* Classifies the .htaccess in a folder, which is "" for the root or else "/a/b". A missing one is harmless.
 * Fails only for a shortage. */
int folder_read_htaccess(const Root *root, const char *folder, bool is_root, Htaccess *result);
