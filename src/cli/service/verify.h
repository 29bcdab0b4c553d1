/* Checks what a command asks for against the host. */
#pragma once

#include "cli/host/paths.h"
#include "cli/service/plan.h"
#include "cli/systemd/bus.h"

/* Checks the files that typed flags name, and gives a command its folder and the full path of its program.
 * `present` are the flags that the service has so far, or NULL. */
int flags_verify(Flags *typed, const Layout *layout, const Flags *present, Error *error);

/* Checks the accounts, addresses and units of a decided plan. The bus is NULL if systemd cannot be asked. */
int plan_verify(Plan *plan, sd_bus *bus, Error *error);
