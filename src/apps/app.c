/* Decides when an app's processes start and stop. */
#include "apps/app.h"

#include <assert.h>

#include "apps/app-private.h"
#include "apps/idleness.h"
#include "apps/launch.h"
#include "apps/private-folder.h"
#include "apps/readiness.h"
#include "base/log.h"
#include "base/value.h"

/* The kernel announces no release of a lock, so a held app asks again. */
#define HOLD_POLL (100 * MSEC)
/* For requests that came while a pause was waiting in vain for earlier ones. */
#define LAST_TIMEOUT (2 * SECOND)
/* For the browser to come back from a waiting page, however short IdleTimeoutSec is. */
#define SUMMONS_GRACE (3 * SECOND)

/* The replaced ones too, for as long as they have work or processes. */
static List all_apps = { &all_apps, &all_apps };
static AppHooks hooks;
static Usec opened_at;
static bool kept_awake, stopping;

static void apps_review_all(Task *task);
static Task review_of_all = { .run = apps_review_all };

void apps_open(const AppHooks *new_hooks) {
        hooks = *new_hooks;
        kept_awake = stopping = false;
        companions_open(&review_of_all);
        opened_at = loop_now();
}

static bool app_is_retired(const App *app) {
        return app->state == APP_RETIRING || app->state == APP_RETIRED;
}

bool app_is_asleep(const App *app) {
        return app_is_stopped(app);
}

bool app_is_pausing(const App *app) {
        return app_is_holding_back(app);
}

bool app_is_at_rest(const App *app) {
        if (!compile_cache_is_at_rest(&app->children.cache))
                return false;
        return app_is_stopped(app) && children_are_gone(&app->children) && !app_has_work(app) &&
               !(app->state == APP_PAUSED && app->must_stop_unit);
}

static bool app_stays_up(const App *app) {
        return app->config->always_on || kept_awake || app->is_summoned;
}

static bool app_needs_companions(const App *app) {
        if (app->state == APP_NEW)
                return app->awaits_commands;
        return app->state == APP_ON_TRIAL || app_is_in_service(app) || app_has_work(app);
}

/* They outlast its processes, and the gap in a reload between the old copy and the new. */
static bool app_keeps_companions(const App *app) {
        return !app_is_at_rest(app) || (app->state == APP_PAUSED && !app->suspended);
}

/* A server that stops keeps them to its end, since another may be about to start. */
static void apps_review_companions(void) {
        if (!companions_exist() || stopping)
                return;
        bool wanted = kept_awake;
        LIST_FOREACH (App, app, &all_apps, link)
                wanted |= app_needs_companions(app) || (companions_are_wanted() && app_keeps_companions(app));
        companions_set_wanted(wanted);
}

static void apps_review_all(Task *task) {
        LIST_FOREACH (App, app, &all_apps, link)
                task_post(&app->review);
        apps_review_companions();
        hooks.changed();
}

static void app_time_idle(App *app) {
        Usec span = app_idle_span(app);
        timer_start(&app->timer,
                    span == FOREVER ? FOREVER : MIN(span - app_measure_span(app), app_time_to_compute(app)));
}

static void app_cut_probes(App *app, Instance *instance) {
        TICKETS_FOREACH (ticket, &instance->slots)
                if (ticket->slot.is_probe)
                        queue_turn_away(&app->queue, ticket, TICKET_CUT);
}

static void app_stop(App *app, Usec timeout) {
        commands_cancel(&app->preparation);
        workers_let_go(&app->workers);
        INSTANCES_FOREACH (instance, &app->queue) {
                instance_stop(instance, timeout);
                app_cut_probes(app, instance);
        }
        children_stop(&app->children, timeout);
}

static void app_cut(App *app, TicketKind from) {
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (ticket->kind >= from)
                                queue_turn_away(&app->queue, ticket, TICKET_CUT);
        if (!app_is_holding_back(app))
                TICKETS_FOREACH (ticket, &app->queue.waiting)
                        queue_turn_away(&app->queue, ticket, TICKET_CUT);
}

