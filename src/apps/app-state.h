/* The states of an app, as a pure function. app.c feeds it events and does its actions. */
#pragma once

typedef enum AppState {
        APP_NEW,      /* it is not in service yet */
        APP_ON_TRIAL, /* a reload is proving it, and it does not sleep */
        APP_ASLEEP,
        APP_AWAKE,      /* in use, or was within IdleTimeoutSec */
        APP_DROWSY,     /* the last moments of that span, in which its CPU time is measured */
        APP_HELD,       /* the span is over, but a job holds it */
        APP_COMPUTING,  /* the span is over, but it is busy */
        APP_SETTLING,   /* the span is over: passive requests finish, and new ones wait while it is measured
                           without them */
        APP_PAGING_OUT, /* it naps, and its memory is being reclaimed */
        APP_NAPPING,    /* it is paged out and alive, for NapSec */
        APP_DRAINING,   /* it is to pause, and serves on until its earlier work is done */
        APP_PAUSING,    /* new requests queue, while the last ones finish */
        APP_PAUSED,
        APP_RETIRING, /* it has been replaced, and finishes its work */
        APP_RETIRED,  /* it is freed with its last reference */
        APP_STATES,
} AppState;

typedef enum AppEvent {
        APP_TRY,
        APP_RESUME, /* serve: for the first time, after a trial, or after a pause */
        APP_PAUSE,
        APP_RETIRE,
        APP_WANTED,
        APP_QUIET, /* what this state waits for has passed: the idle timer, which lack of memory cuts short;
                      earlier work; a reclaim */
        APP_FOUND_IDLE,    /* it has no request, and nothing in the background */
        APP_FOUND_HELD,    /* it has no request, but a hold */
        APP_FOUND_BUSY,    /* it has no request or hold, but uses the CPU */
        APP_OUT_OF_TIME,   /* DrainTimeoutSec is over */
        APP_FOUND_PASSIVE, /* it has passive requests to finish, or may have used the CPU only for such */
        APP_FOUND_READY_TO_NAP, /* it is idle, has memory to give up, and the host can take it */
        APP_NAP_OVER,           /* NapSec is, or its processes have gone, or paging out has failed */
        APP_EVENTS,
} AppEvent;

/* Done in this order. Entering another state first cancels the timer, but not the deadline. */
enum {
        APP_BEGIN_TRIAL = 1 << 0,
        APP_END_TRIAL = 1 << 1,
        APP_MARK_EARLIER = 1 << 2,
        APP_CLEAR_DEADLINE = 1 << 3,
        APP_SET_DEADLINE = 1 << 4,
        APP_SET_LAST_DEADLINE = 1 << 5, /* a short one */
        APP_STOP = 1 << 6,
        APP_STOP_PATIENTLY = 1 << 7,
        APP_CUT = 1 << 8, /* its requests */
        APP_TIME_IDLE = 1 << 9,
        APP_TIME_HOLD = 1 << 10,
        APP_MEASURE = 1 << 11, /* its CPU time, from now until the timer runs out */
        APP_STOP_PAGING = 1 << 12,
        APP_PAGE_OUT = 1 << 13,
};

typedef struct AppStep {
        AppState state;
        unsigned actions;
} AppStep;

AppStep app_state_step(AppState state, AppEvent event);
