/* One loaded config with the apps that belong to it.
 *
 * Requests hold references to the Config and to their App, so both outlive the Generation as long
 * as needed. */
#pragma once

#include "apps/app.h"

typedef struct Generation {
        uint64_t number;
        Config *config;
        App *apps[]; /* references, in the order of config->apps */
} Generation;

/* With `keep_apps`, an app of `previous` whose section is unchanged is shared instead of made anew. */
int generation_new(Config *config, const Generation *previous, bool keep_apps, Generation **result);
Generation *generation_free(Generation *generation); /* accepts NULL, returns NULL */

App *generation_find_app(const Generation *generation, const char *name);

/* Puts into service those of its apps that are new, proved or paused. */
void generation_resume(const Generation *generation);

/* Retires the apps that `staying` does not share, and frees the generation. */
void generation_retire(Generation *generation, const Generation *staying, Usec patience);
