/* The states of one instance of an app, as a pure function. instance.c feeds it events and does its actions.
 */
#pragma once

typedef enum InstanceState {
        INSTANCE_ASLEEP,
        INSTANCE_PREPARING, /* ExecStartPre= runs */
        INSTANCE_BINDING,   /* it has a process, and no listener yet */
        INSTANCE_STARTING,  /* requests go to it, and it has answered none */
        INSTANCE_WARMING,   /* only probes go to it, until one finds it ready */
        INSTANCE_RUNNING,
        INSTANCE_REBINDING, /* it has closed its listener */
        INSTANCE_SUSPECT,   /* it has left a request unanswered, so it is probed */
        INSTANCE_HUNG,      /* it leaves the probe unanswered too, and health says so */
        INSTANCE_RECYCLING, /* it has crashed; the listener and its queue stay for the next process */
        INSTANCE_STOPPING,
        INSTANCE_FAILING,     /* it has failed, and its processes are not gone yet */
        INSTANCE_BACKING_OFF, /* it must not start yet */
        INSTANCE_STATES,
} InstanceState;

typedef enum InstanceEvent {
        INSTANCE_NEEDED,
        INSTANCE_UNNEEDED,
        INSTANCE_PREPARED,
        INSTANCE_LISTENS,
        INSTANCE_MUST_PROVE, /* it listens, and a probe has to pass before it gets a request */
        INSTANCE_REFUSED,    /* a connection was */
        INSTANCE_ANSWERED,
        INSTANCE_PROVED,
        INSTANCE_SILENT,  /* for ResponseTimeoutSec, with a request in hand */
        INSTANCE_LEFT,    /* its process exited, and what that leaves behind may run on */
        INSTANCE_CRASHED, /* its process exited, and another may start at once */
        INSTANCE_BROKE,   /* anything else that went wrong */
        INSTANCE_GONE,    /* no process is left */
        INSTANCE_TIME_UP, /* the timer of the present state ran out */
        INSTANCE_EVENTS,
} InstanceEvent;

/* Done in this order. Entering another state first cancels the timer. */
enum {
        INSTANCE_CLOSE_LISTENER = 1 << 0,
        INSTANCE_TERMINATE = 1 << 1,
        INSTANCE_LET_GO = 1 << 2,         /* of the processes, which the app goes on watching */
        INSTANCE_REPORT_FAILURE = 1 << 3, /* so that the requests that were sent to it are turned away */
        INSTANCE_BEGIN_START = 1 << 4,    /* StartTimeoutSec counts from now */
        INSTANCE_START_TIMER = 1 << 5,    /* for the span that the new state allows */
        INSTANCE_PREPARE = 1 << 6,
        INSTANCE_SPAWN = 1 << 7,
};

typedef struct InstanceStep {
        InstanceState state;
        unsigned actions;
} InstanceStep;

InstanceStep instance_state_step(InstanceState state, InstanceEvent event);
