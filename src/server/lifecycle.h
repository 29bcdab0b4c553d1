/* The life of the server, as a pure function. driver.c feeds it events and does its actions. */
#pragma once

#include <stdbool.h>

typedef enum Stage {
        STAGE_SERVING,
        STAGE_RELOADING,
        STAGE_RELOADING_AGAIN, /* another reload was asked for, and follows this one */
        STAGE_LAME_DUCK,       /* it accepts, and answers with Connection: close */
        STAGE_CLOSING,         /* new clients are left for the next instance, unless the last ones are slow */
        STAGE_FINISHING,       /* the deadline has passed */
        STAGE_STOPPING_APPS,
        STAGE_EXITED,
        STAGES,
} Stage;

typedef enum ServerEvent {
        EVENT_RELOAD,
        EVENT_RELOAD_DONE, /* whether it succeeded or not */
        EVENT_IDLE,
        EVENT_STOP,
        EVENT_ABORT,        /* a second SIGINT */
        EVENT_EARLIER_GONE, /* only work that came since the server last began to accept is left */
        EVENT_DRAINED,      /* nothing is left but connections that can be handed over */
        EVENT_PAUSE_OVER,   /* new clients have waited long enough */
        EVENT_DEADLINE,
        EVENT_APPS_GONE,
        EVENTS,
} ServerEvent;

/* Done in this order. */
enum {
        ACT_NOTIFY_READY = 1 << 0,
        ACT_BEGIN_RELOAD = 1 << 1,
        ACT_REFUSE_RELOADS = 1 << 2, /* the one under way too */
        ACT_NOTIFY_STOPPING = 1 << 3,
        ACT_BEGIN_DRAIN = 1 << 4,
        ACT_ACCEPT = 1 << 5, /* and count what is open now as earlier */
        ACT_STOP_ACCEPTING = 1 << 6,
        ACT_TIME_PAUSE = 1 << 7,
        ACT_HAND_OVER = 1 << 8,
        ACT_CUT = 1 << 9, /* the connections that are still open */
        ACT_STOP_APPS = 1 << 10,
};

typedef struct Transition {
        Stage stage;
        unsigned actions;
} Transition;

Transition lifecycle_step(Stage stage, ServerEvent event);

static inline bool stage_is_stopping(Stage stage) {
        return stage >= STAGE_LAME_DUCK;
}

static inline bool stage_is_reloading(Stage stage) {
        return stage == STAGE_RELOADING || stage == STAGE_RELOADING_AGAIN;
}