/* A trial starts no workers, and at most one script of a CGI app, so check that their programs exist. */
static void app_start_trial(App *app) {
        Error error;
        app->children.unproven = true;
        compile_cache_begin_trial(&app->children.cache);
        int r = workers_check(&app->workers, &error);
        if (r >= 0 && app->config->protocol == PROTOCOL_CGI)
                r = launch_check(&app->children, app->config->exec_start, &error);
        if (r < 0) {
                app->failures++;
                app_set_error(app, "cannot start: %s", error.text);
        } else if (!app_config_has_start(app->config))
                instance_handle(app->queue.instances, INSTANCE_MUST_PROVE);
}

static void app_note_early_rest(App *app, bool naps) {
        Usec idle = loop_now() - app->last_work_at;
        app->pressure.has_rested_early = true;
        wake_log_early_rest(app->config->name, naps, idle);
        /* What it has in memory lasts as long as it would have. */
        if (naps)
                app->nap.ends_at =
                        usec_add(app->nap.ends_at, app_idle_span(app) - MIN(app_idle_span(app), idle));
        else
                hooks.slept_early();
}

/* Says why an app is about to nap or sleep. */
static void app_note_rest(App *app, AppEvent event, AppStep step) {
        bool naps = !app_is_in_nap(app) && step.state == APP_PAGING_OUT;
        if (!naps && !(step.actions & APP_STOP_PATIENTLY))
                return;

        const char *name = app->config->name;
        if (app->pressure.phase == PRESSURE_YIELDING && !app_is_in_nap(app))
                app_note_early_rest(app, naps);
        else if (naps)
                log_info("app %s naps: idle for %s", name, format_span(app_idle_span(app)).text);
        else if (app->queue.instances->child && event == APP_NAP_OVER)
                log_info("stopping app %s: its nap is over", name);
        else if (app->queue.instances->child)
                log_info("stopping app %s: idle for %s", name, format_span(app_idle_span(app)).text);
}

static void app_handle(App *app, AppEvent event) {
        AppStep step = app_state_step(app->state, event);
        bool moves = step.state != app->state;
        app_note_rest(app, event, step);
        if (moves) {
                if (app->state == APP_ASLEEP && step.state == APP_AWAKE) {
                        buffer_release(&app->children.output.tail);
                        app->wake_has_failed = false;
                }
                app->state = step.state;
                timer_stop(&app->timer);
                task_post(&app->review);
                hooks.moved();
        }

        if (step.actions & APP_BEGIN_TRIAL)
                app_start_trial(app);
        if (step.actions & APP_END_TRIAL)
                children_mark_proven(&app->children);
        if (step.actions & APP_MARK_EARLIER) {
                app->marked_at = loop_now();
                hold_mark(&app->children.hold);
        }
        if (step.actions & APP_CLEAR_DEADLINE)
                timer_stop(&app->deadline);
        if (step.actions & APP_SET_DEADLINE)
                timer_start(&app->deadline, app->timeout);
        if (step.actions & APP_SET_LAST_DEADLINE)
                timer_start(&app->deadline, MIN(app->timeout, LAST_TIMEOUT));
        if (step.actions & APP_STOP)
                app_stop(app, app->config->stop_timeout);
        if (step.actions & APP_STOP_PATIENTLY) {
                /* Now: the app's end must not reach a stream before its cut does. */
                app_review_passive(app);
                app_stop(app, app->config->idle_stop_timeout);
        }
        if (step.actions & APP_CUT)
                app_cut(app, TICKET_REQUEST);
        if (step.actions & APP_TIME_IDLE)
                app_time_idle(app);
        if (step.actions & APP_TIME_HOLD) {
                app->last_work_at = loop_now();
                timer_start(&app->timer, HOLD_POLL);
        }
        if (step.actions & APP_MEASURE) {
                app->measured_at = loop_now();
                app->measured_cpu = children_cpu_time(&app->children);
                timer_start(&app->timer, app_measure_span(app));
        }
        if (step.actions & APP_STOP_PAGING)
                nap_interrupt(&app->nap);
        if (step.actions & APP_PAGE_OUT)
                timer_start(&app->timer, nap_page_out(&app->nap) ? nap_remaining(&app->nap) : 0);
        if (moves)
                pressure_follow(app);
}

