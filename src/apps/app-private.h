/* The inside of an App, for the files of this folder that implement app.h and ticket.h. */
#pragma once

#include "apps/app-state.h"
#include "apps/commands.h"
#include "apps/nap.h"
#include "apps/queue.h"
#include "apps/workers.h"

/* Nothing is gained by staying awake for a sound server that someone else runs, but a timer that went off
 * after every request would cost more than the request. */
#define CONNECT_IDLE_MAX (100 * MSEC)
#define MEASURE_MIN (100 * MSEC)
#define MEASURE_MAX SECOND
#define MEASURE_FOR_WAKE (300 * MSEC) /* while another app waits for its memory */
/* How often a napping app is looked at. */
#define NAP_POLL (2 * SECOND)

enum {
        HOST_MAX = 255,
};

/* OUT → WAITING → STARTING → WATCHING ⇄ OFFERING → YIELDING → OUT */
typedef enum PressurePhase {
        PRESSURE_OUT,      /* it sleeps or naps, or lull has no say in its memory */
        PRESSURE_WAITING,  /* it has claimed what it will need, and there is no room yet */
        PRESSURE_STARTING, /* its claim shrinks as it grows */
        PRESSURE_WATCHING,
        PRESSURE_OFFERING, /* memory is short and it is idle, but others may have been idle for longer */
        PRESSURE_YIELDING, /* it is on its way to rest, and its offer stands until the memory is free */
} PressurePhase;

/* Only pressure.c moves it from phase to phase. */
typedef struct Pressure {
        void (*must_rest)(App *app);
        PressurePhase phase;
        Usec entered_at; /* this phase */
        Timer timer;
        int board; /* -1 while it is out */

        Usec noticed_at; /* the time in its NOTICE_AWAKE */
        Usec claimed_at;
        uint64_t claim;
        uint64_t start_size; /* at its last first answer; 0 if that is not known */
        Usec start_took;

        bool is_urgent;        /* it yields to a wake */
        bool has_rested_early; /* and has not been wanted since */
} Pressure;

struct App {
        unsigned references;
        List link;
        Config *owner; /* a reference, for `config` */
        const AppConfig *config;
        App *successor; /* a reference, or NULL */

        AppState state;
        Timer timer; /* of the state */
        Timer deadline;
        bool suspended;          /* its pause has no foreseeable end */
        bool must_stop_unit;     /* in this pause, whoever has started that */
        bool has_stopped_unit;   /* it has tried that, and the lease has the outcome */
        bool must_resume_unit;   /* after such a pause, since an enabled one is meant to run unasked */
        bool awaits_commands;    /* it is new, and wants the --with units for ExecDeploy= */
        uint64_t problem_serial; /* the last of companions_problem() that it has reported */
        Usec timeout;            /* of the last pause or retirement */
        Usec marked_at;          /* requests up to this time are the earlier ones */
        Usec last_work_at;       /* of a request or a hold */
        Usec last_passive_at;    /* when such a request ended */
        Usec measured_at, measured_cpu;
        Task review;

        Queue queue;
        Children children;
        Commands preparation;
        Workers workers;
        Nap nap;
        Pressure pressure;

        bool is_summoned;       /* it starts for a visitor whose request is not in its queue */
        bool wake_has_failed;   /* since it last slept or answered */
        WakeEntry *summons_log; /* until it has answered, if that visitor has woken it; else NULL */

        char good_host[HOST_MAX + 1];
        char *last_error;
        uint64_t requests, starts, failures;
};

/* A request has come, and may be granted at once. */
void app_take_demand(App *app, const Ticket *ticket);

/* Whether `lull wake` holds all apps. */
bool apps_are_kept_awake(void);

/* A request is over. */
void app_note_work(App *app);

/* It wants no process, though some may not be gone yet. */
static inline bool app_is_stopped(const App *app) {
        return app->state == APP_NEW || app->state == APP_ASLEEP || app->state == APP_PAUSED ||
               app->state == APP_RETIRED;
}

static inline bool app_is_in_service(const App *app) {
        return app->state >= APP_AWAKE && app->state <= APP_DRAINING;
}

static inline bool app_is_in_nap(const App *app) {
        return app->state == APP_PAGING_OUT || app->state == APP_NAPPING;
}

/* Its queue waits for a resume. */
static inline bool app_is_holding_back(const App *app) {
        return app->state == APP_PAUSING || app->state == APP_PAUSED;
}

static inline bool app_has_work(const App *app) {
        return queue_count_granted(&app->queue) > 0 ||
               (app->queue.n_waiting > 0 && !app_is_holding_back(app));
}

/* The first in its queue that is not passive, or NULL. */
static inline Ticket *app_first_demand(const App *app) {
        TICKETS_FOREACH (ticket, &app->queue.waiting)
                if (!ticket->passive)
                        return ticket;
        return NULL;
}

/* Work that keeps it awake: any but passive requests. */
static inline bool app_is_in_use(const App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (!ticket->passive && !ticket->slot.is_probe)
                                return true;
        return !app_is_holding_back(app) && (app->is_summoned || app_first_demand(app));
}

/* Every instance has failed or hangs. */
static inline bool app_is_sick(const App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                if (!instance_is_sick(instance))
                        return false;
        return true;
}

/* It has failed, or has left a request unanswered. */
static inline bool instance_is_in_doubt(const Instance *instance) {
        return instance_is_sick(instance) || instance_is_suspect(instance) ||
               timer_remaining(&instance->silence) != FOREVER;
}

static inline Usec app_idle_span(const App *app) {
        if (app->config->always_on)
                return FOREVER;
        if (app_config_is_unmanaged(app->config) && !instance_is_in_doubt(app->queue.instances))
                return MIN(app->config->idle_timeout, CONNECT_IDLE_MAX);
        return app->config->idle_timeout;
}

/* For how long its CPU time is measured. */
static inline Usec app_measure_span(const App *app) {
        if (app->state == APP_NAPPING)
                return MAX(MIN(nap_remaining(&app->nap), NAP_POLL), MEASURE_MIN);
        Usec span = MIN(app_idle_span(app) / 2, app->pressure.is_urgent ? MEASURE_FOR_WAKE : MEASURE_MAX);
        return app->state == APP_COMPUTING || app->state == APP_SETTLING ? MAX(span, MEASURE_MIN) : span;
}
