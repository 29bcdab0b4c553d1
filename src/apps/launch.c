/* What every process of an app starts with. */
#include "apps/launch.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "proto/fields.h"

/* These speak of lull's own process. An app that acted on them would take lull's place with systemd. */
static bool is_for_lull_alone(const char *assignment) {
        static const char *const prefixes[] = {
                "LISTEN_",  "NOTIFY_SOCKET=",    "WATCHDOG_",        "FDSTORE=", "JOURNAL_STREAM=",
                "MAINPID=", "SYSTEMD_EXEC_PID=", "MEMORY_PRESSURE_", "PWD=",
        };
        for (size_t i = 0; i < ELEMENTS(prefixes); i++)
                if (after_prefix(assignment, prefixes[i]))
                        return true;
        return !strchr(assignment, '=');
}

static int app_open_hold(App *app, Error *error) {
        struct stat status;
        if (app->hold >= 0 && fstat(app->hold, &status) == 0 && status.st_nlink > 0)
                return 0;
        closep(&app->hold);
        int r = private_new_path("hold", &app->hold_path, error);
        if (r < 0)
                return r;
        const char *path = app->hold_path.local.sun_path;
        app->hold = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
        return app->hold < 0 ? error_set(error, negative_errno(), "cannot create %s: %m", path) : 0;
}

static int launch_add_request(Launch *launch, const Buffer *request) {
        const char *end = buffer_data(request) + buffer_size(request);
        int r = 0;
        for (const char *variable = buffer_data(request); variable < end && r >= 0;
             variable = fields_after(variable))
                r = environment_put(&launch->environment, variable);
        return r;
}

int launch_prepare(Launch *launch, App *app, const Buffer *request, Error *error) {
        launch->app = app;
        launch->plan = (Spawn){
                .directory = app->config->working_directory, .input = -1, .output = -1, .listener = -1
        };
        int r = app_open_hold(app, error);
        if (r < 0)
                return r;

        for (char **variable = environ; *variable && r >= 0; variable++)
                if (!is_for_lull_alone(*variable))
                        r = strings_add(&launch->environment, *variable);
        if (r >= 0)
                r = environment_set(&launch->environment, "LULL_HOLD", app->hold_path.local.sun_path);
        if (r >= 0 && request)
                r = launch_add_request(launch, request);
        if (r < 0)
                return error_set(error, r, "%m");
        return environment_add_app(&launch->environment, app->config, error);
}

int launch_start(Launch *launch, char *const *words, Process *process, Error *error) {
        CLEANUP(strings_release) Strings command = { 0 };
        int r = words ? command_expand(words, &launch->environment, &command) : 0;
        if (r < 0)
                return error_set(error, r, "cannot expand ExecStart=: %m");
        if (words && command.count == 0)
                return error_set(error, -EINVAL, "ExecStart= expands to nothing");
        CLEANUP(closep) int log = output_open_pipe(&launch->app->output);
        if (log < 0)
                return error_set(error, log, "cannot make a pipe: %m");

        Spawn plan = launch->plan;
        plan.command = words ? command.items : plan.command;
        plan.environment = launch->environment.items;
        plan.output = plan.output >= 0 ? plan.output : log;
        plan.diagnostics = log;
        return process_start(process, &plan, error);
}

void launch_release(Launch *launch) {
        strings_release(&launch->environment);
}
