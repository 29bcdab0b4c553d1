/* A reload: builds the next generation beside the present one, proves its apps, and switches all
 * or nothing. */
#pragma once

#include "config/config.h"

/* Loads the server's config file, and checks it against the listeners. */
int reload_read_config(Config **result, Error *error);

/* `done` is called from the loop, with NULL or the reason why the present generation stays. */
void reload_begin(bool keep_apps, void (*done)(const char *problem));

/* To be called when an app may have come to rest. */
void reload_review(void);

/* Drops the reload that is under way, if any, without calling `done`. */
void reload_abandon(void);
