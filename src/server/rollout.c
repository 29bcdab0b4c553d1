/* The work of a rollout's phases, and the actions of its table. */
#include "server/rollout.h"

#include <assert.h>
#include <limits.h>

#include "apps/idleness.h"
#include "base/log.h"
#include "base/value.h"
#include "routing/router.h"
#include "server/checks.h"
#include "server/followers.h"
#include "server/live.h"
#include "server/pause.h"
#include "server/state.h"

#define SWITCH_LINK_TIMEOUT (10 * SECOND)
#define WORKER_POLL (50 * MSEC)
#define MIGRATION_POLL (10 * MSEC)

/* What the work of a phase returns, besides a negative errno. */
enum {
        WORK_GOES_ON,
        WORK_DONE,
};

static void rollout_advance(Task *task);
static void rollout_time_up(Timer *expired);
static void rollout_look_at_migration(Timer *look);
static void rollout_migrated(Commands *commands, const char *problem);
static void rollout_echo(const char *line, size_t size);
static void rollout_synced(Background *background, int result);

typedef struct Rollout {
        RolloutState state;
        bool has_begun_phase;
        bool keeps_apps;
        char *folder;      /* of a deploy or rollback */
        bool is_abandoned; /* by the command that was to switch the link */

        Release candidate; /* until the switch */
        Generation *next;  /* likewise */
        bool needs_record;
        Usec began_proof, proof_took;

        size_t migrating; /* the index of the app whose ExecDeploy= runs, or is next */
        char *stray;      /* how that has been seen to run the old code; or NULL */
        App *failed;      /* of `next`; borrowed */
        int sync_result;
} Rollout;

static Rollout rollout;
static RolloutHooks hooks;
static Task advance = { .run = rollout_advance };
static Timer timer = { .expired = rollout_time_up }; /* of the phase */
static Timer migration_look = { .expired = rollout_look_at_migration };
static Commands migration = { .done = rollout_migrated, .echo = rollout_echo };
static Background sync_of_records = { .done = rollout_synced };

PRINTF(1, 2) static void report_step(const char *format, ...) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&text, format, arguments);
        va_end(arguments);
        hooks.progress(CONTROL_STEP, buffer_data(&text));
}

static void rollout_echo(const char *line, size_t size) {
        report_step("  %.*s", (int) size, line);
}

static App *predecessor_of(const App *app) {
        return generation_find_app(server.generation, app_config(app)->name);
}

/* Whether it is new, and starts `alone`, in place of an old copy, or else beside it. */
static bool app_takes_turn(const App *app, bool alone) {
        const App *predecessor = predecessor_of(app);
        return predecessor != app && alone == (predecessor && app_config(app)->replace == REPLACE_STOP_FIRST);
}

static bool phase_is_alone(void) {
        return rollout.state.phase == ROLLOUT_MIGRATING_ALONE || rollout.state.phase == ROLLOUT_PROVING_ALONE;
}

static int fail_for(App *app, Error *error) {
        rollout.failed = app;
        return error_set(error, -EREMOTEIO, "app %s has failed", app_config(app)->name);
}

/* A wake must not hold a fault against a change that the live release has too: nobody has asked for it, and
 * nothing would be gained. */
static int rollout_check(int (*check)(const Release *, const Release *, Error *), Error *error) {
        const Release *live = live_release();
        Error old_fault;
        int r = check(&rollout.candidate, live, error);
        if (r < 0 && rollout.state.cause == CAUSE_WAKE && check(live, live, &old_fault) < 0 &&
            streq(old_fault.text, error->text))
                return 0;
        return r;
}

static bool config_has_migration(const Config *config) {
        for (size_t i = 0; i < config->n_apps; i++)
                if (config->apps[i].exec_deploy)
                        return true;
        return false;
}

static int check_rollback(Error *error) {
        const Release *live = live_release();
        const char *folder = rollout.candidate.folder;
        if (!config_has_migration(rollout.candidate.config) || release_has_folder(live, folder) ||
            (live->previous && streq(folder, live->previous)) ||
            releases_have_staged(live_releases(), &rollout.candidate))
                return 0;
        return error_set(error, -EPERM, "ExecDeploy= is not on record as passed in %s; deploy that folder",
                         folder);
}

