/* The units that see a restore through, whatever becomes of its command.
 *
 * NAME.restore.service waits for the command to end, and takes back what that has left unfinished. A gate is
 * ordered before some units and never finishes starting. While it runs, those cannot start, and their clients
 * wait in the socket. All come back after a power cut. */
#pragma once

#include "cli/service/layout.h"
#include "cli/systemd/bus.h"

/* A sharer is another service that can write to one of the folders. A pause would not do for it: a folder
 * that is mounted in its sandbox moves away with the old data. */
typedef enum Gate {
        GATE_JOBS, /* of all sharers */
        GATE_OWN,
        GATE_SHARERS,
        GATE_USED, /* the sharers that the service --uses, which its proof may need */
        N_GATES,
} Gate;

/* Writes the guard and the gates, and starts the guard. Both lists have names of services. */
int guard_post(const Layout *layout, sd_bus *bus, const Strings *sharers, const Strings *used, Error *error);

/* Opens the gates, and deletes all. */
void guard_dismiss(const Layout *layout, sd_bus *bus);

/* Adds the units behind a gate. There may be none, and then the gate is always open. */
int gate_list(const Layout *layout, sd_bus *bus, Gate gate, Strings *units, Error *error);

/* Returns once those units are down: a server has finished its requests, and a job its run. */
int gate_close(const Layout *layout, sd_bus *bus, Gate gate, Error *error);
int gate_open(const Layout *layout, sd_bus *bus, Gate gate, Error *error);
