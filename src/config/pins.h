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

/* Adds the links to folders that are on the way to the config's folders, programs and environment files, and
 * have no pin yet. Those of the apps' folders come first. */
int pins_find(Pins *pins, const Config *config, Error *error);

/* Rewrites a string for free() in which a path starts with a pinned link. */
int pins_apply_to_text(const Pins *pins, char **text, Error *error);

/* The same for every path, argument and variable. No string of the config may be borrowed meanwhile. */
int pins_apply(const Pins *pins, Config *config, Error *error);

/* Gives the app these variables in place of its own and of its files. It takes the list over on success. */
int app_config_set_environment(AppConfig *app, Strings *variables);