static int capture_candidate(Error *error) {
        if (pause_is_set())
                return error_set(error, -EBUSY,
                                 "the service is paused, and no app may start; `lull resume` ends that");
        CLEANUP(buffer_release) Buffer warnings = { 0 };
        Capture capture = { server.config_path, live_release(), rollout.folder,
                            .keeps_apps = rollout.keeps_apps, .warnings = &warnings };
        int r = release_capture(&capture, &rollout.candidate, error);
        log_lines(LOG_WARNING, buffer_data(&warnings));
        return r;
}

static bool candidate_keeps(const AppConfig *app) {
        bool renews_all = rollout.state.cause != CAUSE_WAKE && !rollout.keeps_apps;
        return !renews_all && !release_changes_app(&rollout.candidate, live_release(), app);
}

static int work_capture(Error *error) {
        Release *candidate = &rollout.candidate;
        int r = release_exists(candidate) ? 0 : capture_candidate(error);
        if (rollout.state.cause == CAUSE_RELOAD && !release_equal(candidate, live_release()))
                live_secure();
        if (r >= 0)
                r = rollout_check(release_check_settings, error);
        if (r >= 0 && rollout.state.cause == CAUSE_ROLLBACK)
                r = check_rollback(error);
        if (r >= 0)
                r = release_follow(candidate, live_release(), error);
        if (r < 0)
                return r;

        r = generation_new(candidate->config, server.generation, candidate_keeps, &rollout.next);
        if (r < 0)
                return error_set(error, r, "%m");
        rollout.needs_record =
                live_releases()->records && !(live_is_recorded() && release_equal(candidate, live_release()));
        if (rollout.state.cause != CAUSE_WAKE)
                return WORK_DONE;

        /* The apps that it does not touch need not wait, unless they have requests from before it was found.
         */
        rollout.next->number = server.generation->number;
        for (size_t i = 0; i < candidate->config->n_apps; i++) {
                App *app = rollout.next->apps[i];
                AppStatus status;
                app_get_status(app, &status);
                if (predecessor_of(app) == app && status.queued == 0)
                        app_resume(app);
        }
        router_expect(candidate->config, rollout.next->apps);
        return WORK_DONE;
}

/* Runs the apps' ExecDeploy= one after the other. */
static int work_migrate(Error *error) {
        if (!rollout.has_begun_phase)
                rollout.migrating = 0;
        if (commands_are_running(&migration))
                return WORK_GOES_ON;
        if (rollout.stray)
                return error_set(error, -EINVAL, "%s", rollout.stray);
        for (; rollout.migrating < rollout.next->config->n_apps; rollout.migrating++) {
                App *app = rollout.next->apps[rollout.migrating];
                const AppConfig *config = app_config(app);
                if (!config->exec_deploy || !app_takes_turn(app, phase_is_alone()))
                        continue;
                if (!app_prepare_for_commands(app))
                        return WORK_GOES_ON;
                report_step("running ExecDeploy= of app %s", config->name);
                app_run_commands(app, &migration, "ExecDeploy", config->exec_deploy);
                timer_start(&timer, config->deploy_timeout);
                if (release_awaits_link(&rollout.candidate))
                        timer_start(&migration_look, MIGRATION_POLL);
                return WORK_GOES_ON;
        }
        return WORK_DONE;
}

/* No process of a migration stays to be inspected. One that strays may still end, as half would be worse. */
static void rollout_look_at_migration(Timer *look) {
        Error error;
        if (app_check_followers(&rollout.candidate, rollout.next->apps[rollout.migrating], true, &error) <
                    0 &&
            (rollout.stray = strdup(error.text)))
                report_step("ExecDeploy= runs the old code, so the deploy fails once it has ended");
        else
                timer_start(look, MIGRATION_POLL);
}

static void rollout_migrated(Commands *commands, const char *problem) {
        App *app = rollout.next->apps[rollout.migrating++];
        timer_stop(&migration_look);
        timer_stop(&timer);
        if (problem) {
                app_set_error(app, CONTROL_NOT_DEPLOYED "%s", problem);
                rollout.failed = app;
        }
        rollout_review();
}

static App *find_app_with(Proof proof) {
        for (size_t i = 0; rollout.next && i < rollout.next->config->n_apps; i++)
                if (app_proof(rollout.next->apps[i]) == proof)
                        return rollout.next->apps[i];
        return NULL;
}

