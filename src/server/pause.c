/* A pause is recorded first, which keeps new jobs from starting. Then it waits for those that run, while the
 * apps serve on. Only then does it stop the apps, since their visitors wait from that moment. */
#include "server/pause.h"

#include "base/log.h"
#include "base/value.h"
#include "records/records.h"
#include "server/control.h"
#include "server/state.h"

/* The kernel announces no release of a lock. */
#define JOB_POLL (50 * MSEC)
#define JOB_TIMEOUT (3600 * SECOND)

static void pause_synced(Background *background, int result);
static void pause_poll(Timer *timer);

static struct {
        PauseHooks hooks;
        bool is_set, holds_apps;
        bool stops_unit; /* a command has just asked. Later on, a unit that is started by hand stays */
        Usec set_at;
        Background sync;
        Timer poll;
} pausing = { .sync.done = pause_synced, .poll.expired = pause_poll };

void pause_open(const PauseHooks *hooks) {
        pausing.hooks = *hooks;
        pausing.is_set = server.state_folder && record_exists(server.state_folder, &record_pause);
        pausing.holds_apps = pausing.is_set;
        pausing.set_at = loop_now();
        if (pausing.is_set)
                log_info("paused: no app starts until `lull resume`");
}

void pause_close(void) {
        background_release(&pausing.sync);
        timer_stop(&pausing.poll);
}

static int record_change(bool paused, Error *error) {
        const char *folder = server.state_folder;
        if (paused)
                return record_write(folder, &record_pause, "", error);
        int r = record_remove(folder, &record_pause);
        return r < 0 ? error_set(error, r, "cannot remove %s/%s: %m", folder, record_pause.name) : 0;
}

static void pause_end(void) {
        log_info("resuming the apps");
        pausing.is_set = pausing.holds_apps = false;
        pausing.hooks.resumed();
}

/* A command that fails leaves no half of a pause behind. One that was complete before stays. */
static void pause_fail(const char *problem) {
        Error message, unused;
        error_format(&message, 0, "the service is not paused: %s", problem);
        if (!pausing.holds_apps && record_change(false, &unused) >= 0)
                pause_end();
        control_end_pause(true, CONTROL_FAILED, message.text);
}

static void pause_report_unsynced(const char *problem) {
        if (pausing.is_set)
                pause_fail(problem);
        else
                control_end_pause(false, CONTROL_FAILED, problem);
}

static void pause_synced(Background *background, int result) {
        Error error;
        if (result < 0) {
                error_format(&error, result, "cannot sync %s: %m", server.state_folder);
                pause_report_unsynced(error.text);
        }
        pausing.hooks.changed();
}

void pause_set(bool paused) {
        pausing.set_at = loop_now();
        pausing.stops_unit = paused;
        if (paused == pausing.is_set)
                return;

        Error error;
        if (server.state_folder && record_change(paused, &error) < 0) {
                error_format(&error, 0, "the service is %s: %s", paused ? "not paused" : "still paused",
                             error.text);
                control_end_pause(paused, CONTROL_FAILED, error.text);
                return;
        }
        if (paused) {
                log_info("pausing the apps");
                pausing.is_set = true;
                control_end_pause(false, CONTROL_FAILED, "the service was paused again meanwhile");
        } else {
                pause_end();
                control_end_pause(true, CONTROL_FAILED, "the service was resumed meanwhile");
        }
        if (server.state_folder && records_sync(server.state_folder, &pausing.sync, &error) < 0)
                pause_report_unsynced(error.text);
}

bool pause_is_set(void) {
        return pausing.is_set;
}

bool pause_holds_apps(void) {
        return pausing.holds_apps;
}

bool pause_allows_exit(void) {
        return !pausing.is_set || server.state_folder;
}

static void pause_poll(Timer *timer) {
        pausing.hooks.changed();
}

static bool pause_waits_for_job(void) {
        if (!server.state_folder || !presence_exists(server.state_folder, PRESENCE_JOB))
                return false;
        if (loop_now() - pausing.set_at < JOB_TIMEOUT) {
                control_report_pause("waiting for a job that is running");
                timer_start(&pausing.poll, JOB_POLL);
        } else {
                Error error;
                error_format(&error, 0, "a job is still running after %s", format_span(JOB_TIMEOUT).text);
                pause_fail(error.text);
        }
        return true;
}

void pause_review(bool may_stop_apps) {
        bool is_on_disk = !background_is_running(&pausing.sync);
        if (!pausing.is_set) {
                if (is_on_disk)
                        control_end_pause(false, CONTROL_OK, "resumed");
                return;
        }

        bool is_quiet = is_on_disk && !pause_waits_for_job();
        pausing.holds_apps |= is_quiet;
        if (!pausing.holds_apps || !may_stop_apps)
                return;
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                if (pausing.stops_unit)
                        app_stop_unit_in_pause(server.generation->apps[i]);
                app_suspend(server.generation->apps[i], server_settings()->drain_timeout);
        }
        pausing.stops_unit = false;
        if (!is_quiet || !apps_are_at_rest())
                return;

        Error error;
        if (apps_check_units_stopped(&error) < 0)
                control_end_pause(true, CONTROL_FAILED, error.text);
        else
                control_end_pause(true, CONTROL_OK, "paused");
}
