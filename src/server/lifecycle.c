/* The life of the server. An event that a stage does not list changes nothing. */
#include "server/lifecycle.h"

/* clang-format off */
#define GO(stage, actions) { true, { stage, actions } }
#define DRAIN(actions) GO(STAGE_LAME_DUCK, (actions) | ACT_NOTIFY_STOPPING | ACT_BEGIN_DRAIN | ACT_ACCEPT)
#define LEAVE(actions) GO(STAGE_STOPPING_APPS, (actions) | ACT_HAND_OVER | ACT_CUT | ACT_STOP_APPS)

static const struct {
        bool listed;
        Transition transition;
} transitions[STAGES][EVENTS] = {
        [STAGE_SERVING] = {
                [EVENT_RELOAD]        = GO(STAGE_RELOADING, ACT_BEGIN_RELOAD),
                [EVENT_IDLE]          = LEAVE(ACT_NOTIFY_STOPPING | ACT_STOP_ACCEPTING),
                [EVENT_STOP]          = DRAIN(0),
        },
        [STAGE_RELOADING] = {
                [EVENT_RELOAD]        = GO(STAGE_RELOADING_AGAIN, 0),
                [EVENT_RELOAD_DONE]   = GO(STAGE_SERVING, ACT_NOTIFY_READY),
                [EVENT_STOP]          = DRAIN(ACT_REFUSE_RELOADS),
        },
        [STAGE_RELOADING_AGAIN] = {
                [EVENT_RELOAD_DONE]   = GO(STAGE_RELOADING, ACT_NOTIFY_READY | ACT_BEGIN_RELOAD),
                [EVENT_STOP]          = DRAIN(ACT_REFUSE_RELOADS),
        },
        [STAGE_LAME_DUCK] = {
                [EVENT_RELOAD]        = GO(STAGE_LAME_DUCK, ACT_REFUSE_RELOADS),
                [EVENT_EARLIER_GONE]  = GO(STAGE_CLOSING, ACT_STOP_ACCEPTING | ACT_TIME_PAUSE),
                [EVENT_DRAINED]       = LEAVE(ACT_STOP_ACCEPTING),
                [EVENT_DEADLINE]      = GO(STAGE_FINISHING, ACT_STOP_ACCEPTING),
                [EVENT_ABORT]         = LEAVE(ACT_STOP_ACCEPTING),
        },
        [STAGE_CLOSING] = {
                [EVENT_RELOAD]        = GO(STAGE_CLOSING, ACT_REFUSE_RELOADS),
                [EVENT_PAUSE_OVER] = GO(STAGE_LAME_DUCK, ACT_ACCEPT),
                [EVENT_DRAINED]       = LEAVE(0),
                [EVENT_DEADLINE]      = GO(STAGE_FINISHING, 0),
                [EVENT_ABORT]         = LEAVE(0),
        },
        [STAGE_FINISHING] = {
                [EVENT_RELOAD]        = GO(STAGE_FINISHING, ACT_REFUSE_RELOADS),
                [EVENT_DRAINED]       = LEAVE(0),
                [EVENT_ABORT]         = LEAVE(0),
        },
        [STAGE_STOPPING_APPS] = {
                [EVENT_RELOAD]        = GO(STAGE_STOPPING_APPS, ACT_REFUSE_RELOADS),
                [EVENT_APPS_GONE]     = GO(STAGE_EXITED, 0),
                [EVENT_ABORT]         = GO(STAGE_EXITED, 0),
        },
};
/* clang-format on */

Transition lifecycle_step(Stage stage, ServerEvent event) {
        return transitions[stage][event].listed ? transitions[stage][event].transition
                                                : (Transition){ stage, 0 };
}
