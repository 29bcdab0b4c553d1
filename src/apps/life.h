/* The life of one instance of an app, as a pure function. instance.c feeds it events and does its actions. */
#pragma once

typedef enum LifeState {
        LIFE_ASLEEP,
        LIFE_STARTING, /* it has a process, which has not answered yet */
        LIFE_RUNNING,
        LIFE_RECYCLING, /* its leader left; the listener and its queue stay for the next one */
        LIFE_STOPPING,
        LIFE_FAILING,     /* it failed, and its process group is not gone yet */
        LIFE_BACKING_OFF, /* it must not start yet */
        LIFE_FAILED,      /* like asleep, but its last start failed */
        LIFE_STATES,
} LifeState;

typedef enum LifeEvent {
        LIFE_NEEDED,
        LIFE_ANSWERED,
        LIFE_EXITED,  /* the leader did: cleanly, or in a first crash */
        LIFE_CRASHED, /* it did so again within a short time, or could not be started at all */
        LIFE_GONE,    /* no process of the group is left */
        LIFE_TIME_UP, /* the timer of the present state ran out */
        LIFE_UNNEEDED,
        LIFE_EVENTS,
} LifeEvent;

/* Done in this order. Entering another state first cancels the timer. */
enum {
        LIFE_RECORD_FAILURE = 1 << 0, /* and turn away the requests that were sent to it */
        LIFE_CLOSE_LISTENER = 1 << 1,
        LIFE_TERMINATE = 1 << 2,
        LIFE_TIME_START = 1 << 3,
        LIFE_TIME_BACKOFF = 1 << 4,
        LIFE_SPAWN = 1 << 5,
        LIFE_OFFER_RETRY = 1 << 6,
};

typedef struct LifeStep {
        LifeState state;
        unsigned actions;
} LifeStep;

LifeStep life_step(LifeState state, LifeEvent event);
