/* The actions of the lifecycle, and what systemd hears of them. */
#include "server/driver.h"

#include <inttypes.h>

#include "backend/closed-folders.h"
#include "backend/upstream.h"
#include "base/log.h"
#include "base/value.h"
#include "http/http.h"
#include "routing/router.h"
#include "server/control.h"
#include "server/drain.h"
#include "server/live.h"
#include "server/pause.h"
#include "server/probe.h"
#include "server/rollout.h"
#include "server/standstill.h"
#include "server/state.h"
#include "server/wake.h"
#include "sys/notify.h"

/* Nothing announces that a lock was released or a grace is over, so a stop looks this often. */
#define DRAIN_TICK (10 * MSEC)
/* How long new clients are first kept waiting for the last requests. It doubles each time. */
#define PAUSE_FIRST (100 * MSEC)
#define BROKEN_DRAIN_TIMEOUT SECOND
/* Every wait of a reload or stop has its own limit, so systemd's is pushed ahead while lull is alive. */
#define EXTEND_EVERY (2 * SECOND)
#define EXTEND_BY (10 * SECOND)

static void driver_review(Task *task);
static void review_activity(Task *task);
static void on_idle(Timer *timer);
static void on_tick(Timer *timer);
static void on_pause_over(Timer *timer);
static void on_deadline(Timer *timer);
static void on_extend(Timer *timer);

static struct {
        Task review, activity;
        Timer idle, tick, pause, deadline, extend;
        bool idle_elapsed, manager_listens;
        bool exits_early; /* it is lack of memory that has ended the idle time */
        Usec pause_span;
        bool renew_apps; /* someone wants that of the next reload */
        Release change;  /* that a wake has found, on its way to the rollout */
} driver = {
        .review.run = driver_review,
        .activity.run = review_activity,
        .idle.expired = on_idle,
        .tick.expired = on_tick,
        .pause.expired = on_pause_over,
        .deadline.expired = on_deadline,
        .extend.expired = on_extend,
};

static Usec drain_timeout(void) {
        return server.broken ? BROKEN_DRAIN_TIMEOUT : server_settings()->drain_timeout;
}

static int first_line_length(const char *text) {
        return (int) strcspn(text, "\n");
}

const char *driver_degraded(void) {
        static Error unheeded;
        const char *reason = live_degraded(!rollout_is_under_way());
        if (!reason && server.generation && folders_check_all(server.generation->config, &unheeded) < 0)
                reason = unheeded.text;
        return reason;
}

static void notify_ready(void) {
        const char *degraded = live_degraded(false);
        const char *problem = server.last_error ? server.last_error : degraded;
        const char *preface = server.last_error ? "; the last reload failed: " : "; degraded: ";
        (void) notify("READY=1\nSTATUS=Serving generation %" PRIu64 "%s%.*s", server.generation->number,
                      problem ? preface : "", problem ? first_line_length(problem) : 0,
                      problem ? problem : "");
        timer_stop(&driver.extend);
}

static void notify_stopping(void) {
        const char *status = server.broken && server.last_error ? server.last_error : "Stopping";
        driver.manager_listens = notify("STOPPING=1\nSTATUS=%.*s", first_line_length(status), status) > 0;
        on_extend(&driver.extend);
}

static void on_extend(Timer *timer) {
        (void) notify("EXTEND_TIMEOUT_USEC=%" PRIu64, EXTEND_BY);
        timer_start(timer, EXTEND_EVERY);
}

static void describe_live_release(Buffer *text) {
        buffer_printf(text, "generation %" PRIu64, server.generation->number);
        if (server_settings()->release_link)
                buffer_printf(text, ", release %s", live_release()->folder);
}

static void report_switch(ControlVerdict verdict, const char *flaw) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        describe_live_release(&text);
        log_info("reloaded: serving %s", buffer_data(&text));
        if (server_settings()->max_header_size > http_head_room()) {
                static const char note[] =
                        "the larger MaxHeaderSize= takes effect after a restart or a sleep";
                log_warning("%s", note);
                buffer_printf(&text, "; %s", note);
        }
        if (verdict == CONTROL_FLAWED)
                buffer_printf(&text, " is live, but %s", flaw);
        control_end_reload(verdict, buffer_data(&text));
}