static void app_rest_early(App *app) {
        app_handle(app, APP_QUIET);
}

/* If that has failed, the next look at the app ends its nap, unless it has found work meanwhile. */
static void app_paged_out(Nap *nap) {
        app_handle(CONTAINER_OF(nap, App, nap), APP_QUIET);
}

static bool apps_share_a_cgroup(const App *app, const App *other) {
        return app != other && app->nap.cgroup && other->nap.cgroup &&
               streq(app->nap.cgroup, other->nap.cgroup);
}

/* To page it out now would hit the new code that a reload is starting beside it. */
static bool app_has_unproven_neighbour(const App *app) {
        LIST_FOREACH (App, other, &all_apps, link)
                if (apps_share_a_cgroup(app, other) && other->state <= APP_ON_TRIAL &&
                    !children_are_gone(&other->children))
                        return true;
        return false;
}

static void app_timer_expired(Timer *timer) {
        App *app = CONTAINER_OF(timer, App, timer);
        if (app->state >= APP_DRAINING)
                task_post(&app->review);
        else if (app_is_in_use(app))
                return;
        else if (app->state == APP_AWAKE || app->state == APP_PAGING_OUT)
                app_handle(app, APP_QUIET);
        else if (kept_awake || hold_is_taken(&app->children.hold))
                app_handle(app, APP_FOUND_HELD);
        else if (app_has_unproven_neighbour(app))
                timer_start(timer, NAP_POLL);
        else
                app_handle(app, app_judge_idleness(app));
}

static void app_deadline_expired(Timer *timer) {
        App *app = CONTAINER_OF(timer, App, deadline);
        size_t granted = queue_count_granted(&app->queue);
        bool held = hold_is_taken(&app->children.hold);
        if (app->state != APP_DRAINING && (granted > 0 || held))
                log_warning("DrainTimeoutSec is over: cutting %zu request(s)%s of the replaced app %s",
                            granted, held ? " and a hold" : "", app->config->name);
        app_handle(app, APP_OUT_OF_TIME);
}

static bool apps_exclude_each_other(const App *app, const App *other) {
        return app != other && (app_is_retired(app) || app_is_retired(other)) &&
               streq(app->config->name, other->config->name) &&
               (app->config->replace == REPLACE_STOP_FIRST || other->config->replace == REPLACE_STOP_FIRST);
}

/* Replace=stop-first also holds against code that was refused, and a copy that an idle stop has given time.
 */
static bool app_may_start(App *app) {
        bool may = true;
        LIST_FOREACH (App, other, &all_apps, link) {
                bool in_the_way =
                        other == app
                                ? app->children.exclusive && children_are_finishing(&app->children)
                                : apps_exclude_each_other(app, other) && !children_are_gone(&other->children);
                if (in_the_way)
                        children_hurry(&other->children, other->config->stop_timeout);
                may &= !in_the_way;
        }
        return may;
}

/* A PHP server that lull configures runs none of the app's code before its first request. */
static bool app_can_start_beside_companions(const App *app) {
        const AppConfig *config = app->config;
        return (config->is_own_fpm || config->is_own_apache) && !config->exec_start_pre &&
               !config->exec_worker && config->ready_path_is_implied && app->state == APP_AWAKE;
}

static void app_dispatch(App *app) {
        bool has_companions = companions_are_settled();
        if (!has_companions && !app_can_start_beside_companions(app))
                return;
        bool has_queue = app->queue.n_waiting > 0 && !app_is_holding_back(app);
        bool has_demand = has_queue && app_first_demand(app);
        bool stays_up = app->state == APP_ON_TRIAL || (app_is_in_service(app) && app_stays_up(app));

        /* An instance with requests but no process has been recycled, and they wait in its listener. */
        INSTANCES_FOREACH (instance, &app->queue)
                if (instance->state == INSTANCE_ASLEEP &&
                    (has_demand || stays_up || instance->n_requests > 0 ||
                     (instance->failed_starts > 0 && app_is_in_service(app))) &&
                    app_may_start(app) && pressure_allows_start(app))
                        instance_handle(instance, INSTANCE_NEEDED);
        bool serves = has_demand || (has_queue && app->state != APP_SETTLING && app_takes_passive(app));
        if (serves && has_companions)
                queue_dispatch(&app->queue);
}

