/* The way of a candidate to becoming the live release, as a pure function. rollout.c does the work of each
 * phase, and the actions. */
#pragma once

#include <stdbool.h>

typedef enum RolloutCause {
        CAUSE_WAKE,
        CAUSE_RELOAD,
        CAUSE_DEPLOY,
        CAUSE_ROLLBACK,
        ROLLOUT_CAUSES,
} RolloutCause;

/* In their order. Apps that overlap come first, so that their failure costs those with Replace=stop-first
 * nothing. */
typedef enum RolloutPhase {
        ROLLOUT_NONE,
        ROLLOUT_CAPTURING,       /* and checking all that needs no process */
        ROLLOUT_MIGRATING,       /* ExecDeploy= of the apps that start beside their old copies */
        ROLLOUT_PROVING,         /* those apps answer a probe */
        ROLLOUT_STOPPING_OLD,    /* the old copies of the others */
        ROLLOUT_MIGRATING_ALONE, /* the same two steps for the others */
        ROLLOUT_PROVING_ALONE,
        ROLLOUT_INSPECTING,    /* its folders, which a migration may have filled */
        ROLLOUT_STAGING,       /* it is written to disk, beside the live record */
        ROLLOUT_AWAITING_LINK, /* the command switches ReleaseLink= */
        ROLLOUT_COMMITTING,    /* its record takes the place of the live one */
        ROLLOUT_SYNCING,       /* there is no way back; the old release answers until that is on disk */
        ROLLOUT_WATCHING,      /* it is live, and its workers have just started */
        ROLLOUT_PHASES,
} RolloutPhase;

typedef struct RolloutState {
        RolloutPhase phase;
        RolloutCause cause; /* means nothing in ROLLOUT_NONE */
} RolloutState;

typedef enum RolloutEvent {
        ROLLOUT_PASSED, /* the work of the phase */
        ROLLOUT_FAILED,
        ROLLOUT_STOP, /* the server is stopping */
        ROLLOUT_EVENTS,
} RolloutEvent;

/* Done in this order. */
enum {
        ROLLOUT_SWITCH = 1 << 0,  /* requests go to the candidate, which is now the live release */
        ROLLOUT_DISCARD = 1 << 1, /* its apps stop, and the old ones go on */
        ROLLOUT_UNSTAGE = 1 << 2,
        ROLLOUT_REFUSE = 1 << 3, /* the disk is to blame: no wake tries it again */
        ROLLOUT_REPORT_SUCCESS = 1 << 4,
        ROLLOUT_REPORT_FAILURE = 1 << 5,
        ROLLOUT_REPORT_FLAW = 1 << 6, /* it is live, but something is wrong */
        ROLLOUT_REPORT_STOP = 1 << 7,
};

typedef struct RolloutStep {
        RolloutState state;
        unsigned actions;
} RolloutStep;

static inline RolloutState rollout_state_begin(RolloutCause cause) {
        return (RolloutState){ ROLLOUT_CAPTURING, cause };
}

RolloutStep rollout_state_step(RolloutState state, RolloutEvent event);
