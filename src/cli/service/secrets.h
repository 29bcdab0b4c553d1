/* The copies that root makes of a service's --env-file. */
#pragma once

#include "base/error.h"

/* Renews the service's copies of its --env-file, if it has any. Whoever is about to have the config read
 * calls it. Only root can, so for others it does nothing. */
int service_refresh_secrets(const char *name, bool user, Error *error);
