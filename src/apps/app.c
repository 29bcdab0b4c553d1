/* An app's queue, and the decision when its instances start and stop. */
#include "apps/app.h"

#include <sys/file.h>

#include "apps/run.h"
#include "base/log.h"
#include "base/value.h"

/* The kernel announces no release of a lock, so a held app asks again. */
#define HOLD_POLL (100 * MSEC)
/* Nothing is gained by staying awake for a server that someone else runs, but a timer that went off after
 * every request would cost more than the request. */
#define CONNECT_IDLE_MAX (100 * MSEC)

#define INSTANCES_FOREACH(instance, app)                                                                    \
        for (Instance *instance = (app)->instances; instance < (app)->instances + (app)->config->instances; \
             instance++)

static List apps = { &apps, &apps };
static AppHooks hooks;

void apps_set_hooks(const AppHooks *new_hooks) {
        hooks = *new_hooks;
}

static bool app_is_held(const App *app) {
        if (app->hold < 0)
                return false;
        if (flock(app->hold, LOCK_EX | LOCK_NB) < 0)
                return errno == EWOULDBLOCK;
        (void) flock(app->hold, LOCK_UN);
        return false;
}

static bool app_has_waiting(const App *app) {
        return (app->n_queued > 0 && !app->paused) || !list_is_empty(&app->probes);
}

static bool app_has_work(const App *app) {
        return app->n_granted > 0 || app_has_waiting(app);
}

bool app_is_at_rest(const App *app) {
        INSTANCES_FOREACH (instance, app)
                if (instance->process.pid != 0)
                        return false;
        return !app->awake && !app_has_work(app) && list_is_empty(&app->runs);
}

bool app_has_failed(const App *app) {
        INSTANCES_FOREACH (instance, app)
                if (!instance->failed)
                        return false;
        return true;
}

bool app_is_coming(const App *app) {
        INSTANCES_FOREACH (instance, app)
                if (instance->state == LIFE_RUNNING && instance->bound)
                        return app->paused;
        return true;
}

unsigned app_retry_after(const App *app) {
        Usec wait = app->instances->state == LIFE_BACKING_OFF ? timer_remaining(&app->instances->timer) : 0;
        return (unsigned) (wait / SECOND) + 1;
}

void app_set_error(App *app, const char *format, ...) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        CLEANUP(buffer_release) Buffer lines = { 0 };
        output_quote(&app->output, &lines);

        va_list arguments;
        va_start(arguments, format);
        buffer_printf(&message, "app %s ", app->config->name);
        buffer_vprintf(&message, format, arguments);
        va_end(arguments);
        log_entry(LOG_ERR, NULL, buffer_data(&message), &(LogField){ "LULL_APP", app->config->name }, 1);

        buffer_append(&message, buffer_data(&lines), buffer_size(&lines));
        free(app->last_error);
        app->last_error = buffer_steal(&message);
}

/* Moves a ticket between the app's lists, keeping the counts. */
static void ticket_move(Ticket *ticket, TicketState state) {
        App *app = ticket->app;
        list_remove(&ticket->link);
        if (ticket->state == TICKET_WAITING && ticket->kind != TICKET_PROBE)
                app->n_queued--;
        if (ticket->state == TICKET_GRANTED) {
                app->n_granted--;
                ticket->instance->active--;
        }

        ticket->state = state;
        if (state == TICKET_WAITING && ticket->kind == TICKET_PROBE)
                list_append(&app->probes, &ticket->link);
        else if (state == TICKET_WAITING) {
                list_append(&app->queue, &ticket->link);
                app->n_queued++;
        } else if (state == TICKET_GRANTED) {
                list_append(&app->granted, &ticket->link);
                app->n_granted++;
                ticket->instance->active++;
        }
}

static void ticket_decide(Ticket *ticket, TicketState state) {
        ticket_move(ticket, state);
        task_post(ticket->wake);
}

void app_refuse_tickets(App *app, const Instance *instance) {
        LIST_FOREACH (Ticket, ticket, &app->granted, link)
                if (ticket->instance == instance)
                        ticket_decide(ticket, TICKET_REFUSED);
}

