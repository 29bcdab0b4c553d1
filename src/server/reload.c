/* The steps of a reload. */
#include "server/reload.h"

#include <assert.h>
#include <limits.h>

#include "base/log.h"
#include "base/value.h"
#include "server/fallback.h"
#include "server/pause.h"
#include "server/state.h"

#define SWITCH_LINK_TIMEOUT (10 * SECOND)

/* Apps that overlap come first, so that their failure costs those with Replace=stop-first nothing. */
typedef enum Step {
        STEP_NONE,
        STEP_LOAD,
        STEP_DEPLOY_BESIDE,
        STEP_PROVE_BESIDE,
        STEP_STOP_OLD,
        STEP_DEPLOY_INSTEAD,
        STEP_PROVE_INSTEAD,
        STEP_ASK_FOR_LINK,
        STEP_AWAIT_LINK,
        STEP_SWITCH,
} Step;

static void reload_advance(Task *task);
static void reload_time_out(Timer *timer);
static void reload_deployed(Commands *commands, const char *problem);

static struct {
        Step step;
        ReloadKind kind;
        char *folder;
        ReloadHooks hooks;
        Task task;
        Timer timer; /* for ExecDeploy=, or for the link */

        Generation *next;
        Release release;  /* of `next`; none while it has not been captured */
        size_t deploying; /* the index of the app whose ExecDeploy= runs, or is next */
        Commands commands;
} reload = { .task.run = reload_advance, .timer.expired = reload_time_out, .commands.done = reload_deployed };

PRINTF(1, 2) static void report_progress(const char *format, ...) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&text, format, arguments);
        va_end(arguments);
        reload.hooks.progress(buffer_data(&text));
}

static App *predecessor_of(const App *app) {
        return generation_find_app(server.generation, app_config(app)->name);
}

/* Whether it is new, and starts `instead` of an old copy or else beside it. */
static bool app_takes_turn(const App *app, bool instead) {
        const App *predecessor = predecessor_of(app);
        return predecessor != app &&
               instead == (predecessor && app_config(app)->replace == REPLACE_STOP_FIRST);
}

static void reload_end(void) {
        reload.step = STEP_NONE;
        task_cancel(&reload.task);
        timer_stop(&reload.timer);
        commands_cancel(&reload.commands);
        release_clear(&reload.release);
        free(TAKE(reload.folder));
        if (reload.next)
                generation_discard(TAKE(reload.next), server.generation);
        generation_resume(server.generation);
}

void reload_abandon(void) {
        if (reload.step != STEP_NONE)
                reload_end();
}

static void explain_no_way_back(Buffer *message) {
        buffer_append_text(
                message,
                "\nNo link or setting has changed since the last proof, so there is nothing to go back to: "
                "once the running copy sleeps, the next wake starts what is on disk. Code that was changed in "
                "place has to be put back.");
        const char *previous = fallback_good_release()->previous;
        if (previous)
                buffer_printf(message,
                              " If a wake has already followed a new link, the release before is %s.",
                              previous);
}

/* A deploy that fails has changed nothing on disk. Any other reload has tried what is there. */
static void reload_fail(const char *problem) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        buffer_append_text(&message, problem);
        CLEANUP(release_clear) Release tried = { 0 };
        release_move(&tried, &reload.release);
        bool blames_disk = !reload.folder && !pause_is_set();
        reload_end();

        if (blames_disk && !fallback_refuse(&tried, buffer_data(&message)) &&
            release_equal(&tried, fallback_good_release()))
                explain_no_way_back(&message);
        reload.hooks.done(buffer_error(&message) < 0 ? "out of memory" : buffer_data(&message));
}

static void reload_fail_for(const App *app) {
        reload_fail(app_last_error(app) ? app_last_error(app) : "out of memory");
}

static bool next_keeps_an_app(void) {
        for (size_t i = 0; i < reload.next->config->n_apps; i++)
                if (predecessor_of(reload.next->apps[i]) == reload.next->apps[i])
                        return true;
        return false;
}

/* Code that was not started anew has not been proved. So what is recorded is the new config with the links
 * that worked. */
