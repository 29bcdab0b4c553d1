/* A rollout: takes one candidate through rollout-state.h, beside the live release, and switches all or
 * nothing.
 */
#pragma once

#include "proto/control.h"
#include "records/release.h"
#include "server/rollout-state.h"

/* Both are called from the loop. */
typedef struct RolloutHooks {
        /* CONTROL_STEP; or CONTROL_PROVED, which asks for the link to be switched. */
        void (*progress)(ControlVerdict verdict, const char *text);

        /* Once. CONTROL_OK, CONTROL_FAILED, CONTROL_FLAWED or CONTROL_STOPPING; the middle two have a
         * problem. */
        void (*done)(RolloutCause cause, ControlVerdict verdict, const char *problem);
} RolloutHooks;

void rollout_open(const RolloutHooks *new_hooks);

/* Takes the candidate over. Requests that it would answer differently wait for its verdict from now on. */
void rollout_begin_wake(Release *candidate);
void rollout_begin_reload(bool keep_apps);
void rollout_begin_at(RolloutCause cause, char *folder); /* a deploy or rollback; takes the folder over */

bool rollout_is_under_way(void);

/* To be called when an app may have come to rest, failed or answered. */
void rollout_review(void);

/* Whoever was to switch the link has done so, or never will. */
void rollout_check_link(void);

/* Ends the rollout, if there is one, unless it is past the point of no return. */
void rollout_stop(void);

/* Drops it wherever it is, without a report. */
void rollout_close(void);
