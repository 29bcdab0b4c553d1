/* The config of one release, with the apps that belong to it.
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

/* `keeps` says which apps of the previous generation are shared instead of made anew. Both may be NULL. */
int generation_new(Config *config, const Generation *previous, bool (*keeps)(const AppConfig *app),
                   Generation **result);
Generation *generation_free(Generation *generation); /* accepts NULL, returns NULL */

App *generation_find_app(const Generation *generation, const char *name);

/* Puts into service those of its apps that are new, proved or paused. */
void generation_resume(const Generation *generation);

/* Both retire the apps that `staying` does not share, and free the generation. One that has served passes its
 * queues on. */
void generation_retire(Generation *generation, const Generation *staying, Usec timeout);
void generation_discard(Generation *generation, const Generation *staying);
