/* What a transient unit takes over from a service, so that its command runs as the app does. */
#pragma once

#include "cli/host/paths.h"
#include "cli/systemd/bus.h"

/* Of the unit that holds a service back during its restore. ExecRestore= runs meanwhile. */
#define GATE_SUFFIX "gate.service"

/* Appends the account, sandbox, limits, environment and dependencies that NAME.service has now to `call`, a
 * StartTransientUnit message whose array of properties is open. With `is_builder` it leaves out what keeps
 * the service from the network, and from running a compiler. */
int inherit_from_service(sd_bus *bus, const char *name, bool is_builder, sd_bus_message *call, Error *error);
