/* The life of the server. A cue that a stage does not list changes nothing. */
#include "server/lifecycle.h"

/* clang-format off */
#define GO(stage, actions) { true, { stage, actions } }
#define DRAIN(actions) GO(STAGE_LAME_DUCK, (actions) | ACT_NOTIFY_STOPPING | ACT_BEGIN_DRAIN | ACT_ACCEPT)
#define LEAVE(actions) GO(STAGE_STOPPING_APPS, (actions) | ACT_HAND_OVER | ACT_CUT | ACT_STOP_APPS)

static const struct {
        bool listed;
        Transition transition;
} transitions[STAGES][CUES] = {
        [STAGE_SERVING] = {
                [CUE_RELOAD]        = GO(STAGE_RELOADING, ACT_BEGIN_RELOAD),
                [CUE_IDLE]          = LEAVE(ACT_NOTIFY_STOPPING | ACT_STOP_ACCEPTING),
                [CUE_STOP]          = DRAIN(0),
        },
        [STAGE_RELOADING] = {
                [CUE_RELOAD]        = GO(STAGE_RELOADING_AGAIN, 0),
                [CUE_RELOAD_DONE]   = GO(STAGE_SERVING, ACT_NOTIFY_READY),
                [CUE_STOP]          = DRAIN(ACT_REFUSE_RELOADS),
        },
        [STAGE_RELOADING_AGAIN] = {
                [CUE_RELOAD_DONE]   = GO(STAGE_RELOADING, ACT_NOTIFY_READY | ACT_BEGIN_RELOAD),
                [CUE_STOP]          = DRAIN(ACT_REFUSE_RELOADS),
        },
        [STAGE_LAME_DUCK] = {
                [CUE_RELOAD]        = GO(STAGE_LAME_DUCK, ACT_REFUSE_RELOADS),
                [CUE_EARLIER_GONE]  = GO(STAGE_CLOSING, ACT_STOP_ACCEPTING | ACT_TIME_PATIENCE),
                [CUE_DRAINED]       = LEAVE(ACT_STOP_ACCEPTING),
                [CUE_DEADLINE]      = GO(STAGE_FINISHING, ACT_STOP_ACCEPTING),
                [CUE_ABORT]         = LEAVE(ACT_STOP_ACCEPTING),
        },
        [STAGE_CLOSING] = {
                [CUE_RELOAD]        = GO(STAGE_CLOSING, ACT_REFUSE_RELOADS),
                [CUE_PATIENCE_OVER] = GO(STAGE_LAME_DUCK, ACT_ACCEPT),
                [CUE_DRAINED]       = LEAVE(0),
                [CUE_DEADLINE]      = GO(STAGE_FINISHING, 0),
                [CUE_ABORT]         = LEAVE(0),
        },
        [STAGE_FINISHING] = {
                [CUE_RELOAD]        = GO(STAGE_FINISHING, ACT_REFUSE_RELOADS),
                [CUE_DRAINED]       = LEAVE(0),
                [CUE_ABORT]         = LEAVE(0),
        },
        [STAGE_STOPPING_APPS] = {
                [CUE_RELOAD]        = GO(STAGE_STOPPING_APPS, ACT_REFUSE_RELOADS),
                [CUE_APPS_GONE]     = GO(STAGE_EXITED, 0),
                [CUE_ABORT]         = GO(STAGE_EXITED, 0),
        },
};
/* clang-format on */

Transition lifecycle_step(Stage stage, Cue cue) {
        return transitions[stage][cue].listed ? transitions[stage][cue].transition : (Transition){ stage, 0 };
}