static void report_reload(ControlVerdict verdict, const char *problem) {
        if (verdict == CONTROL_STOPPING) {
                control_end_reload(verdict, "the server is stopping");
                return;
        }
        free(TAKE(server.last_error));
        if (verdict != CONTROL_FAILED) {
                report_switch(verdict, problem);
                return;
        }
        server.last_error = strdup(problem);
        server.failed_reloads++;
        log_error("reload failed; generation %" PRIu64 " serves on", server.generation->number);
        log_lines(LOG_ERR, problem);
        control_end_reload(verdict, problem);
}

static void on_rollout_done(RolloutCause cause, ControlVerdict verdict, const char *problem) {
        if (cause != CAUSE_WAKE)
                report_reload(verdict, problem);
        else if (verdict == CONTROL_FLAWED)
                log_lines(LOG_WARNING, problem);
        pause_review(true);
        driver_note_activity();
        driver_review_soon();
        driver_handle(EVENT_RELOAD_DONE);
        if (server.stage == STAGE_SERVING && control_has_waiting_reload())
                driver_handle(EVENT_RELOAD);
}

static void begin_reload(void) {
        standstill_interrupt();
        if (release_exists(&driver.change)) {
                log_info("the config, a link or an environment file has changed: proving that first");
                rollout_begin_wake(&driver.change);
                return;
        }

        (void) notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64 "\nSTATUS=Reloading", loop_now());
        timer_start(&driver.extend, EXTEND_EVERY);
        ControlRequest request = CONTROL_RELOAD;
        char *folder = control_begin_reload(&request);
        if (folder) {
                rollout_begin_at(request == CONTROL_DEPLOY ? CAUSE_DEPLOY : CAUSE_ROLLBACK, folder);
                driver.renew_apps = control_has_waiting_reload();
        } else {
                rollout_begin_reload(!driver.renew_apps);
                driver.renew_apps = false;
        }
}

static void refuse_reloads(void) {
        rollout_stop();
        control_refuse_reloads();
}

static void begin_drain(void) {
        standstill_interrupt();
        if (!server.broken)
                log_info("stopping: %zu connection(s) open", http_count_connections());
        drain_begin(driver.manager_listens);
        driver.pause_span = PAUSE_FIRST;
        timer_start(&driver.deadline, drain_timeout());
        timer_start(&driver.tick, DRAIN_TICK);
        if (server.hooks.drain && !server.broken)
                server.hooks.drain(server.hooks.userdata);
}

static void resume_accepting(void) {
        drain_mark_earlier();
        http_set_accepting(true);
}

static void stop_accepting(void) {
        http_set_accepting(false);
}

static void time_pause(void) {
        timer_start(&driver.pause, driver.pause_span);
        driver.pause_span = usec_add(driver.pause_span, driver.pause_span);
}

static void stop_apps(void) {
        http_stop_accepting_for_good();
        timer_stop(&driver.tick);
        if (server.hooks.leave && !server.broken)
                server.hooks.leave(server.hooks.userdata);

        rollout_close();

        /* The apps first: they must see which requests they have not read. */
        apps_stop();
        probes_cancel();
        upstreams_close();
}

void driver_handle(ServerEvent event) {
        static const struct {
                unsigned flag;
                void (*act)(void);
        } actions[] = {
                { ACT_NOTIFY_READY, notify_ready },
                { ACT_BEGIN_RELOAD, begin_reload },
                { ACT_REFUSE_RELOADS, refuse_reloads },
                { ACT_NOTIFY_STOPPING, notify_stopping },
                { ACT_BEGIN_DRAIN, begin_drain },
                { ACT_ACCEPT, resume_accepting },
                { ACT_STOP_ACCEPTING, stop_accepting },
                { ACT_TIME_PAUSE, time_pause },
                { ACT_HAND_OVER, http_drain_hand_over },
                { ACT_CUT, http_drain_cut_all },
                { ACT_STOP_APPS, stop_apps },
        };
        Transition transition = lifecycle_step(server.stage, event);
        bool moved = transition.stage != server.stage;
        server.stage = transition.stage;
        for (size_t i = 0; i < ELEMENTS(actions); i++)
                if (transition.actions & actions[i].flag)
                        actions[i].act();
        if (moved)
                driver_review_soon();
}