/* The least busy instance with room. One that is recovering gets no request while another is well. */
static Instance *app_pick_instance(App *app) {
        unsigned count = app->config->instances;
        bool all_failed = app_has_failed(app);
        Instance *best = NULL;
        for (unsigned i = 0; i < count; i++) {
                Instance *instance = &app->instances[(app->turn + i) % count];
                if (instance_is_open(instance) && instance->active < app->config->concurrency &&
                    (all_failed || !instance->failed) && (!best || instance->active < best->active))
                        best = instance;
        }
        if (best)
                app->turn = (unsigned) (best - app->instances) + 1;
        return best;
}

static bool app_is_refusing(const App *app) {
        INSTANCES_FOREACH (instance, app)
                if (!instance_is_refusing(instance))
                        return false;
        return true;
}

static void app_wake(App *app) {
        if (!app->awake)
                buffer_release(&app->output.tail);
        app->awake = true;
}

/* Replace=stop-first also holds against code that was refused, and has not stopped yet. */
static bool app_must_yield(const App *app, const App *other) {
        return !app->retired && other->retired && streq(app->config->name, other->config->name) &&
               (app->config->replace == REPLACE_STOP_FIRST || other->config->replace == REPLACE_STOP_FIRST);
}

static void app_need(App *app, Instance *instance) {
        if (instance->state == LIFE_RUNNING)
                return;
        LIST_FOREACH (App, other, &apps, link)
                if (app_must_yield(app, other) && !app_is_at_rest(other))
                        return;
        instance_handle(instance, LIFE_NEEDED);
}

static void app_dispatch(App *app) {
        LIST_FOREACH (Ticket, probe, &app->probes, link) {
                app_need(app, probe->instance);
                if (instance_is_open(probe->instance))
                        ticket_decide(probe, TICKET_GRANTED);
                else if (instance_is_refusing(probe->instance))
                        ticket_decide(probe, TICKET_REFUSED);
        }

        /* An instance with requests but no process has been recycled, and they wait in its listener. */
        bool wanted = app->n_queued > 0 && !app->paused;
        INSTANCES_FOREACH (instance, app)
                if (wanted || instance->active > 0)
                        app_need(app, instance);

        while (app->n_queued > 0 && !app->paused) {
                Ticket *ticket = LIST_FIRST(Ticket, &app->queue, link);
                ticket->instance = app_pick_instance(app);
                if (!ticket->instance && !app_is_refusing(app))
                        break;
                ticket_decide(ticket, ticket->instance ? TICKET_GRANTED : TICKET_REFUSED);
        }
}

static void app_sleep(App *app) {
        app->awake = false;
        app->was_held = false;
        timer_stop(&app->idle);
        INSTANCES_FOREACH (instance, app)
                instance_handle(instance, LIFE_UNNEEDED);
        runs_terminate(app);
        app_review_soon(app);
}

static bool app_is_leaving(const App *app) {
        return app->paused || app->retired;
}

static Usec app_idle_span(const App *app) {
        if (app_is_leaving(app))
                return 0;
        return MIN(app->config->idle_timeout, app->config->connect.length > 0 ? CONNECT_IDLE_MAX : FOREVER);
}

static void app_idle_expired(Timer *timer) {
        App *app = CONTAINER_OF(timer, App, idle);
        if (app_has_work(app) || app->on_trial)
                return;

        bool held = app_is_held(app);
        if (held || app->was_held) {
                timer_start(&app->idle, held ? HOLD_POLL : app_idle_span(app));
                app->was_held = held;
                return;
        }
        if (app->instances->process.pid != 0 && !app_is_leaving(app))
                log_info("stopping app %s: idle for %s", app->config->name,
                         format_span(app_idle_span(app)).text);
        app_sleep(app);
}

static void app_cut(App *app) {
        List *lists[] = { &app->granted, &app->probes, app->paused ? NULL : &app->queue };
        for (size_t i = 0; i < ELEMENTS(lists) && lists[i]; i++)
                LIST_FOREACH (Ticket, ticket, lists[i], link)
                        ticket_decide(ticket, TICKET_CUT);
        app_sleep(app);
}