/* The request keeps the entry until it is answered, perhaps by a successor. */
static void app_note_wake(App *app, WakeKind kind) {
        Ticket *ticket = app_first_demand(app);
        if (ticket && !ticket->woke && ticket->forward && ticket->forward->request &&
            !app_config_is_unmanaged(app->config))
                ticket->woke = wake_log_begin(kind, app->config->name, ticket->forward->request,
                                              ticket->forward->peer, loop_now());
}

static void app_want(App *app) {
        if (app_is_in_nap(app))
                app_note_wake(app, WAKE_NAP);
        if (app->state == APP_ASLEEP)
                app_note_wake(app, WAKE_COLD);
        app_handle(app, APP_WANTED);
}

void app_take_demand(App *app, const Ticket *ticket) {
        if (ticket->passive)
                task_post(&app->review);
        else
                app_want(app);
        app_dispatch(app);
}

void app_note_work(App *app) {
        app->last_work_at = loop_now();
        if (app->state == APP_AWAKE)
                app_time_idle(app);
}

void app_summon(App *app, const Request *request, const Peer *peer) {
        if (app->is_summoned)
                return;
        if (app->state == APP_ASLEEP)
                app->summons_log = wake_log_begin(WAKE_COLD, app->config->name, request, peer, loop_now());
        app->is_summoned = true;
        app_handle(app, APP_WANTED);
        task_post(&app->review);
}

static void app_review_summons(App *app) {
        if (!app->is_summoned || app_readiness(app) == PROOF_PENDING)
                return;
        app->is_summoned = false;
        wake_log_end(TAKE(app->summons_log), app_has_sound_instance(app));
        app_note_work(app);
        if (app->state == APP_AWAKE && timer_remaining(&app->timer) < SUMMONS_GRACE)
                timer_start(&app->timer, SUMMONS_GRACE);
}

static void app_tend(App *app) {
        bool may_probe = !app_is_stopped(app) && companions_are_settled();
        bool preparing = false;
        bool started = app->config->protocol == PROTOCOL_CGI && companions_are_settled();
        INSTANCES_FOREACH (instance, &app->queue) {
                preparing |= instance->state == INSTANCE_PREPARING;
                started |= instance_is_starting(instance) || instance_has_answered(instance);
                if (may_probe && readiness_wants_probe(instance, app_stays_up(app))) {
                        instance->probing = true;
                        if (hooks.probe(app, instance) < 0)
                                readiness_take_result(instance, -ENOMEM);
                }
        }
        if (!preparing && commands_are_running(&app->preparation))
                commands_cancel(&app->preparation);
        if (started && app_is_in_service(app))
                workers_start(&app->workers);
}

/* Streams have no end to wait for. */
static bool app_has_earlier_request(const App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (!ticket->slot.is_probe && ticket->kind < TICKET_STREAM &&
                            ticket->granted_at <= app->marked_at)
                                return true;
        return false;
}

static void app_review_leaving(App *app) {
        if (app->state == APP_DRAINING && !app_has_earlier_request(app))
                app_handle(app, hold_has_earlier(&app->children.hold) ? APP_FOUND_HELD : APP_QUIET);
        if (app->state == APP_PAUSING)
                app_cut(app, TICKET_STREAM);
        if ((app->state == APP_PAUSING || app->state == APP_RETIRING) && !app_has_work(app))
                app_handle(app, hold_is_taken(&app->children.hold) ? APP_FOUND_HELD : APP_FOUND_IDLE);
        /* The reload that waits for it must not wait out an idle stop's timeout. */
        if (app->state == APP_PAUSED)
                children_hurry(&app->children, app->config->stop_timeout);
        if (app->state == APP_PAUSED && app->must_stop_unit && children_are_gone(&app->children)) {
                app->must_stop_unit = false;
                app->has_stopped_unit = true;
                lease_open(&app->children.unit, LEASE_STOP);
        }
}

