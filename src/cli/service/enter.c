/* Becomes a command that has an app's folder and environment. */
#include "cli/service/enter.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "config/environment-file.h"
#include "config/shell-syntax.h"
#include "config/stand-in.h"
#include "records/comparison.h"

#define PAUSE_TIMEOUT (3600 * SECOND)
#define PAUSE_POLL (100 * MSEC)
/* Above the descriptors that scripts redirect. */
#define PRESENCE_FD_LEAST 100

/* As in a shell. */
enum {
        EXIT_CANNOT_EXECUTE = 126,
        EXIT_NOT_FOUND = 127,
};

static int adopt_container(const AppConfig *app, Strings *environment, Error *error) {
        char port[sizeof("4294967295")];
        (void) snprintf(port, sizeof(port), "%u", app->port);
        const char *terminal = getenv("TERM");
        int r = terminal ? environment_set(environment, "TERM", terminal) : 0;
        if (r >= 0)
                r = environment_set(environment, "PORT", port);
        return r < 0 ? error_set(error, r, "%m") : environment_add_app(environment, app, error);
}

/* `app` may be NULL. */
static int adopt_app(const AppConfig *app, Strings *environment, Error *error) {
        if (app && app->image)
                return adopt_container(app, environment, error);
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

static int execute_here(char *const *command, const Strings *environment) {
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

static int execute(const AppConfig *app, char *const *command, Strings *environment) {
        if (!app || !app->image)
                return execute_here(command, environment);

        CLEANUP(strings_release) Strings words = { 0 };
        Error error;
        for (; *command; command++)
                if (strings_add(&words, *command) < 0)
                        return report_failure("out of memory");
        if (stand_in_wrap(app, false, &words, environment, &error) < 0)
                return report_failure("%s", error.text);
        return execute_here(words.items, environment);
}

/* `key` and `section` word an error: "ExecStart= of [Job", and the job's name. */
static int execute_words(const AppConfig *app, char *const *words, Strings *environment, const char *key,
                         const char *section) {
        CLEANUP(strings_release) Strings command = { 0 };
        int r = command_expand(words, environment, &command);
        if (r < 0)
                return report_failure("cannot expand %s %s]: %s", key, section, strerror(-r));
        if (command.count == 0)
                return report_failure("%s %s] expands to nothing", key, section);
        return execute(app, command.items, environment);
}

static int choose_app(const Config *config, const char *name, const AppConfig **chosen, Error *error) {
        if (name ? (*chosen = config_find_app(config, name)) != NULL : config_default_app(config, chosen))
                return 0;

        CLEANUP(buffer_release) Buffer names = { 0 };
        for (size_t i = 0; i < config->n_apps; i++)
                buffer_printf(&names, "%s%s", i > 0 ? ", " : "", config->apps[i].name);
        if (name)
                return error_set(error, -ENOENT,
                                 "there is no [App %s]; the service has %s, and a new app needs a reload",
                                 name, config->n_apps > 0 ? buffer_data(&names) : "no app");
        return error_set(error, -EINVAL, "the service has several apps; choose with --app among %s",
                         buffer_data(&names));
}

static int load_live_config(const char *path, const char *records, Config **config, Error *error) {
        CLEANUP(releases_clear) Releases releases = { .records = records, .config_path = path };
        Error remark;
        int r = releases_config_for_command(&releases, config, &remark, error);
        if (r >= 0 && remark.text[0])
                report_warning("%s", remark.text);
        return r;
}

/* Returns 1 if the job may run, and 0 if the service is paused. The job shows itself before it looks for a
 * pause, and a pause does the reverse, so one of them always sees the other. */
static int try_to_begin_job(const char *records, Error *error) {
        CLEANUP(closep) int presence = presence_begin(records, PRESENCE_JOB, error);
        if (record_exists(records, &record_pause) || presence_exists(records, PRESENCE_BACKUP))
                return 0;
        if (presence < 0)
                return folder_check(records) == -ENOENT ? 1
                                                        : presence; /* nor can a pause be recorded, then */

        /* This copy stays open in the job and in its children. */
        if (fcntl(presence, F_DUPFD, PRESENCE_FD_LEAST) < 0)
                return error_set(error, negative_errno(), "cannot keep the lock on %s: %m", records);
        return 1;
}

/* A job would write to the data that a pause is to keep still. */
static int begin_job(const char *records, Error *error) {
        for (Usec waited = 0; waited < PAUSE_TIMEOUT; waited += PAUSE_POLL) {
                int r = try_to_begin_job(records, error);
                if (r != 0)
                        return r;
                if (waited == 0)
                        report_warning(
                                "the service is paused; the job waits for `lull resume`, or for the end of a backup");
                usleep(PAUSE_POLL);
        }
        return error_set(error, -ETIMEDOUT, "the service has been paused for an hour; the job is not run");
}

int enter_app(const char *config_path, const char *app_name, char *const *command) {
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(strings_release) Strings environment = { 0 };
        const AppConfig *app = NULL;
        CLEANUP(freep) char *records = NULL;
        Error error;
        if (records_default_folder(&records) < 0)
                return report_failure("out of memory");
        if (load_live_config(config_path, records, &config, &error) < 0 ||
            choose_app(config, app_name, &app, &error) < 0 || adopt_app(app, &environment, &error) < 0)
                return report_failure("%s", error.text);
        return execute(app, command, &environment);
}

/* A record from lull 0.1 has no quotes around an argument such as ";", so only the file can tell. */
static int check_live_job(const JobConfig *job, const char *config_path, Error *error) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error unused;
        int r = job_check_command(job, error);
        if (r >= 0 || config_load_without_roots(config_path, &config, &unused) < 0)
                return r;
        const JobConfig *saved = config_find_job(config, job->name);
        return saved && job_quotes_operators_of(saved, job) ? 0 : r;
}

int enter_job(const char *config_path, const char *job_name) {
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(strings_release) Strings environment = { 0 };
        CLEANUP(freep) char *records = NULL;
        Error error;
        if (records_default_folder(&records) < 0)
                return report_failure("out of memory");
        if ((records && begin_job(records, &error) < 0) ||
            load_live_config(config_path, records, &config, &error) < 0)
                return report_failure("%s", error.text);
        const JobConfig *job = config_find_job(config, job_name);
        if (!job)
                return report_failure("%s has no [Job %s]%s", config_path, job_name,
                                      records ? " in the live release; a new job needs a reload" : "");
        if (check_live_job(job, config_path, &error) < 0 || adopt_app(job->app, &environment, &error) < 0)
                return report_failure("%s", error.text);
        return execute_words(job->app, job->exec_start, &environment, "ExecStart= of [Job", job_name);
}

/* The command is that of the config on disk, which is the one that a backup holds. */
int enter_dump(const char *config_path, const char *app_name, bool restores) {
        CLEANUP(config_unrefp) Config *saved = NULL, *live = NULL;
        CLEANUP(strings_release) Strings environment = { 0 };
        CLEANUP(freep) char *records = NULL;
        const AppConfig *app = NULL;
        Error error;
        if (records_default_folder(&records) < 0)
                return report_failure("out of memory");
        if (config_load_without_roots(config_path, &saved, &error) < 0 ||
            choose_app(saved, app_name, &app, &error) < 0 || config_check_commands(saved, &error) < 0 ||
            load_live_config(config_path, records, &live, &error) < 0)
                return report_failure("%s", error.text);

        char *const *words = restores ? app->exec_restore : app->exec_backup;
        const AppConfig *live_app = config_find_app(live, app_name);
        if (adopt_app(live_app ? live_app : app, &environment, &error) < 0)
                return report_failure("%s", error.text);
        return execute_words(live_app ? live_app : app, words ? words : (char *[]){ NULL }, &environment,
                             restores ? "ExecRestore= of [App" : "ExecBackup= of [App", app_name);
}
