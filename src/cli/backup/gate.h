/* The two units that see a restore through, whatever becomes of its command.
 *
 * NAME.restore.service waits for the command to end, and takes back what that has left unfinished.
 * NAME.gate.service is ordered before the service and never finishes starting. While it runs, the service
 * cannot start, and its clients wait in the socket. Both come back after a power cut. */
#pragma once

#include "cli/service/layout.h"
#include "cli/systemd/bus.h"

/* Writes both, and starts the first. */
int guard_post(const Layout *layout, sd_bus *bus, Error *error);

/* Opens the gate, and deletes both. */
void guard_dismiss(const Layout *layout, sd_bus *bus);

/* For a service that some gate is ordered before. Returns once the server has finished its requests and has
 * gone. */
int gate_send_behind(const Layout *layout, sd_bus *bus, Error *error);

/* The first does the same, with the service's own gate. */
int gate_close(const Layout *layout, sd_bus *bus, Error *error);
int gate_open(const Layout *layout, sd_bus *bus, Error *error);