/* A trial shows for itself whether the app can do without. */
static void app_report_companions(App *app) {
        if (!companions_problem() || app_is_stopped(app) ||
            app->problem_serial == companions_problem_serial())
                return;
        app->problem_serial = companions_problem_serial();
        app->failures += app->state != APP_ON_TRIAL;
        app_set_error(app, "lacks a --with unit: %s", companions_problem());
}

static void app_pass_queue_on(App *app) {
        App *successor = app->successor;
        while (successor->successor)
                successor = successor->successor;
        TICKETS_FOREACH (ticket, &app->queue.waiting) {
                queue_remove(&app->queue, ticket, TICKET_NONE);
                app_unref(app);
                ticket->app = app_ref(successor);
                ticket->has_moved = true;
                queue_append(&successor->queue, ticket);
                app_take_demand(successor, ticket);
        }
}

static void app_free(App *app) {
        commands_cancel(&app->preparation);
        workers_release(&app->workers);
        INSTANCES_FOREACH (instance, &app->queue)
                instance_release(instance);
        children_release(&app->children);
        nap_release(&app->nap);
        pressure_release(app);
        timer_stop(&app->timer);
        timer_stop(&app->deadline);
        task_cancel(&app->review);
        list_remove(&app->link);
        app_unref(app->successor);
        config_unref(app->owner);
        wake_log_end(app->summons_log, false);
        free(app->last_error);
        free(app->queue.instances);
        free(app);
}

/* Follows every change to the app, its instances or its processes. */
static void app_review(Task *task) {
        App *app = CONTAINER_OF(task, App, review);
        if (app_is_in_nap(app) && !app_has_sound_instance(app) && !hold_is_taken(&app->children.hold))
                app_handle(app, APP_NAP_OVER);
        if (app->state == APP_ASLEEP && (app->config->always_on || app_first_demand(app)))
                app_want(app);
        if (kept_awake && (app->state == APP_ASLEEP || app_is_in_nap(app))) {
                app_want(app);
                app_note_work(app);
        }
        if (app->config->lease)
                instance_follow_unit(app->queue.instances);
        if (app->must_resume_unit && app->state == APP_ASLEEP && children_are_gone(&app->children)) {
                app->must_resume_unit = false;
                lease_open(&app->children.unit, LEASE_RESUME);
        }
        apps_review_companions();
        app_report_companions(app);
        if (app->successor)
                app_pass_queue_on(app);
        app_review_passive(app);
        app_review_summons(app);
        app_dispatch(app);
        app_tend(app);
        pressure_follow(app);
        if (app->state >= APP_DRAINING)
                app_review_leaving(app);
        if (app_is_stopped(app) && children_are_gone(&app->children))
                compile_cache_close(&app->children.cache);

        if (app_is_at_rest(app)) {
                apps_review_companions();
                if (app->starts > 0 && apps_have_stopped())
                        processes_kill_strays();
                LIST_FOREACH (App, other, &all_apps, link)
                        if (apps_exclude_each_other(app, other) && !app_is_at_rest(other))
                                task_post(&other->review);
                if (app->references == 0)
                        app_free(app);
        }
        hooks.changed();
}

static void app_end_preparation(App *app, InstanceEvent event) {
        INSTANCES_FOREACH (instance, &app->queue)
                if (instance->state == INSTANCE_PREPARING)
                        instance_handle(instance, event);
}

static void app_cache_opened(CompileCache *cache) {
        App *app = CONTAINER_OF(cache, App, children.cache);
        if (!commands_are_running(&app->preparation))
                app_end_preparation(app, INSTANCE_PREPARED);
}

