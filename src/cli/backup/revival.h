/* The restore of services: each ends either proved, or with all as it was before. */
#pragma once

#include "cli/backup/lineup.h"
#include "cli/systemd/bus.h"

/* Takes them in their order, from an unpacked archive that has been verified, and prints what it has done.
 * Returns how many have failed, or an error if it has begun with none. */
int services_revive(ArchivedService *services, size_t count, sd_bus *bus, int archive, bool force,
                    Error *error);

int service_refuse_existing(const Layout *layout, Error *error);