static void app_deadline_expired(Timer *timer) {
        App *app = CONTAINER_OF(timer, App, deadline);
        bool held = app_is_held(app);
        if (app->n_granted > 0 || held)
                log_warning("DrainTimeoutSec is over: cutting %zu request(s)%s of the replaced app %s",
                            app->n_granted, held ? " and a hold" : "", app->config->name);
        app_cut(app);
}

static void app_free(App *app) {
        INSTANCES_FOREACH (instance, app)
                instance_release(instance);
        runs_abandon(app);
        output_release(&app->output);
        timer_stop(&app->idle);
        timer_stop(&app->deadline);
        task_cancel(&app->review);
        list_remove(&app->link);
        if (app->hold >= 0)
                (void) unlink(app->hold_path.local.sun_path);
        closep(&app->hold);
        app_unref(app->successor);
        config_unref(app->owner);
        free(app->last_error);
        free(app->instances);
        free(app);
}

static void app_review(Task *task) {
        App *app = CONTAINER_OF(task, App, review);
        app_dispatch(app);
        if (app->awake && !app_has_work(app) && timer_remaining(&app->idle) == FOREVER)
                timer_start(&app->idle, app_idle_span(app));

        bool at_rest = app_is_at_rest(app);
        if (at_rest && app->hold >= 0 && apps_are_at_rest())
                processes_kill_strays();
        LIST_FOREACH (App, other, &apps, link)
                if (at_rest && app_must_yield(other, app))
                        app_review_soon(other);
        if (at_rest && app->references == 0)
                app_free(app);
        hooks.changed();
}

void app_review_soon(App *app) {
        task_post(&app->review);
}

void app_offer_retry(Instance *instance) {
        if (instance->app->awake && !app_is_leaving(instance->app))
                hooks.retry(instance);
}

int ticket_take(Ticket *ticket, App *app) {
        while (app->successor && ticket->kind != TICKET_PROBE)
                app = app->successor;
        ticket->app = app_ref(app);
        if (!app->paused)
                app_wake(app);
        ticket_move(ticket, TICKET_WAITING);
        app_dispatch(app);
        if (ticket->kind == TICKET_PROBE)
                return 0;

        if (ticket->state == TICKET_WAITING && app->n_queued > app->config->max_queue) {
                ticket_release(ticket);
                return -ENOBUFS;
        }
        app->requests++;
        return 0;
}

void ticket_requeue(Ticket *ticket) {
        ticket_move(ticket, TICKET_WAITING);
        if (ticket->kind != TICKET_PROBE) {
                list_remove(&ticket->link);
                list_prepend(&ticket->app->queue, &ticket->link);
        }
        app_review_soon(ticket->app);
}

void ticket_release(Ticket *ticket) {
        if (!ticket->app)
                return;
        ticket_move(ticket, TICKET_NONE);
        App *app = TAKE(ticket->app);

        /* A probe does not restart the idle timer, or retries would keep a broken app awake for ever. */
        if (app->awake && (ticket->kind != TICKET_PROBE || app_is_leaving(app)))
                timer_start(&app->idle, app_idle_span(app));
        else if (app->awake && timer_remaining(&app->idle) == FOREVER && app->instances->failed)
                timer_start(&app->idle, 0);
        app_unref(app);
}

static void app_leave(App *app, Usec patience) {
        timer_start(&app->deadline, patience);
        timer_start(&app->idle, 0);
}

void app_pause(App *app, Usec patience) {
        app->paused = true;
        app_leave(app, patience);
}

void app_resume(App *app) {
        app->paused = false;
        app->on_trial = false;
        timer_stop(&app->deadline);
        timer_stop(&app->idle);
        if (app->n_queued > 0)
                app_wake(app);
        app_review_soon(app);
}