/* The cache is checked after ExecStartPre=, which may change the code. */
static void app_prepared(Commands *commands, const char *problem) {
        App *app = CONTAINER_OF(commands, App, preparation);
        if (problem) {
                app_set_error(app, "did not start: %s", problem);
                app_end_preparation(app, INSTANCE_BROKE);
        } else if (compile_cache_open(&app->children.cache))
                app_end_preparation(app, INSTANCE_PREPARED);
}

static void app_hear_instance(Instance *instance, InstanceNews news, const char *problem) {
        App *app = CONTAINER_OF(instance->children, App, children);
        task_post(&app->review);
        if (problem)
                app_set_error(app, "%s", problem);

        app->starts += news == NEWS_SPAWNED;
        app->must_resume_unit &= news != NEWS_SPAWNED;
        app->failures += news == NEWS_CRASHED || news == NEWS_FAILED;
        if (news == NEWS_FAILED || instance_has_answered(instance))
                app->wake_has_failed = news == NEWS_FAILED;
        if (news == NEWS_PROBE_STUCK)
                app_cut_probes(app, instance);
        if (news == NEWS_FAILED)
                TICKETS_FOREACH (ticket, &instance->slots)
                        queue_turn_away(&app->queue, ticket, TICKET_REFUSED);
        if (news == NEWS_PREPARING && !app->config->exec_start_pre)
                app_prepared(&app->preparation, NULL);
        else if (news == NEWS_PREPARING && !commands_are_running(&app->preparation))
                app_run_commands(app, &app->preparation, "ExecStartPre", app->config->exec_start_pre);
}

static void app_hear_worker(Workers *workers, const char *problem) {
        App *app = CONTAINER_OF(workers, App, workers);
        app->failures++;
        if (workers_are_failing(workers))
                app_set_error(app, "has a worker that fails at every start: %s", problem);
        else
                app_set_error(app, "has lost a worker: %s", problem);
}

static void app_hear_queue(Queue *queue, const char *problem) {
        app_set_error(CONTAINER_OF(queue, App, queue), "%s", problem);
}

bool app_prepare_for_commands(App *app) {
        app->awaits_commands = true;
        apps_review_companions();
        return companions_are_settled();
}

void app_run_commands(App *app, Commands *commands, const char *key, char **const *list) {
        commands_start(commands, &app->children, key, list);
}

void app_begin_trial(App *app) {
        LIST_FOREACH (App, other, &all_apps, link)
                if (apps_share_a_cgroup(app, other) && other->state == APP_PAGING_OUT)
                        app_handle(other, APP_QUIET);
        app_handle(app, APP_TRY);
}

void app_stop_unit_in_pause(App *app) {
        app->must_stop_unit = app->config->lease;
        task_post(&app->review);
}

int apps_check_units_stopped(Error *error) {
        LIST_FOREACH (App, app, &all_apps, link)
                if (app->state == APP_PAUSED && app->has_stopped_unit && lease_problem(&app->children.unit))
                        return error_set(error, -EIO, "the unit of app %s cannot be stopped: %s",
                                         app->config->name, lease_problem(&app->children.unit));
        return 0;
}

void app_pause(App *app, Usec timeout) {
        if (app->config->lease && !app->must_stop_unit && !app->has_stopped_unit)
                app_stop_unit_in_pause(app);
        app->timeout = timeout;
        app_handle(app, APP_PAUSE);
}

void app_suspend(App *app, Usec timeout) {
        app->suspended = true;
        app->timeout = timeout;
        app_handle(app, APP_PAUSE);
        if (app->state == APP_DRAINING)
                app_handle(app, APP_QUIET);
}

void app_resume(App *app) {
        app->must_resume_unit |= app->config->lease && app->state == APP_PAUSED;
        app->suspended = app->must_stop_unit = app->has_stopped_unit = false;
        if (app->state == APP_ON_TRIAL || app->state >= APP_DRAINING)
                app->last_work_at = loop_now();
        app_handle(app, APP_RESUME);
        pressure_reconsider(app);
}