void driver_reload(bool keep_apps) {
        driver.renew_apps |= !keep_apps;
        driver_handle(EVENT_RELOAD);
}

/* Nothing would start a server again that has bound a listener itself. */
static bool server_may_sleep(void) {
        for (size_t i = 0; i < server.sockets.n_listeners; i++)
                if (server.sockets.listeners[i].bound_here)
                        return false;
        return !server.hooks.supervised && pause_allows_exit();
}

static void review_idleness(void) {
        if (!driver.idle_elapsed || http_count_connections() > 0 || server.holds > 0 || !server_may_sleep() ||
            control_has_clients() || !apps_are_at_rest() || http_has_backlog())
                return;
        if (driver.exits_early)
                log_info("exiting: idle, and memory is short");
        else
                log_info("exiting: idle for %s", format_span(server_settings()->idle_timeout).text);
        driver_handle(EVENT_IDLE);
}

/* Another rollout has the last word on the apps, and in a stop the live release has to do. */
bool driver_wake(void) {
        if (server.stage != STAGE_SERVING || pause_is_set() || standstill_is_under_way())
                return false;
        if (live_find_change(&driver.change))
                driver_handle(EVENT_RELOAD);
        return true;
}

/* A pause is the time for changes, so its end is a wake. */
static void on_resumed(void) {
        (void) driver_wake();
        if (!rollout_is_under_way())
                generation_resume(server.generation);
}

void driver_pause(bool paused) {
        standstill_interrupt();
        pause_set(paused);
        driver_note_activity();
        driver_review_soon();
}

void driver_keep_awake(Usec span) {
        bool has_sleeper = false;
        for (size_t i = 0; i < server.generation->config->n_apps; i++)
                has_sleeper |= app_is_asleep(server.generation->apps[i]);
        if (has_sleeper)
                (void) driver_wake();
        wake_ask(span);
        driver_note_activity();
        driver_review_soon();
}

static bool server_starts_apps(void) {
        const Config *config = server.generation->config;
        for (size_t i = 0; i < config->n_apps; i++)
                if (!app_config_is_unmanaged(&config->apps[i]))
                        return true;
        return false;
}

/* For `lull history`, the service is awake while one of its apps is, or, if lull starts none, while lull
 * runs.
 */
static void review_activity(Task *task) {
        wake_log_activity(server_starts_apps() ? apps_activity() : ACTIVITY_AWAKE);
        live_note_apps(apps_activity() != ACTIVITY_ASLEEP);
}

static void driver_review(Task *task) {
        wake_review();
        pause_review(!rollout_is_under_way());
        standstill_review();
        ServerEvent event = EVENTS;
        if (server.stage == STAGE_SERVING)
                review_idleness();
        else if (server.stage == STAGE_LAME_DUCK || server.stage == STAGE_CLOSING)
                event = drain_assess();
        else if (server.stage == STAGE_FINISHING)
                event = drain_enforce(drain_timeout());
        else if (server.stage == STAGE_STOPPING_APPS && apps_are_at_rest())
                event = EVENT_APPS_GONE;
        if (event != EVENTS)
                driver_handle(event);
}

void driver_review_soon(void) {
        task_post(&driver.review);
}

void driver_note_activity(void) {
        driver.idle_elapsed = false;
        driver.exits_early = false;
        timer_start(&driver.idle, server_settings()->idle_timeout);
}

static void on_idle(Timer *timer) {
        driver.idle_elapsed = true;
        driver_review_soon();
}

