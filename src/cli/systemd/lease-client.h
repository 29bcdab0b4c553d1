/* A command's lease on the --with units of a service. */
#pragma once

#include "base/error.h"

#define LEASE_SOCKET_SUFFIX "lease.socket"

/* Waits until the units run. They do for as long as `*lease` is open, which is -1 if the service has none. If
 * one is down, the error is -EHOSTDOWN, and `*lease` is set all the same: the holder goes on trying. */
int lease_take_companions(const char *name, bool user, int *lease, Error *error);
