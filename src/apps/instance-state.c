/* The table of an instance's states. An event that a state does not list changes nothing. */
#include "apps/instance-state.h"

#include <stdbool.h>

/* clang-format off */
#define GO(state, actions) { true, { INSTANCE_##state, actions } }
#define TIMED(state, actions) GO(state, INSTANCE_START_TIMER | (actions))
#define STOP TIMED(STOPPING, INSTANCE_CLOSE_LISTENER | INSTANCE_TERMINATE)
#define FAIL TIMED(FAILING, INSTANCE_CLOSE_LISTENER | INSTANCE_TERMINATE | INSTANCE_REPORT_FAILURE)

/* The ways out of every state with a live process. */
#define ENDINGS \
        [INSTANCE_UNNEEDED] = STOP, \
        [INSTANCE_BROKE]    = FAIL, \
        [INSTANCE_CRASHED]  = TIMED(RECYCLING, INSTANCE_TERMINATE)
#define ENDINGS_AFTER_AN_ANSWER ENDINGS, \
        [INSTANCE_LEFT]     = GO(ASLEEP, INSTANCE_LET_GO)

static const struct {
        bool listed;
        InstanceStep step;
} transitions[INSTANCE_STATES][INSTANCE_EVENTS] = {
        [INSTANCE_ASLEEP] = {
                [INSTANCE_NEEDED]     = TIMED(PREPARING, INSTANCE_BEGIN_START | INSTANCE_PREPARE),
                [INSTANCE_UNNEEDED]   = GO(ASLEEP, INSTANCE_CLOSE_LISTENER),
        },
        [INSTANCE_PREPARING] = {
                [INSTANCE_PREPARED]   = TIMED(BINDING, INSTANCE_BEGIN_START | INSTANCE_SPAWN),
                [INSTANCE_UNNEEDED]   = STOP,
                [INSTANCE_BROKE]      = FAIL,
                [INSTANCE_TIME_UP]    = FAIL,
        },
        [INSTANCE_BINDING] = { ENDINGS,
                [INSTANCE_LISTENS]    = TIMED(STARTING, 0),
                [INSTANCE_MUST_PROVE] = TIMED(WARMING, 0),
                [INSTANCE_ANSWERED]   = TIMED(REBINDING, INSTANCE_BEGIN_START),
                [INSTANCE_TIME_UP]    = FAIL,
        },
        [INSTANCE_STARTING] = { ENDINGS,
                [INSTANCE_REFUSED]    = TIMED(BINDING, 0),
                [INSTANCE_ANSWERED]   = GO(RUNNING, 0),
                [INSTANCE_SILENT]     = TIMED(SUSPECT, 0),
                [INSTANCE_TIME_UP]    = FAIL,
        },
        [INSTANCE_WARMING] = { ENDINGS,
                [INSTANCE_REFUSED]    = TIMED(BINDING, 0),
                [INSTANCE_PROVED]     = GO(RUNNING, 0),
                [INSTANCE_TIME_UP]    = FAIL,
        },
        [INSTANCE_RUNNING] = { ENDINGS_AFTER_AN_ANSWER,
                [INSTANCE_MUST_PROVE] = TIMED(WARMING, INSTANCE_BEGIN_START),
                [INSTANCE_REFUSED]    = TIMED(REBINDING, INSTANCE_BEGIN_START),
                [INSTANCE_SILENT]     = TIMED(SUSPECT, 0),
        },
        [INSTANCE_REBINDING] = { ENDINGS_AFTER_AN_ANSWER,
                [INSTANCE_LISTENS]    = GO(RUNNING, 0),
                [INSTANCE_TIME_UP]    = FAIL,
        },
        [INSTANCE_SUSPECT] = { ENDINGS_AFTER_AN_ANSWER,
                [INSTANCE_REFUSED]    = TIMED(REBINDING, INSTANCE_BEGIN_START),
                [INSTANCE_ANSWERED]   = GO(RUNNING, 0),
                [INSTANCE_TIME_UP]    = TIMED(HUNG, 0),
        },
        [INSTANCE_HUNG] = { ENDINGS_AFTER_AN_ANSWER,
                [INSTANCE_REFUSED]    = TIMED(REBINDING, INSTANCE_BEGIN_START),
                [INSTANCE_ANSWERED]   = GO(RUNNING, 0),
                [INSTANCE_TIME_UP]    = FAIL,
        },
        [INSTANCE_RECYCLING] = {
                [INSTANCE_UNNEEDED]   = TIMED(STOPPING, INSTANCE_CLOSE_LISTENER),
                [INSTANCE_GONE]       = GO(ASLEEP, INSTANCE_LET_GO),
                [INSTANCE_TIME_UP]    = GO(ASLEEP, INSTANCE_LET_GO),
        },
        [INSTANCE_STOPPING] = {
                [INSTANCE_GONE]       = GO(ASLEEP, INSTANCE_LET_GO),
                [INSTANCE_TIME_UP]    = GO(ASLEEP, INSTANCE_LET_GO),
        },
        [INSTANCE_FAILING] = {
                [INSTANCE_GONE]       = TIMED(BACKING_OFF, INSTANCE_LET_GO),
                [INSTANCE_TIME_UP]    = TIMED(BACKING_OFF, INSTANCE_LET_GO),
        },
        [INSTANCE_BACKING_OFF] = {
                [INSTANCE_TIME_UP]    = GO(ASLEEP, 0),
        },
};
/* clang-format on */

InstanceStep instance_state_step(InstanceState state, InstanceEvent event) {
        return transitions[state][event].listed ? transitions[state][event].step : (InstanceStep){ state, 0 };
}