void app_retire(App *app, App *successor, Usec patience) {
        app->retired = true;
        if (successor) {
                app->successor = app_ref(successor);
                successor->requests += app->requests - app->n_queued;
                successor->starts += app->starts;
                successor->failures += app->failures;
                LIST_FOREACH (Ticket, ticket, &app->queue, link) {
                        ticket_release(ticket);
                        if (ticket_take(ticket, successor) < 0) {
                                ticket->app = app_ref(successor);
                                ticket_decide(ticket, TICKET_REFUSED);
                        }
                }
        }
        app_resume(app);
        app_leave(app, patience);
}

int app_new(Config *owner, const AppConfig *config, App **result) {
        CLEANUP(freep) Instance *instances = calloc(config->instances, sizeof(Instance));
        App *app = instances ? malloc(sizeof(App)) : NULL;
        if (!app)
                return -ENOMEM;
        *app = (App){
                .references = 1,
                .owner = config_ref(owner),
                .config = config,
                .instances = TAKE(instances),
                .review.run = app_review,
                .idle.expired = app_idle_expired,
                .deadline.expired = app_deadline_expired,
                .hold = -1,
        };
        list_init(&app->runs);
        list_init(&app->queue);
        list_init(&app->probes);
        list_init(&app->granted);
        output_init(&app->output, config->name);
        INSTANCES_FOREACH (instance, app)
                instance_init(instance, app);
        list_append(&apps, &app->link);
        *result = app;
        return 0;
}

App *app_ref(App *app) {
        app->references++;
        return app;
}

App *app_unref(App *app) {
        if (app) {
                app->references--;
                app_review_soon(app);
        }
        return NULL;
}

static const char *app_state_name(const App *app) {
        if (app_has_failed(app))
                return "failed";
        if (!app->awake)
                return app_is_at_rest(app) ? "asleep" : "stopping";
        const char *name = "asleep";
        INSTANCES_FOREACH (instance, app) {
                if (instance->state == LIFE_RUNNING)
                        return "running";
                if (instance->process.pid != 0)
                        name = instance->state == LIFE_STARTING ? "starting" : "stopping";
        }
        return name;
}

/* The reason that is likely to last longest. */
static const char *app_awake_because(const App *app) {
        static const char *const names[] = {
                [TICKET_REQUEST] = "request",       [TICKET_DOWNLOAD] = "download",
                [TICKET_STREAM] = "event stream",   [TICKET_TUNNEL] = "websocket",
                [TICKET_PROBE] = "readiness check",
        };
        if (app_is_held(app))
                return "hold";
        if (!app_has_work(app))
                return NULL;
        TicketKind kind = list_is_empty(&app->probes) ? TICKET_REQUEST : TICKET_PROBE;
        LIST_FOREACH (Ticket, ticket, &app->granted, link)
                kind = MAX(kind, ticket->kind);
        return names[kind];
}

void app_get_status(App *app, AppStatus *status) {
        *status = (AppStatus){
                .name = app->config->name,
                .state = app_state_name(app),
                .awake_because = app_awake_because(app),
                .last_error = app->last_error,
                .pid = app->instances->process.pid,
                .active = app->n_granted,
                .queued = app->n_queued,
                .requests = app->requests,
                .starts = app->starts,
                .failures = app->failures,
                .sleeps_in = FOREVER,
        };
        INSTANCES_FOREACH (instance, app)
                status->instances += instance->process.pid != 0;
        if (!status->awake_because && app->awake) {
                status->awake_because = "idle timer";
                status->sleeps_in = timer_remaining(&app->idle);
        }
}

bool apps_are_at_rest(void) {
        LIST_FOREACH (App, app, &apps, link)
                if (!app_is_at_rest(app))
                        return false;
        return true;
}

bool apps_are_held(void) {
        LIST_FOREACH (App, app, &apps, link)
                if (app->awake && app_is_held(app))
                        return true;
        return false;
}

void apps_stop(void) {
        LIST_FOREACH (App, app, &apps, link)
                app_cut(app);
}

void apps_close(void) {
        processes_close();
        LIST_FOREACH (App, app, &apps, link)
                app->successor = NULL;
        LIST_FOREACH (App, app, &apps, link)
                app_free(app);
        private_remove_folder();
}
