/* Gets an order to a service's server: it wakes one that sleeps, and follows one that leaves to its
 * successor. */
#pragma once

#include "cli/service/client.h"
#include "cli/service/target.h"

/* `target` has a path or a name. Returns what client_converse() does. */
int ask_service(const Target *target, Conversation *conversation, Buffer *answer, Error *error);

/* Prints the result of that, and returns the exit status. */
int report_answer(int outcome, const Buffer *answer, const Error *error);

/* Whether a reload, deploy or rollback has switched, though perhaps not without a flaw. */
static inline bool outcome_is_live(int outcome) {
        return outcome == CONTROL_OK || outcome == CONTROL_FLAWED;
}