void app_retire(App *app, App *successor, Usec timeout) {
        assert(!app_is_retired(app));
        app->timeout = timeout;
        compile_cache_retire(&app->children.cache);
        app_handle(app, APP_RETIRE);
        if (!successor)
                return;
        app->successor = app_ref(successor);
        successor->requests += app->requests;
        successor->starts += app->starts;
        successor->failures += app->failures;
        nap_inherit(&successor->nap, &app->nap);
        app_pass_queue_on(app);
}

void app_forget_cache(App *app) {
        compile_cache_forget(&app->children.cache);
}

int app_new(Config *owner, const AppConfig *config, App **result) {
        CLEANUP(freep) Instance *instances = calloc(config->instances, sizeof(Instance));
        CLEANUP(freep) App *app = instances ? malloc(sizeof(App)) : NULL;
        if (!app)
                return -ENOMEM;
        *app = (App){
                .references = 1,
                .config = config,
                .timer.expired = app_timer_expired,
                .deadline.expired = app_deadline_expired,
                .review.run = app_review,
                .queue = { app_hear_queue, instances, config->instances },
                .preparation.done = app_prepared,
        };
        children_init(&app->children, config, &app->review);
        if (workers_init(&app->workers, &app->children, app_hear_worker) < 0)
                return -ENOMEM;

        compile_cache_init(&app->children.cache, config, &app->review, app_cache_opened);
        pressure_init(app, app_rest_early);
        nap_init(&app->nap, config, app_paged_out);
        app->children.cgroup = app->nap.cgroup;
        list_init(&app->queue.waiting);
        INSTANCES_FOREACH (instance, &app->queue)
                instance_init(instance, &app->children, app_hear_instance);
        if (app_config_is_unmanaged(config))
                instances->awaited_until = usec_add(opened_at, config->start_timeout);
        instances = NULL;
        app->owner = config_ref(owner);
        list_append(&all_apps, &app->link);
        *result = TAKE(app);
        return 0;
}

App *app_ref(App *app) {
        app->references++;
        return app;
}

App *app_unref(App *app) {
        if (app) {
                assert(app->references > 0);
                app->references--;
                task_post(&app->review);
        }
        return NULL;
}

bool apps_have_stopped(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_at_rest(app))
                        return false;
        return true;
}

bool apps_are_at_rest(void) {
        return apps_have_stopped() && !kept_awake && (stopping || companions_are_at_rest());
}

void apps_keep_awake(bool keep) {
        if (keep == kept_awake || stopping)
                return;
        kept_awake = keep;
        apps_review_companions();
        task_post(&review_of_all);
}

bool apps_are_kept_awake(void) {
        return kept_awake;
}

Activity apps_activity(void) {
        Activity most = ACTIVITY_ASLEEP;
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_stopped(app) && !app_config_is_unmanaged(app->config))
                        most = MAX(most, app_is_in_nap(app) ? ACTIVITY_NAPPING : ACTIVITY_AWAKE);
        return most;
}

bool apps_are_napping(void) {
        bool found = false;
        LIST_FOREACH (App, app, &all_apps, link) {
                if (!app_is_in_nap(app) && !app_is_at_rest(app))
                        return false;
                found |= app_is_in_nap(app);
        }
        return found;
}

bool apps_are_held(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_stopped(app) && hold_is_taken(&app->children.hold))
                        return true;
        return false;
}

void apps_mark_holds(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                hold_mark(&app->children.hold);
}

bool apps_have_earlier_holds(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_stopped(app) && hold_has_earlier(&app->children.hold))
                        return true;
        return false;
}

void apps_end_passive_streams(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                app_end_passive_streams(app);
}

void apps_stop(void) {
        stopping = true;
        kept_awake = false;
        LIST_FOREACH (App, app, &all_apps, link) {
                pressure_end_start(app);
                app_handle(app, APP_RETIRE);
                app_handle(app, APP_OUT_OF_TIME);
                children_hurry(&app->children, app->config->stop_timeout);
        }
}

void apps_close(void) {
        processes_close();
        companions_close();
        task_cancel(&review_of_all);
        LIST_FOREACH (App, app, &all_apps, link)
                app->successor = NULL;
        LIST_FOREACH (App, app, &all_apps, link)
                app_free(app);
        private_folder_remove();
}
