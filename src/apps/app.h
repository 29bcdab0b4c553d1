/* An app of one generation: its instances, the queue for them, and what keeps them awake. */
#pragma once

#include "apps/instance.h"
#include "apps/output.h"
#include "proto/control.h"

typedef enum TicketState {
        TICKET_NONE,
        TICKET_WAITING,
        TICKET_GRANTED, /* the request may be sent to `instance` */
        TICKET_REFUSED, /* the app has failed; the request may have been sent to it before it did */
        TICKET_CUT,     /* the app must stop now */
} TicketState;

typedef enum TicketKind {
        TICKET_REQUEST,
        TICKET_DOWNLOAD,
        TICKET_STREAM,
        TICKET_TUNNEL,
        TICKET_PROBE, /* goes to one given instance, and is not counted as use */
} TicketKind;

/* A request's claim on an app, embedded in its owner. It keeps the App alive until it is released. */
typedef struct Ticket {
        Task *wake; /* posted when the state changes */
        TicketKind kind;
        TicketState state;
        App *app;
        Instance *instance;
        List link;
} Ticket;

struct App {
        unsigned references;
        List link;
        Config *owner; /* a reference, for `config` */
        const AppConfig *config;

        Instance *instances;
        unsigned turn; /* breaks ties between equally busy instances */
        List runs;     /* of CGI processes */

        List queue, probes, granted;
        size_t n_queued, n_granted;
        Task review;

        bool awake; /* in use, or within IdleTimeoutSec of it */
        Timer idle;
        int hold; /* the file behind $LULL_HOLD, or -1 */
        Address hold_path;
        bool was_held;

        bool on_trial; /* a reload is proving it: it does not sleep until it is resumed or retired */
        bool paused;   /* lets no request through, and stops as soon as it can */
        bool retired;  /* stops as soon as it can, and is freed with its last reference */
        App *successor;
        Timer deadline;

        Output output;
        char *last_error;
        uint64_t requests, starts, failures;
};

/* How the server hears of its apps. Both are called from the loop. */
typedef struct AppHooks {
        void (*changed)(void);             /* an app may have come to rest, failed or finished its work */
        void (*retry)(Instance *instance); /* its back-off is over and it is still wanted: send it a probe */
} AppHooks;

void apps_set_hooks(const AppHooks *new_hooks);

int app_new(Config *owner, const AppConfig *config, App **result);
App *app_ref(App *app);
App *app_unref(App *app); /* accepts NULL, returns NULL */

/* Queues the ticket, whose `wake` and `kind` (and for a probe `instance`) are set, and grants it at once if
 * it can. -ENOBUFS: the queue is full. */
int ticket_take(Ticket *ticket, App *app);

/* Returns a granted ticket to the front of the queue: its request did not reach the instance. */
void ticket_requeue(Ticket *ticket);

/* Does nothing to a ticket that was not taken. */
void ticket_release(Ticket *ticket);

/* Both stop the app once its requests and holds end, and cut them after `patience`. A paused app queues new
 * requests until it is resumed or retired. A retired one passes them to its successor, which may be NULL. */
void app_pause(App *app, Usec patience);
void app_resume(App *app);
void app_retire(App *app, App *successor, Usec patience);

bool app_is_at_rest(const App *app); /* no process, no request, and no idle timer running */
bool app_has_failed(const App *app);
bool app_is_coming(const App *app);       /* those in its queue wait for a start, and not for their turn */
unsigned app_retry_after(const App *app); /* seconds */

/* Records why something went wrong, with the app's last lines, for status and health; and logs it. */
void app_set_error(App *app, const char *format, ...) PRINTF(2, 3);

/* The strings are borrowed from the app. */
void app_get_status(App *app, AppStatus *status);

/* Over all apps, retired ones too. */
bool apps_are_at_rest(void);
bool apps_are_held(void);
void apps_stop(void);
void apps_close(void);

/* For the other files of this folder. */
void app_review_soon(App *app);
void app_refuse_tickets(App *app, const Instance *instance);
void app_offer_retry(Instance *instance);
