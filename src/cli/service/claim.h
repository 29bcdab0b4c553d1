/* Makes sure that a new service takes nothing from anyone. */
#pragma once

#include "cli/host/paths.h"
#include "cli/service/render.h"
#include "cli/systemd/bus.h"

/* Fails if the name is another program's, or too like another service's. The bus is NULL if systemd cannot be
 * asked. */
int claim_name(const Layout *layout, sd_bus *bus, Error *error);

/* Fails if one of the files exists. */
int claim_files(const Layout *layout, const Rendering *rendering, Error *error);
