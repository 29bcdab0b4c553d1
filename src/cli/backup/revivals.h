/* The restore of an archive's services, one after the other. */
#pragma once

#include "cli/backup/lineup.h"
#include "cli/systemd/bus.h"

/* Takes them as lineup_arrange() has left them, from an unpacked archive that has been verified, and prints
 * what it has done. Returns how many have failed, or an error if it has begun with none. */
int services_revive(const ArchivedService *services, size_t count, sd_bus *bus, int archive, bool force,
                    Error *error);
