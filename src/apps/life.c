/* The life of one instance of an app. An event that a state does not list changes nothing. */
#include "apps/life.h"

#include <stdbool.h>

/* clang-format off */
#define GO(state, actions) { true, { state, actions } }
#define START GO(LIFE_STARTING, LIFE_TIME_START | LIFE_SPAWN)
#define STOP  GO(LIFE_STOPPING, LIFE_CLOSE_LISTENER | LIFE_TERMINATE)
#define FAIL  GO(LIFE_FAILING, LIFE_RECORD_FAILURE | LIFE_CLOSE_LISTENER | LIFE_TERMINATE)
/* clang-format on */

static const struct {
        bool listed;
        LifeStep step;
} transitions[LIFE_STATES][LIFE_EVENTS] = {
        [LIFE_ASLEEP] = {
                [LIFE_NEEDED] = START,
                [LIFE_UNNEEDED] = GO(LIFE_ASLEEP, LIFE_CLOSE_LISTENER),
        },
        [LIFE_STARTING] = {
                [LIFE_ANSWERED] = GO(LIFE_RUNNING, 0),
                [LIFE_EXITED] = FAIL,
                [LIFE_CRASHED] = FAIL,
                [LIFE_TIME_UP] = FAIL,
                [LIFE_UNNEEDED] = STOP,
        },
        [LIFE_RUNNING] = {
                [LIFE_EXITED] = GO(LIFE_RECYCLING, LIFE_TERMINATE),
                [LIFE_CRASHED] = FAIL,
                [LIFE_UNNEEDED] = STOP,
        },
        [LIFE_RECYCLING] = {
                [LIFE_GONE] = GO(LIFE_ASLEEP, 0),
                [LIFE_UNNEEDED] = GO(LIFE_STOPPING, LIFE_CLOSE_LISTENER),
        },
        [LIFE_STOPPING] = {
                [LIFE_GONE] = GO(LIFE_ASLEEP, 0),
        },
        [LIFE_FAILING] = {
                [LIFE_GONE] = GO(LIFE_BACKING_OFF, LIFE_TIME_BACKOFF),
        },
        [LIFE_BACKING_OFF] = {
                [LIFE_TIME_UP] = GO(LIFE_FAILED, LIFE_OFFER_RETRY),
        },
        [LIFE_FAILED] = {
                [LIFE_NEEDED] = START,
        },
};

LifeStep life_step(LifeState state, LifeEvent event) {
        return transitions[state][event].listed ? transitions[state][event].step : (LifeStep){ state, 0 };
}
