/* Root's own note of where a service's ReleaseLink= has led.
 *
 * The server names the release to roll back to, but its apps can write its records and answer in its place.
 * So root holds that name against this note. There is none for a user's service, or for another caller. */
#pragma once

#include "cli/common/pool.h"
#include "config/config.h"

/* Notes where the link leads now. `before` is where the caller saw it lead before its own switch, or NULL. A
 * failure is a warning: the next rollback then has less to go by. */
void switches_note(const char *name, bool user, const Config *config, const char *before);

/* Decides which folder a rollback takes. `linked` is where the link leads, and `claimed` what the service
 * names; either may be NULL, and so may the result. */
int switches_find_previous(Pool *pool, const char *name, bool user, const char *linked, const char *claimed,
                           const char **previous, Error *error);

void switches_forget(const char *name, bool user);
