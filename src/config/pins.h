/* Pins the links in a config's paths to the folders that they lead to now, so that switching one has no
 * effect. */
#pragma once

#include "config/environment.h"

#define PINS_MAX 256

/* Zeroed, it is empty. */
typedef struct Pins {
        Strings links, folders; /* in pairs; each folder is a path without links */
} Pins;

int pins_add(Pins *pins, const char *link, const char *folder, Error *error);
void pins_release(Pins *pins);

const char *pins_get(const Pins *pins, const char *link); /* its folder, or NULL */
bool pins_equal(const Pins *a, const Pins *b);

/* Adds the links to folders that are on the way to the config's folders, programs and environment files, and
 * have no pin yet. Those of the apps' folders come first. A link that is in `known`, which may be NULL,
 * gets its folder from there. */
int pins_find(Pins *pins, const Config *config, const Pins *known, Error *error);

/* Adds the other names by which the config's paths and variables reach ReleaseLink=, such as a link to it.
 * Each gets its place in the config's release folder. */
int pins_find_aliases(Pins *pins, const Config *config, Error *error);

/* Whether a path in the text leads through that link, by whatever name; and whether one starts with a folder.
 */
bool text_reaches_release_link(const char *text, const Config *config);
bool text_names_folder(const char *text, const char *folder);

/* Fails if a command reaches ReleaseLink= from its working directory. Such a word may be no path at all, so
 * it cannot be pinned. */
int config_check_relative_paths(const Config *config, Error *error);

/* Rewrites a string for free() in which a path starts with a pinned link. */
int pins_apply_to_text(const Pins *pins, char **text, Error *error);

/* The same for every path, argument and variable. No string of the config may be borrowed meanwhile. */
int pins_apply(const Pins *pins, Config *config, Error *error);

/* The same for what the apps and jobs start from. Of the routes, that is only those with the
 * scripts of an app that has ExecDeploy=, as these must not run before it. */
int pins_apply_to_code(const Pins *pins, Config *config, Error *error);

/* Whether its Root= is where its app's scripts lie. */
bool route_holds_code(const RouteConfig *route);

/* Whether a path of the app, or of its scripts, starts with this folder. */
bool app_config_uses_folder(const Config *config, const AppConfig *app, const char *folder);

/* Gives the app these variables in place of its own and of its files. It takes the list over on success. */
int app_config_set_environment(AppConfig *app, Strings *variables);
