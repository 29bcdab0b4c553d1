/* Tells which files are scripts to run, and which could give a script's source away.
 *
 * A pattern of Scripts= without a slash is matched against a file's name, one with a slash against its path
 * below the root. "!/a" keeps all in that folder from running. Every path here starts with "/". */
#pragma once

#include "config/config.h"
#include "sys/beneath.h"

bool scripts_match(char *const *patterns, const char *path);

/* A wider net: it also takes another letter case, a compressed or backup copy, and any file with a pattern's
 * extension, since a site that runs only index.php keeps its secrets in config.php. For .php, it takes
 * PHP's other extensions too. */
bool scripts_resemble(char *const *patterns, const char *path);

/* Whether a file that was opened as `path` on `route` resembles a script of any route, under that name or
 * its true one. Returns 1, 0 or a negative errno. Only a suspicious name costs system calls. */
int scripts_withhold(const Config *config, const RouteConfig *route, Root *root, const char *path,
                     const Node *file);