static void on_tick(Timer *timer) {
        timer_start(timer, DRAIN_TICK);
        driver_review_soon();
}

static void on_pause_over(Timer *timer) {
        driver_handle(EVENT_PAUSE_OVER);
}

static void on_deadline(Timer *timer) {
        driver_handle(EVENT_DEADLINE);
}

static void on_apps_changed(void) {
        router_review();
        rollout_review();
        driver_review_soon();
}

static void on_app_moved(void) {
        task_post(&driver.activity);
}

static void on_app_slept_early(void) {
        if (driver.idle_elapsed || server_settings()->idle_timeout == FOREVER)
                return;
        driver.idle_elapsed = true;
        driver.exits_early = true;
}

void driver_open(void) {
        apps_open(&(AppHooks){ .changed = on_apps_changed,
                               .probe = probe_start,
                               .moved = on_app_moved,
                               .slept_early = on_app_slept_early });
        rollout_open(&(RolloutHooks){ .progress = control_report, .done = on_rollout_done });
}

/* A change whose proof starts an app waits for the first visitor, as the app itself would. So neither a
 * monitor nor `lull reload` starts one for a proof that nobody needs. */
static bool change_waits_for_visitor(const Release *change) {
        const Config *config = change->config;
        bool starts_app = false;
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                if (!release_changes_app(change, live_release(), app))
                        continue;
                const AppConfig *before = config_find_app(live_release()->config, app->name);
                if (app->always_on || (before && before->always_on))
                        return false;
                starts_app = true;
        }
        return starts_app;
}

void driver_start(Release *change) {
        notify_open();
        if (server.broken) {
                driver_handle(EVENT_STOP);
                return;
        }
        pause_open(&(PauseHooks){ .changed = driver_review_soon, .resumed = on_resumed });
        if (release_exists(change) && !pause_is_set() && !change_waits_for_visitor(change)) {
                release_move(&driver.change, change);
                driver_handle(EVENT_RELOAD);
        } else {
                if (release_exists(change))
                        router_wake_at_next_request();
                generation_resume(server.generation);
        }
        pause_review(!rollout_is_under_way());

        task_post(&driver.activity);
        if (!server_starts_apps() && server.sockets.n_connections == 0 && http_has_backlog())
                router_log_next_as_wake(server.started_at);
        driver_note_activity();
        notify_ready();
}

void driver_close(void) {
        Timer *timers[] = { &driver.idle, &driver.tick, &driver.pause, &driver.deadline, &driver.extend };
        for (size_t i = 0; i < ELEMENTS(timers); i++)
                timer_stop(timers[i]);
        standstill_close();
        wake_close();
        task_cancel(&driver.review);
        task_cancel(&driver.activity);
        wake_log_activity(ACTIVITY_ASLEEP);
        notify_close();
}

const char *driver_awake_because(void) {
        if (stage_is_stopping(server.stage))
                return "draining";
        if (server.stage != STAGE_SERVING)
                return "reload";
        if (http_has_open_request())
                return "request";
        if (server.holds > 0 || apps_are_held())
                return "hold";
        if (wake_is_running())
                return "lull wake";
        if (!apps_are_at_rest())
                return apps_are_napping() ? "nap" : "app";
        if (server.hooks.supervised)
                return "supervised";
        if (!server_may_sleep())
                return pause_allows_exit() ? "--listen" : "pause";
        return driver.idle_elapsed && http_count_connections() > 0 ? "connection" : "idle timer";
}

Usec driver_sleeps_in(void) {
        if (server.stage != STAGE_SERVING || http_has_open_request() || server.holds > 0 ||
            !server_may_sleep() || wake_is_running())
                return FOREVER;
        Usec longest = driver.idle_elapsed ? 0 : timer_remaining(&driver.idle);
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                AppStatus app;
                app_get_status(server.generation->apps[i], &app);
                if (app.awake_because)
                        longest = MAX(longest, app.sleeps_in);
        }
        return longest == 0 && http_count_connections() > 0 ? FOREVER : longest;
}
