/* The table of a rollout. Every candidate takes the same phases, less those that its cause has no need of. */
#include "server/rollout-state.h"

enum {
        MIGRATES = 1 << 0,
        MOVES_LINK = 1 << 1, /* so its failure has changed nothing on disk */
        HAS_COMMAND = 1 << 2,
};

static const unsigned causes[ROLLOUT_CAUSES] = {
        [CAUSE_WAKE] = 0,
        [CAUSE_RELOAD] = HAS_COMMAND | MIGRATES,
        [CAUSE_DEPLOY] = HAS_COMMAND | MIGRATES | MOVES_LINK,
        [CAUSE_ROLLBACK] = HAS_COMMAND | MOVES_LINK,
};

/* A stop leaves what is staged, since the command may have switched the link already. */
#define FAIL (ROLLOUT_DISCARD | ROLLOUT_UNSTAGE | ROLLOUT_REFUSE | ROLLOUT_REPORT_FAILURE)
#define GIVE_UP (ROLLOUT_DISCARD | ROLLOUT_REPORT_STOP)
#define GO_ON 0

/* clang-format off */
static const struct {
        unsigned needs;
        unsigned passed, failed, stop;
} phases[ROLLOUT_PHASES] = {
        [ROLLOUT_CAPTURING]       = { 0,           0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_MIGRATING]       = { MIGRATES,    0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_PROVING]         = { 0,           0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_STOPPING_OLD]    = { 0,           0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_MIGRATING_ALONE] = { MIGRATES,    0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_PROVING_ALONE]   = { 0,           0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_INSPECTING]      = { 0,           0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_STAGING]         = { 0,           0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_AWAITING_LINK]   = { MOVES_LINK,  0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_COMMITTING]      = { 0,           0,              FAIL,                                 GIVE_UP },
        [ROLLOUT_SYNCING]         = { 0,           ROLLOUT_SWITCH, ROLLOUT_SWITCH | ROLLOUT_REPORT_FLAW, GO_ON },
        [ROLLOUT_WATCHING]        = { HAS_COMMAND, 0,              ROLLOUT_REPORT_FLAW,                  GO_ON },
};
/* clang-format on */

static RolloutStep step_forward(RolloutState state) {
        unsigned actions = phases[state.phase].passed;
        for (RolloutPhase next = state.phase + 1; next < ROLLOUT_PHASES; next++)
                if ((phases[next].needs & ~causes[state.cause]) == 0)
                        return (RolloutStep){ { next, state.cause }, actions };
        return (RolloutStep){ { ROLLOUT_NONE, state.cause }, actions | ROLLOUT_REPORT_SUCCESS };
}

RolloutStep rollout_state_step(RolloutState state, RolloutEvent event) {
        if (state.phase == ROLLOUT_NONE)
                return (RolloutStep){ state, 0 };
        if (event == ROLLOUT_PASSED)
                return step_forward(state);

        unsigned actions = event == ROLLOUT_FAILED ? phases[state.phase].failed : phases[state.phase].stop;
        if (actions == GO_ON)
                return (RolloutStep){ state, 0 };
        if (causes[state.cause] & MOVES_LINK)
                actions &= ~(unsigned) ROLLOUT_REFUSE;
        return (RolloutStep){ { ROLLOUT_NONE, state.cause }, actions };
}