static int work_prove(Error *error) {
        if (!rollout.has_begun_phase) {
                rollout.began_proof = loop_now();
                for (size_t i = 0; i < rollout.next->config->n_apps; i++) {
                        App *app = rollout.next->apps[i];
                        if (!app_takes_turn(app, phase_is_alone()))
                                continue;
                        report_step(CONTROL_STEP_STARTING "%s, and waiting for its answer",
                                    app_config(app)->name);
                        app_begin_trial(app);
                }
        }
        if (find_app_with(PROOF_PENDING))
                return WORK_GOES_ON;
        rollout.proof_took = MAX(rollout.proof_took, loop_now() - rollout.began_proof);
        return WORK_DONE;
}

static int work_stop_old(Error *error) {
        bool stopped = true;
        for (size_t i = 0; i < rollout.next->config->n_apps; i++) {
                if (!app_takes_turn(rollout.next->apps[i], true))
                        continue;
                App *old = predecessor_of(rollout.next->apps[i]);
                app_pause(old, rollout.next->config->server.drain_timeout);
                stopped &= app_is_at_rest(old);
        }
        if (!stopped)
                return WORK_GOES_ON;
        int r = apps_check_units_stopped(error);
        return r < 0 ? r : WORK_DONE;
}

static int work_inspect(Error *error) {
        int r = rollout_check(release_check_folders, error);
        for (size_t i = 0; i < rollout.next->config->n_apps && r >= 0; i++)
                if (predecessor_of(rollout.next->apps[i]) != rollout.next->apps[i])
                        r = app_check_followers(&rollout.candidate, rollout.next->apps[i], false, error);
        return r < 0 ? r : WORK_DONE;
}

static void rollout_synced(Background *background, int result) {
        rollout.sync_result = result;
        rollout_review();
}

static int work_sync(Error *error) {
        const char *records = live_releases()->records;
        if (!rollout.needs_record)
                return WORK_DONE;
        int r = rollout.has_begun_phase ? 0 : records_sync(records, &sync_of_records, error);
        if (r < 0)
                return r;
        if (background_is_running(&sync_of_records))
                return WORK_GOES_ON;
        if (rollout.sync_result < 0)
                return error_set(error, rollout.sync_result, "cannot sync %s: %m", records);
        return WORK_DONE;
}

/* All that can fail for lack of room fails here, before the link has moved. */
static int work_stage(Error *error) {
        int r = 0;
        if (rollout.needs_record && !rollout.has_begun_phase)
                r = release_write(live_releases()->records, &record_candidate, &rollout.candidate, error);
        if (r >= 0)
                r = work_sync(error);
        if (r < 0)
                return error_set(error, r, "the release cannot be recorded, so it does not go live: %s",
                                 error->text);
        return r;
}

/* The link alone says whether a deploy has happened, so the server and the command cannot disagree on it,
 * whichever of them is killed. */
static int work_await_link(Error *error) {
        const Release *candidate = &rollout.candidate;
        if (!rollout.has_begun_phase) {
                timer_start(&timer, SWITCH_LINK_TIMEOUT);
                hooks.progress(CONTROL_PROVED, "");
                log_info("%s is proved; waiting for ReleaseLink= to be switched", candidate->folder);
        }
        if (timer_remaining(&timer) != FOREVER)
                return WORK_GOES_ON;

        const char *link = candidate->config->server.release_link;
        char folder[PATH_MAX];
        if (!realpath(link, folder) || !streq(folder, candidate->folder))
                return error_set(error, -ECANCELED, "%s was not switched to %s", link, candidate->folder);
        return WORK_DONE;
}

static int work_commit(Error *error) {
        int r = 0;
        if (server.hooks.reload && rollout.state.cause != CAUSE_WAKE)
                r = server.hooks.reload(server.hooks.userdata, error);
        if (r >= 0 && rollout.needs_record)
                r = record_rename(live_releases()->records, &record_candidate, &record_release, error);
        return r < 0 ? r : WORK_DONE;
}

/* Workers start only at the switch, as two copies might both take a job. One loads about the same code as its
 * app, so the proof tells how long it may take to fail. */
static int work_watch(Error *error) {
        bool is_pending = false;
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                App *app = server.generation->apps[i];
                app_watch_workers(app, true);
                Proof proof = app_proof_of_workers(app, rollout.proof_took);
                if (proof == PROOF_FAILED)
                        return fail_for(app, error);
                is_pending |= proof == PROOF_PENDING;
        }
        if (!is_pending)
                return WORK_DONE;
        timer_start(&timer, WORKER_POLL);
        return WORK_GOES_ON;
}

