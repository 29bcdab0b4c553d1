/* The actions of the lifecycle, and what systemd hears of them. */
#include "server/driver.h"

#include <inttypes.h>

#include "backend/upstream.h"
#include "base/log.h"
#include "base/value.h"
#include "http/http.h"
#include "server/activity.h"
#include "server/control.h"
#include "server/drain.h"
#include "server/fallback.h"
#include "server/pause.h"
#include "server/probe.h"
#include "server/reload.h"
#include "server/state.h"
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
static void on_idle(Timer *timer);
static void on_tick(Timer *timer);
static void on_pause_over(Timer *timer);
static void on_deadline(Timer *timer);
static void on_extend(Timer *timer);

static struct {
        Task review;
        Timer idle, tick, pause, deadline, extend;
        bool idle_elapsed, manager_listens;
        Usec pause_span;
        bool renew_apps; /* someone wants that of the next reload */
        bool trial_due;  /* an app waits for its changed code to be proved */
        ReloadKind reloading;
} driver = {
        .review.run = driver_review,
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

static void notify_ready(void) {
        const char *degraded = fallback_reason();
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

static void report_reload(const char *problem) {
        free(server.last_error);
        server.last_error = problem ? strdup(problem) : NULL;
        if (problem) {
                server.failed_reloads++;
                log_error("reload failed; generation %" PRIu64 " serves on", server.generation->number);
                log_lines(LOG_ERR, problem);
                control_end_reload(CONTROL_FAILED, problem);
                return;
        }

        CLEANUP(buffer_release) Buffer success = { 0 };
        buffer_printf(&success, "generation %" PRIu64, server.generation->number);
        if (server.generation->config->release_folder)
                buffer_printf(&success, ", release %s", server.generation->config->release_folder);
        log_info("reloaded: serving %s", buffer_data(&success));
        if (server_settings()->max_header_size > http_head_room()) {
                static const char note[] =
                        "the larger MaxHeaderSize= takes effect after a restart or a sleep";
                log_warning("%s", note);
                buffer_printf(&success, "; %s", note);
        }
        control_end_reload(CONTROL_OK, buffer_data(&success));
}

static void reload_done(const char *problem) {
        if (driver.reloading != RELOAD_WAKE)
                report_reload(problem);
        driver.reloading = RELOAD_ALL;
        (void) pause_enforce();
        driver_note_activity();
        driver_handle(EVENT_RELOAD_DONE);
        if (server.stage == STAGE_SERVING && control_has_waiting_reload())
                driver_handle(EVENT_RELOAD);
}

static void reload_progressed(const char *step) {
        control_report(CONTROL_STEP, step);
}

static void reload_proved(void) {
        control_report(CONTROL_PROVED, "");
}

static void begin_reload(void) {
        static const ReloadHooks hooks = { reload_progressed, reload_proved, reload_done };
        if (driver.reloading == RELOAD_WAKE) {
                log_info("the config, a link or an environment file has changed: proving that first");
                reload_begin(RELOAD_WAKE, NULL, &hooks);
                return;
        }

        (void) notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64 "\nSTATUS=Reloading", loop_now());
        timer_start(&driver.extend, EXTEND_EVERY);
        ControlRequest request = CONTROL_RELOAD;
        const char *folder = control_begin_reload(&request);
        if (folder) {
                driver.reloading = request == CONTROL_DEPLOY ? RELOAD_DEPLOY : RELOAD_ROLLBACK;
        } else {
                driver.reloading = driver.renew_apps ? RELOAD_ALL : RELOAD_KEEP_APPS;
        }
        driver.renew_apps = folder && control_has_waiting_reload();
        reload_begin(driver.reloading, folder, &hooks);
}

static void refuse_reloads(void) {
        reload_abandon();
        (void) pause_enforce();
        control_refuse_reloads();
}

static void begin_drain(void) {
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
        return !server.hooks.supervised && (!pause_is_set() || pause_is_recorded());
}

static void review_idleness(void) {
        if (!driver.idle_elapsed || http_count_connections() > 0 || server.holds > 0 || !server_may_sleep() ||
            control_has_clients() || !apps_are_at_rest() || http_has_backlog())
                return;
        log_info("exiting: idle for %s", format_span(server_settings()->idle_timeout).text);
        driver_handle(EVENT_IDLE);
}

void driver_pause(bool paused) {
        bool was_paused = pause_is_set();
        pause_set(paused);
        if (was_paused && !paused) {
                control_end_pause(CONTROL_FAILED, "the service was resumed meanwhile");
                if (!stage_is_reloading(server.stage))
                        generation_resume(server.generation);
        }
        driver_note_activity();
        driver_review_soon();
}

/* A reload that is under way has the last word on the apps. After it, one that still wants to start asks
 * again. */
static void review_apps(void) {
        if (stage_is_reloading(server.stage))
                return;
        if (pause_enforce())
                control_end_pause(CONTROL_OK, "paused");
        if (!driver.trial_due || pause_is_set() || server.stage >= STAGE_STOPPING_APPS)
                return;

        driver.trial_due = false;
        bool has_changed = fallback_wants_trial();
        if (has_changed && server.stage == STAGE_SERVING) {
                driver.reloading = RELOAD_WAKE;
                driver_handle(EVENT_RELOAD);
                return;
        }
        if (has_changed)
                fallback_retreat();
        generation_resume(server.generation);
}

static void driver_review(Task *task) {
        review_apps();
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
        reload_review();
        driver_review_soon();
}

/* Someone else's server has no code here to change, and wakes too often to look. */
static void on_app_waking(App *app) {
        if ((app_config(app)->connect.length > 0 && fallback_is_current()) || !fallback_wants_trial())
                return;
        app_pause(app, server_settings()->drain_timeout);
        driver.trial_due = true;
        driver_review_soon();
}

void driver_open(void) {
        apps_open(&(AppHooks){ .changed = on_apps_changed,
                               .probe = probe_start,
                               .waking = on_app_waking,
                               .moved = activity_review_soon });
}

void driver_start(void) {
        notify_open();
        if (server.broken) {
                driver_handle(EVENT_STOP);
                return;
        }
        generation_resume(server.generation);
        (void) pause_enforce();
        activity_open();
        driver_note_activity();
        notify_ready();
}

void driver_close(void) {
        Timer *timers[] = { &driver.idle, &driver.tick, &driver.pause, &driver.deadline, &driver.extend };
        for (size_t i = 0; i < ELEMENTS(timers); i++)
                timer_stop(timers[i]);
        task_cancel(&driver.review);
        activity_close();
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
        if (!apps_are_at_rest())
                return apps_are_napping() ? "nap" : "app";
        if (!server_may_sleep())
                return server.hooks.supervised ? "supervised" : pause_is_set() ? "pause" : "--listen";
        return driver.idle_elapsed && http_count_connections() > 0 ? "connection" : "idle timer";
}

Usec driver_sleeps_in(void) {
        if (server.stage != STAGE_SERVING || http_has_open_request() || server.holds > 0 ||
            !server_may_sleep())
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
