/* Gives a service's data to its new account, where systemd does not do so itself. */
#pragma once

#include "cli/host/paths.h"
#include "cli/service/plan.h"
#include "cli/systemd/bus.h"

/* Starts zeroed. */
typedef struct Handover {
        uid_t dynamic_uid;   /* that the service had, or 0 */
        const char *drop_in; /* that is to go again, or NULL */
        const char *text;    /* of that drop-in */
        bool lends_releases; /* the new account owns the folders of piped releases, for now */
} Handover;

/* Call it once the account exists, while systemd still has the old unit. The bus may be NULL. */
void handover_begin(Handover *handover, const Plan *plan, sd_bus *bus);

/* In place of handover_end(), if the old server runs on: leaves the work to the next start. Returns whether
 * there is any, in which case systemd must read its units again. */
bool handover_postpone(Handover *handover, const Plan *plan);

/* Call it after the restart, or when the change is undone. Returns whether systemd must read its units again.
 */
bool handover_end(Handover *handover, const Plan *plan, bool undone);
