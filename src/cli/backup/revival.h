/* The restore of one service: it ends either proved, or with all as it was before. */
#pragma once

#include "cli/backup/facts.h"
#include "cli/service/layout.h"
#include "cli/systemd/bus.h"

/* `folder` is the service's in the unpacked archive, which has been verified. It prints what it has done. */
int service_revive(const Layout *layout, sd_bus *bus, const Facts *section, int folder, bool force,
                   Error *error);

int service_refuse_existing(const Layout *layout, Error *error);
