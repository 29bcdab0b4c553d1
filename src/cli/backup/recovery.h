/* The way back from a restore. It goes by the journal alone, since another process may have to take it, and
 * may itself be cut short at any point. */
#pragma once

#include "cli/backup/swap.h"
#include "cli/service/rendering.h"
#include "cli/systemd/bus.h"

/* Brings a swap of any state to its end, and takes back one that is pending. `kept` is as for swap_tidy(). */
int recovery_finish(Swap *swap, sd_bus *bus, Strings *kept, Error *error);

/* Opens the swap, which waits for a restore that is under way, and finishes what that has left. */
int recovery_run(Swap *swap, const Layout *layout, sd_bus *bus, Error *error);
int service_recover(const Layout *layout, sd_bus *bus, Error *error);

/* A line for each folder, after a newline. */
const char *describe_kept(Pool *pool, const char *what, const Strings *kept);

/* The rest serves both ways. */

void unit_stop(sd_bus *bus, const char *path);

/* What lull has written for the service that is on disk. It is empty if that cannot be read. */
void rendering_load(const Layout *layout, Rendering *written);
