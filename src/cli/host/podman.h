/* Runs Podman, which lull needs only for --image. The words come after "podman", and end in NULL. */
#pragma once

#include "cli/common/pool.h"

/* Its events would fill the service's log with what lull says there already. */
#define PODMAN_NO_EVENTS "--events-backend=none"

/* Fails, with the cure, unless a Podman that is recent enough is installed. */
int podman_check(Error *error);

/* Prints nothing. If it fails, the error is what Podman has said. */
int podman_do(const char *const *words, Error *error);

/* The same, and gives its standard output without the last line break. */
int podman_ask(Pool *pool, const char *const *words, const char **answer, Error *error);

/* Like that, but its progress and complaints go straight to standard error. */
int podman_show(Pool *pool, const char *const *words, const char **answer, Error *error);
