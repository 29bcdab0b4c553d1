/* The table of an app's states. An event that a state does not list changes nothing. */
#include "apps/app-state.h"

#include <stdbool.h>

/* clang-format off */
#define GO(state, actions) { true, { APP_##state, actions } }
#define RETIRE GO(RETIRING, APP_SET_DEADLINE)
#define RESUME GO(AWAKE, APP_CLEAR_DEADLINE | APP_TIME_IDLE)

/* What is the same while it is awake and in service. */
#define IN_SERVICE \
        [APP_WANTED]     = GO(AWAKE, 0), \
        [APP_PAUSE]      = GO(DRAINING, APP_MARK_EARLIER | APP_SET_DEADLINE), \
        [APP_RETIRE]     = RETIRE, \
        [APP_FOUND_HELD] = GO(HELD, APP_TIME_HOLD)

/* The ways out of a nap. The app itself knows of none, so it has nothing to do to come back. */
#define LEAVE_NAP(actions) \
        [APP_WANTED]     = GO(AWAKE, actions), \
        [APP_PAUSE]      = GO(DRAINING, (actions) | APP_MARK_EARLIER | APP_SET_DEADLINE), \
        [APP_RETIRE]     = GO(RETIRING, (actions) | APP_SET_DEADLINE), \
        [APP_NAP_OVER]   = GO(ASLEEP, (actions) | APP_STOP_PATIENTLY)

static const struct {
        bool listed;
        AppStep step;
} transitions[APP_STATES][APP_EVENTS] = {
        [APP_NEW] = {
                [APP_TRY]         = GO(ON_TRIAL, APP_BEGIN_TRIAL),
                [APP_RESUME]      = GO(ASLEEP, 0),
                [APP_RETIRE]      = RETIRE,
        },
        [APP_ON_TRIAL] = {
                [APP_RESUME]      = GO(AWAKE, APP_END_TRIAL | APP_TIME_IDLE),
                [APP_RETIRE]      = RETIRE,
        },
        [APP_ASLEEP] = {
                [APP_WANTED]      = GO(AWAKE, 0),
                [APP_PAUSE]       = GO(PAUSED, APP_STOP),
                [APP_RETIRE]      = RETIRE,
        },
        [APP_AWAKE] = { IN_SERVICE,
                [APP_QUIET]       = GO(DROWSY, APP_MEASURE),
        },
        [APP_DROWSY] = { IN_SERVICE,
                [APP_FOUND_IDLE]  = GO(ASLEEP, APP_STOP_PATIENTLY),
                [APP_FOUND_BUSY]  = GO(COMPUTING, APP_MEASURE),
                [APP_FOUND_PASSIVE] = GO(SETTLING, APP_MEASURE),
                [APP_FOUND_READY_TO_NAP] = GO(PAGING_OUT, APP_PAGE_OUT),
        },
        [APP_HELD] = { IN_SERVICE,
                [APP_FOUND_IDLE]  = GO(AWAKE, APP_TIME_IDLE),
        },
        [APP_COMPUTING] = { IN_SERVICE,
                [APP_FOUND_IDLE]  = GO(AWAKE, APP_TIME_IDLE),
                [APP_FOUND_BUSY]  = GO(COMPUTING, APP_MEASURE),
        },
        [APP_SETTLING] = { IN_SERVICE,
                [APP_FOUND_IDLE]  = GO(ASLEEP, APP_STOP_PATIENTLY),
                [APP_FOUND_BUSY]  = GO(COMPUTING, APP_MEASURE),
                [APP_FOUND_PASSIVE] = GO(SETTLING, APP_MEASURE),
                [APP_FOUND_READY_TO_NAP] = GO(PAGING_OUT, APP_PAGE_OUT),
        },
        [APP_PAGING_OUT] = { LEAVE_NAP(APP_STOP_PAGING),
                [APP_QUIET]       = GO(NAPPING, APP_STOP_PAGING | APP_MEASURE),
        },
        [APP_NAPPING] = { LEAVE_NAP(0),
                [APP_FOUND_IDLE]  = GO(NAPPING, APP_MEASURE),
                [APP_FOUND_HELD]  = GO(NAPPING, APP_MEASURE),
                [APP_FOUND_BUSY]  = GO(NAPPING, APP_MEASURE),
                [APP_FOUND_READY_TO_NAP] = GO(PAGING_OUT, APP_PAGE_OUT),
        },
        [APP_DRAINING] = {
                [APP_RESUME]      = RESUME,
                [APP_RETIRE]      = RETIRE,
                [APP_FOUND_HELD]  = GO(DRAINING, APP_TIME_HOLD),
                [APP_QUIET]       = GO(PAUSING, APP_SET_DEADLINE),
                [APP_OUT_OF_TIME] = GO(PAUSING, APP_SET_LAST_DEADLINE),
        },
        [APP_PAUSING] = {
                [APP_RESUME]      = RESUME,
                [APP_RETIRE]      = RETIRE,
                [APP_FOUND_HELD]  = GO(PAUSING, APP_TIME_HOLD),
                [APP_FOUND_IDLE]  = GO(PAUSED, APP_CLEAR_DEADLINE | APP_STOP),
                [APP_OUT_OF_TIME] = GO(PAUSED, APP_CLEAR_DEADLINE | APP_STOP | APP_CUT),
        },
        [APP_PAUSED] = {
                [APP_RESUME]      = GO(ASLEEP, 0),
                [APP_RETIRE]      = RETIRE,
        },
        [APP_RETIRING] = {
                [APP_FOUND_HELD]  = GO(RETIRING, APP_TIME_HOLD),
                [APP_FOUND_IDLE]  = GO(RETIRED, APP_CLEAR_DEADLINE | APP_STOP),
                [APP_OUT_OF_TIME] = GO(RETIRED, APP_CLEAR_DEADLINE | APP_STOP | APP_CUT),
        },
        [APP_RETIRED] = {
                [APP_WANTED]      = RETIRE, /* by a request whose body was still being collected */
        },
};
/* clang-format on */

AppStep app_state_step(AppState state, AppEvent event) {
        return transitions[state][event].listed ? transitions[state][event].step : (AppStep){ state, 0 };
}
