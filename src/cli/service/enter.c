/* Becomes a command that has an app's folder and environment. */
#include "cli/service/enter.h"

#include <signal.h>
#include <sys/ioctl.h>

#include "cli/common/terminal.h"
#include "config/environment-file.h"
#include "config/shell-syntax.h"
#include "records/records.h"
#include "records/release.h"

#define PAUSE_TIMEOUT (3600 * SECOND)

/* As in a shell. */
enum {
        EXIT_CANNOT_EXECUTE = 126,
        EXIT_NOT_FOUND = 127,
};

/* `app` may be NULL. */
static int adopt_app(const AppConfig *app, Strings *environment, Error *error) {
        if (environment_put_all(environment, environ) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (!app)
                return 0;
        int r = environment_add_app(environment, app, error);
        if (r < 0 || !app->working_directory)
                return r;
        if (chdir(app->working_directory) < 0 ||
            environment_set(environment, "PWD", app->working_directory) < 0)
                return error_set(error, negative_errno(), "cannot enter %s: %m", app->working_directory);
        return 0;
}

static int execute(char *const *command, const Strings *environment) {
        /* systemd makes the process a session's leader, but gives it no controlling terminal, without which
         * Ctrl-C and password prompts do not work. The call fails where there is no terminal to take. */
        if (isatty(STDIN_FILENO))
                (void) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
        (void) signal(SIGPIPE, SIG_DFL);

        /* execvpe() would search this process's PATH, and not the app's. */
        char **own = environ;
        environ = environment->items;
        execvp(command[0], command);
        int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
        environ = own;
        report_failure("cannot run %s: %m", command[0]);
        return status;
}

static int choose_app(const Config *config, const char *name, const AppConfig **chosen, Error *error) {
        if (name ? (*chosen = config_find_app(config, name)) != NULL : config_default_app(config, chosen))
                return 0;

        CLEANUP(buffer_release) Buffer names = { 0 };
        for (size_t i = 0; i < config->n_apps; i++)
                buffer_printf(&names, "%s%s", i > 0 ? ", " : "", config->apps[i].name);
        if (name)
                return error_set(error, -ENOENT, "there is no [App %s]; the service has %s", name,
                                 config->n_apps > 0 ? buffer_data(&names) : "no app");
        return error_set(error, -EINVAL, "the service has several apps; choose with --app among %s",
                         buffer_data(&names));
}

/* What is on disk, unless the server would serve the last good release in its place. */
static int load_serving_config(const char *path, Config **result, Error *error) {
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(freep) char *records = NULL;
        CLEANUP(release_clear) Release good = { 0 };
        CLEANUP(release_clear) Release found = { 0 };
        CLEANUP(refusal_clear) Refusal refusal = { 0 };
        Error unused;
        int r = config_load(path, &config, error);
        if (r >= 0)
                r = release_bind(config, NULL, error);
        if (records_default_folder(&records) >= 0 && records && release_read(records, &good, &unused) >= 0) {
                if (r >= 0)
                        r = release_capture(config, &found, error);
                (void) refusal_read(records, &refusal, &unused);
                if (r < 0 || refusal.fingerprint == release_fingerprint(&found)) {
                        report_warning("the service is degraded, so this runs in its last good release");
                        return release_load_config(&good, result, error);
                }
        }
        if (r >= 0)
                *result = TAKE(config);
        return r;
}

/* A job would write to the data that the pause is to keep still. */
static int await_resume(Error *error) {
        CLEANUP(freep) char *records = NULL;
        if (records_default_folder(&records) < 0)
                return error_set(error, -ENOMEM, "%m");
        for (Usec waited = 0; records && record_exists(records, &record_pause); waited += SECOND) {
                if (waited == 0)
                        report_warning("the service is paused; the job waits for `lull resume`");
                if (waited >= PAUSE_TIMEOUT)
                        return error_set(error, -ETIMEDOUT,
                                         "the service has been paused for an hour; the job is not run");
                sleep(1);
        }
        return 0;
}

int enter_app(const char *config_path, const char *app_name, char *const *command) {
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(strings_release) Strings environment = { 0 };
        const AppConfig *app = NULL;
        Error error;
        if (load_serving_config(config_path, &config, &error) < 0 ||
            choose_app(config, app_name, &app, &error) < 0 || adopt_app(app, &environment, &error) < 0)
                return report_failure("%s", error.text);
        return execute(command, &environment);
}

int enter_job(const char *config_path, const char *job_name) {
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(strings_release) Strings environment = { 0 };
        CLEANUP(strings_release) Strings command = { 0 };
        Error error;
        if (await_resume(&error) < 0 || load_serving_config(config_path, &config, &error) < 0)
                return report_failure("%s", error.text);
        const JobConfig *job = config_find_job(config, job_name);
        if (!job)
                return report_failure("%s has no [Job %s]", config_path, job_name);
        if (job_check_command(job, &error) < 0 || adopt_app(job->app, &environment, &error) < 0)
                return report_failure("%s", error.text);

        int r = command_expand(job->exec_start, &environment, &command);
        if (r < 0)
                return report_failure("cannot expand ExecStart= of [Job %s]: %s", job_name, strerror(-r));
        if (command.count == 0)
                return report_failure("ExecStart= of [Job %s] expands to nothing", job_name);
        return execute(command.items, &environment);
}