static int capture_with_kept_apps(Error *error) {
        const Release *good = fallback_good_release();
        CLEANUP(config_unrefp) Config *copy = NULL;
        int r = config_copy(reload.next->config, &copy, error);
        if (r >= 0)
                r = pins_apply(&good->pins, copy, error);
        if (r >= 0)
                r = release_capture(copy, &reload.release, error);
        for (size_t i = 0; i < good->pins.links.count && r >= 0; i++)
                r = pins_add(&reload.release.pins, good->pins.links.items[i], good->pins.folders.items[i],
                             error);
        if (r >= 0 && good->folder && !reload.release.folder &&
            !(reload.release.folder = strdup(good->folder)))
                r = error_set(error, -ENOMEM, "%m");
        return r;
}

static Keep reload_keeps(void) {
        /* Apps that have yet to be proved are not worth keeping. */
        bool proved = fallback_is_current() || !release_exists(fallback_good_release());
        return reload.kind == RELOAD_KEEP_APPS && proved ? KEEP_UNCHANGED : KEEP_NONE;
}

static int reload_load(Error *error) {
        if (pause_is_set())
                return error_set(error, -EBUSY,
                                 "the service is paused, and no app may start; `lull resume` ends that");
        CLEANUP(config_unrefp) Config *config = NULL;
        int r = 0;
        if (reload.kind == RELOAD_WAKE)
                config = config_ref(server.generation->config);
        else
                r = fallback_read_config(reload.folder, &config, error);
        if (r < 0)
                return r;
        if (config->n_routes == 0 && server.generation->config->n_routes > 0 && !server.hooks.claim)
                return error_set(error, -EINVAL,
                                 "%s has no [Route] any more; to answer every request with 404, "
                                 "write [Route /] and Deny=yes",
                                 server.config_path);

        r = generation_new(config, server.generation, reload_keeps(), &reload.next);
        if (r < 0)
                return error_set(error, r, "%m");
        if (reload.kind == RELOAD_WAKE)
                reload.next->number = server.generation->number;
        if (reload.kind == RELOAD_KEEP_APPS && next_keeps_an_app())
                return capture_with_kept_apps(error);
        return release_capture(config, &reload.release, error);
}

/* Runs the apps' ExecDeploy= one after the other. Returns true once all have. */
static bool reload_deploy(bool instead) {
        if (reload.kind == RELOAD_ROLLBACK || reload.kind == RELOAD_WAKE)
                return true;
        if (commands_are_running(&reload.commands))
                return false;
        for (; reload.deploying < reload.next->config->n_apps; reload.deploying++) {
                App *app = reload.next->apps[reload.deploying];
                const AppConfig *config = app_config(app);
                if (!config->exec_deploy || !app_takes_turn(app, instead))
                        continue;
                report_progress("running ExecDeploy= of app %s", config->name);
                app_run_commands(app, &reload.commands, "ExecDeploy", config->exec_deploy);
                timer_start(&reload.timer, config->deploy_timeout);
                return false;
        }
        reload.deploying = 0;
        return true;
}

static void reload_deployed(Commands *commands, const char *problem) {
        App *app = reload.next->apps[reload.deploying++];
        timer_stop(&reload.timer);
        if (!problem) {
                reload_review();
                return;
        }
        app_set_error(app, "was not deployed: %s", problem);
        reload_fail_for(app);
}

static void reload_prove(bool instead) {
        for (size_t i = 0; i < reload.next->config->n_apps; i++) {
                App *app = reload.next->apps[i];
                if (!app_takes_turn(app, instead))
                        continue;
                report_progress("starting app %s, and waiting for its answer", app_config(app)->name);
                app_begin_trial(app);
        }
}

/* Returns true once all of them have stopped. */
static bool reload_stop_predecessors(void) {
        bool stopped = true;
        for (size_t i = 0; i < reload.next->config->n_apps; i++) {
                if (!app_takes_turn(reload.next->apps[i], true))
                        continue;
                App *old = predecessor_of(reload.next->apps[i]);
                app_pause(old, reload.next->config->server.drain_timeout);
                stopped &= app_is_at_rest(old);
        }
        return stopped;
}