/* Each is called again and again, until it says that it is done. */
static int (*const work_of_phase[ROLLOUT_PHASES])(Error *error) = {
        [ROLLOUT_CAPTURING] = work_capture,
        [ROLLOUT_MIGRATING] = work_migrate,
        [ROLLOUT_PROVING] = work_prove,
        [ROLLOUT_STOPPING_OLD] = work_stop_old,
        [ROLLOUT_MIGRATING_ALONE] = work_migrate,
        [ROLLOUT_PROVING_ALONE] = work_prove,
        [ROLLOUT_INSPECTING] = work_inspect,
        [ROLLOUT_STAGING] = work_stage,
        [ROLLOUT_AWAITING_LINK] = work_await_link,
        [ROLLOUT_COMMITTING] = work_commit,
        [ROLLOUT_SYNCING] = work_sync,
        [ROLLOUT_WATCHING] = work_watch,
};

/* Says what serves after an app's failure, where that is not simply the old code. */
static void explain_what_is_left(RolloutPhase phase, Buffer *message) {
        App *app = rollout.failed;
        App *old = app ? predecessor_of(app) : NULL;
        if (!old || (app_config(app)->connect.length > 0 && !app_config(app)->lease))
                return;
        const char *name = app_config(app)->name;
        if (release_changes_app(&rollout.candidate, live_release(), app_config(app))) {
                if (phase >= ROLLOUT_STOPPING_OLD && app_takes_turn(app, true))
                        buffer_printf(message,
                                      "\nThe old copy of app %s had to stop first. "
                                      "The next request starts it again.",
                                      name);
                return;
        }

        buffer_printf(message,
                      "\nNo link or setting of app %s has changed, so there is nothing to go back to. ",
                      name);
        if (!app_is_asleep(old)) {
                buffer_append_text(message,
                                   "The running copy serves until it sleeps; then what is on disk starts.");
        } else if (app_proof(app) == PROOF_FAILED) {
                app_restore_failure(old, app_last_error(app));
                buffer_append_text(message, "No copy of it runs, so it is down.");
        } else
                buffer_append_text(message, "The next request starts what is on disk.");
        buffer_append_text(message, " Code that was changed in place has to be put back.");
        if (live_release()->previous && !app_config(app)->exec_deploy)
                buffer_printf(message,
                              " If a wake has already followed a new link, the release before is %s.",
                              live_release()->previous);
}

static void rollout_end_phase(void) {
        rollout.has_begun_phase = false;
        timer_stop(&timer);
        timer_stop(&migration_look);
        commands_cancel(&migration);
        background_release(&sync_of_records);
        for (size_t i = 0; server.generation && i < server.generation->config->n_apps; i++)
                app_watch_workers(server.generation->apps[i], false);
}

static void rollout_discard(void) {
        router_expect(NULL, NULL);
        if (rollout.next)
                generation_discard(TAKE(rollout.next), server.generation);
}

static void rollout_clear(void) {
        task_cancel(&advance);
        release_clear(&rollout.candidate);
        free(rollout.folder);
        free(rollout.stray);
        rollout = (Rollout){ 0 };
}

static ControlVerdict verdict_of(unsigned actions) {
        if (actions & ROLLOUT_REPORT_FAILURE)
                return CONTROL_FAILED;
        if (actions & ROLLOUT_REPORT_FLAW)
                return CONTROL_FLAWED;
        return actions & ROLLOUT_REPORT_STOP ? CONTROL_STOPPING : CONTROL_OK;
}

static void rollout_handle(RolloutEvent event, const char *problem) {
        RolloutState before = rollout.state;
        RolloutStep step = rollout_state_step(before, event);
        if (step.state.phase == before.phase)
                return;
        rollout.state = step.state;
        rollout_end_phase();

        CLEANUP(buffer_release) Buffer message = { 0 };
        if (problem)
                buffer_append_text(&message, problem);
        if (step.actions & ROLLOUT_REPORT_FAILURE)
                explain_what_is_left(before.phase, &message);
        if (buffer_error(&message) == 0)
                problem = buffer_data(&message);

        if (step.actions & ROLLOUT_SWITCH) {
                router_expect(NULL, NULL);
                live_replace(&rollout.candidate, TAKE(rollout.next));
        }
        if (step.actions & ROLLOUT_DISCARD) {
                rollout_discard();
                generation_resume(server.generation);
        }
        if (step.actions & ROLLOUT_UNSTAGE && before.phase >= ROLLOUT_STAGING && rollout.needs_record)
                (void) record_remove(live_releases()->records, &record_candidate);
        if (step.actions & ROLLOUT_REFUSE)
                live_refuse(&rollout.candidate, problem);
        if (step.state.phase != ROLLOUT_NONE)
                return;
        rollout_clear();
        hooks.done(before.cause, verdict_of(step.actions), problem);
}

/* Half a migration is worse than a whole one. */
static bool rollout_may_give_up(void) {
        RolloutPhase phase = rollout.state.phase;
        return !rollout.has_begun_phase || (phase != ROLLOUT_MIGRATING && phase != ROLLOUT_MIGRATING_ALONE);
}

/* An app that has passed can still fail, while the rollout waits for something else. */
static int rollout_work(Error *error) {
        if (!rollout.failed && rollout.state.phase <= ROLLOUT_COMMITTING)
                rollout.failed = find_app_with(PROOF_FAILED);
        if (rollout.failed)
                return fail_for(rollout.failed, error);
        if (rollout.is_abandoned && rollout_may_give_up())
                return error_set(error, -ECANCELED,
                                 "the command was interrupted, so the release was not switched");
        int r = work_of_phase[rollout.state.phase](error);
        rollout.has_begun_phase = true;
        return r;
}

/* Returns true if it has moved on to another phase of this rollout. */
static bool rollout_step(void) {
        Error error;
        int r = rollout_work(&error);
        if (r == WORK_GOES_ON)
                return false;

        /* The report of its end may begin the next rollout. */
        bool goes_on = r > 0 && rollout_state_step(rollout.state, ROLLOUT_PASSED).state.phase != ROLLOUT_NONE;
        if (r > 0)
                rollout_handle(ROLLOUT_PASSED, NULL);
        else if (rollout.failed && app_last_error(rollout.failed))
                rollout_handle(ROLLOUT_FAILED, app_last_error(rollout.failed));
        else
                rollout_handle(ROLLOUT_FAILED, error.text);
        return goes_on;
}

static void rollout_advance(Task *task) {
        while (rollout_step())
                ;
}

static void rollout_time_up(Timer *expired) {
        if (commands_are_running(&migration)) {
                App *app = rollout.next->apps[rollout.migrating];
                app_set_error(app, CONTROL_NOT_DEPLOYED "ExecDeploy= took longer than DeployTimeoutSec=%s",
                              format_span(app_config(app)->deploy_timeout).text);
                rollout.failed = app;
        }
        rollout_review();
}

void rollout_open(const RolloutHooks *new_hooks) {
        hooks = *new_hooks;
}

bool rollout_is_under_way(void) {
        return rollout.state.phase != ROLLOUT_NONE;
}

void rollout_review(void) {
        if (rollout_is_under_way())
                task_post(&advance);
}

static void rollout_begin(RolloutCause cause) {
        assert(!rollout_is_under_way());
        rollout.state = rollout_state_begin(cause);
        rollout_review();
}

void rollout_begin_wake(Release *candidate) {
        rollout_begin(CAUSE_WAKE);
        release_move(&rollout.candidate, candidate);
        router_expect(rollout.candidate.config, NULL);
}

void rollout_begin_reload(bool keep_apps) {
        rollout_begin(CAUSE_RELOAD);
        rollout.keeps_apps = keep_apps;
}

void rollout_begin_at(RolloutCause cause, char *folder) {
        assert(cause == CAUSE_DEPLOY || cause == CAUSE_ROLLBACK);
        rollout_begin(cause);
        rollout.folder = folder;
}

void rollout_check_link(void) {
        if (rollout.state.phase == ROLLOUT_AWAITING_LINK)
                timer_stop(&timer);
        else if (rollout.folder && rollout.state.phase < ROLLOUT_AWAITING_LINK)
                rollout.is_abandoned = true;
        rollout_review();
}

void rollout_stop(void) {
        rollout_handle(ROLLOUT_STOP, NULL);
}

void rollout_close(void) {
        rollout_end_phase();
        rollout_discard();
        rollout_clear();
}