/* The link alone says whether a deploy has happened, so the server and the command cannot disagree on it,
 * whichever of them is killed. */
static int reload_confirm_link(Error *error) {
        const Config *config = reload.next->config;
        char folder[PATH_MAX];
        if (realpath(config->server.release_link, folder) && streq(folder, config->release_folder))
                return 0;
        return error_set(error, -ECANCELED, "%s was not switched to %s", config->server.release_link,
                         config->release_folder);
}

static int reload_switch(Error *error) {
        int r = reload.folder ? reload_confirm_link(error) : 0;
        if (r >= 0 && server.hooks.reload && reload.kind != RELOAD_WAKE)
                r = server.hooks.reload(server.hooks.userdata, error);
        if (r < 0)
                return r;
        server_switch_generation(TAKE(reload.next));
        fallback_accept(&reload.release, reload.kind != RELOAD_WAKE);
        reload_end();
        reload.hooks.done(NULL);
        return 0;
}

/* Returns 1 if it moved on to the next step, 0 if it must wait or is over, or an error. */
static int reload_step(Error *error) {
        int r = 0;
        switch (reload.step) {
        case STEP_NONE:
                return 0;
        case STEP_LOAD:
                r = reload_load(error);
                break;
        case STEP_DEPLOY_BESIDE:
        case STEP_DEPLOY_INSTEAD:
                if (!reload_deploy(reload.step == STEP_DEPLOY_INSTEAD))
                        return 0;
                break;
        case STEP_PROVE_BESIDE:
        case STEP_PROVE_INSTEAD:
                reload_prove(reload.step == STEP_PROVE_INSTEAD);
                break;
        case STEP_STOP_OLD:
                if (!reload_stop_predecessors())
                        return 0;
                break;
        case STEP_ASK_FOR_LINK:
                if (reload.folder) {
                        timer_start(&reload.timer, SWITCH_LINK_TIMEOUT);
                        reload.hooks.proved();
                        log_info("%s is proved; waiting for ReleaseLink= to be switched", reload.folder);
                }
                break;
        case STEP_AWAIT_LINK:
                if (timer_remaining(&reload.timer) != FOREVER)
                        return 0;
                break;
        case STEP_SWITCH:
                return reload_switch(error);
        }
        reload.step++;
        return r < 0 ? r : 1;
}

/* An app that has passed can still fail, while another is being proved. */
static const App *reload_find_app(Proof proof) {
        for (size_t i = 0; reload.next && i < reload.next->config->n_apps; i++)
                if (app_proof(reload.next->apps[i]) == proof)
                        return reload.next->apps[i];
        return NULL;
}

static void reload_advance(Task *task) {
        Error error;
        int r = 1;
        while (r > 0) {
                const App *failed = reload_find_app(PROOF_FAILED);
                if (failed) {
                        reload_fail_for(failed);
                        return;
                }
                r = reload_find_app(PROOF_PENDING) ? 0 : reload_step(&error);
        }
        if (r < 0)
                reload_fail(error.text);
}

static void reload_time_out(Timer *timer) {
        if (!commands_are_running(&reload.commands)) {
                reload_review();
                return;
        }
        App *app = reload.next->apps[reload.deploying];
        app_set_error(app, "was not deployed: ExecDeploy= took longer than DeployTimeoutSec=%s",
                      format_span(app_config(app)->deploy_timeout).text);
        reload_fail_for(app);
}

void reload_check_link(void) {
        if (reload.step != STEP_ASK_FOR_LINK && reload.step != STEP_AWAIT_LINK)
                return;
        timer_stop(&reload.timer);
        reload_review();
}

void reload_review(void) {
        if (reload.step != STEP_NONE)
                task_post(&reload.task);
}

void reload_begin(ReloadKind kind, const char *folder, const ReloadHooks *hooks) {
        assert(reload.step == STEP_NONE &&
               (folder != NULL) == (kind == RELOAD_DEPLOY || kind == RELOAD_ROLLBACK));
        reload.step = STEP_LOAD;
        reload.kind = kind;
        reload.folder = folder ? strdup(folder) : NULL;
        reload.hooks = *hooks;
        reload.deploying = 0;
        reload_review();
}
