/* What every process of an app starts with. */
#include "apps/launch.h"

#include <inttypes.h>
#include <stdio.h>

#include "config/environment-file.h"
#include "config/stand-in.h"
#include "proto/fields.h"

/* These speak of lull's own process. An app that acted on them would take lull's place with systemd. */
static bool is_for_lull_alone(const char *assignment) {
        static const char *const prefixes[] = {
                "LISTEN_",           "NOTIFY_SOCKET=",      "WATCHDOG_",
                "FDSTORE=",          "JOURNAL_STREAM=",     "MAINPID=",
                "SYSTEMD_EXEC_PID=", "MEMORY_PRESSURE_",    "PWD=",
                "LULL_DELEGATED=",   LEASE_SOCKET_VARIABLE,
        };
        for (size_t i = 0; i < ELEMENTS(prefixes); i++)
                if (after_prefix(assignment, prefixes[i]))
                        return true;
        return !strchr(assignment, '=');
}

static int launch_add_request(Launch *launch, const Buffer *request) {
        const char *end = buffer_data(request) + buffer_size(request);
        int r = 0;
        for (const char *variable = buffer_data(request); variable < end && r >= 0;
             variable = fields_after(variable))
                r = environment_put(&launch->environment, variable);
        return r;
}

/* In bytes, and 0 for no limit, as PHP's settings take it. */
static int launch_add_body_limit(Launch *launch, uint64_t limit) {
        char text[sizeof("18446744073709551615")];
        (void) snprintf(text, sizeof(text), "%" PRIu64, limit > INT64_MAX ? 0 : limit);
        return environment_set(&launch->environment, BODY_LIMIT_VARIABLE, text);
}

int launch_prepare(Launch *launch, Children *children, const Buffer *request, Error *error) {
        const AppConfig *config = children->config;
        launch->children = children;
        launch->plan =
                (Spawn){ .directory = config->working_directory, .input = -1, .output = -1, .listener = -1 };

        /* A container has its image's environment in place of the service's. */
        if (config->image)
                return environment_add_app(&launch->environment, config, error);

        int r = hold_open(&children->hold, error);
        if (r < 0)
                return r;

        for (char **variable = environ; *variable && r >= 0; variable++)
                if (!is_for_lull_alone(*variable))
                        r = strings_add(&launch->environment, *variable);
        if (r >= 0)
                r = environment_set(&launch->environment, "LULL_HOLD", children->hold.path.local.sun_path);
        if (r >= 0)
                r = launch_add_body_limit(launch, config->max_body_size);
        if (r >= 0 && request)
                r = launch_add_request(launch, request);
        if (r < 0)
                return error_set(error, r, "%m");
        return environment_add_app(&launch->environment, config, error);
}

int launch_set_command(Launch *launch, char *const *words, Error *error) {
        int r = command_expand(words, &launch->environment, &launch->command);
        if (r < 0)
                return error_set(error, r, "cannot expand the command: %m");
        if (launch->command.count == 0 && words[0])
                return error_set(error, -EINVAL, "the command %s expands to nothing", words[0]);
        launch->plan.command = launch->command.items;
        return 0;
}

static int launch_use_stand_in(Launch *launch, ChildRole role, Error *error) {
        int r = stand_in_wrap(launch->children->config, role == CHILD_SERVER, &launch->command,
                              &launch->environment, error);
        launch->plan.command = launch->command.items;
        launch->plan.kill_signal = STAND_IN_KILL_SIGNAL;
        return r;
}

int launch_start(Launch *launch, ChildRole role, Task *wake, Child **child, Error *error) {
        const Children *children = launch->children;
        bool gets_cache = role == CHILD_SERVER || role == CHILD_WORKER; /* a command may change the code */
        int r = children->config->image ? launch_use_stand_in(launch, role, error) : 0;
        if (r >= 0 && gets_cache &&
            compile_cache_add_variables(&children->cache, &launch->command, &launch->environment) < 0)
                r = error_set(error, -ENOMEM, "%m");
        if (r < 0)
                return r;

        CLEANUP(closep) int log = output_open_pipe(&launch->children->output);
        if (log < 0)
                return error_set(error, log, "cannot make a pipe: %m");

        Spawn plan = launch->plan;
        plan.environment = launch->environment.items;
        plan.output = plan.output >= 0 ? plan.output : log;
        plan.diagnostics = log;
        return children_start(launch->children, role, &plan, wake, child, error);
}

void launch_release(Launch *launch) {
        strings_release(&launch->environment);
        strings_release(&launch->command);
}

int launch_command(Children *children, char *const *words, ChildRole role, Task *wake, Child **child,
                   Error *error) {
        CLEANUP(launch_release) Launch launch = { 0 };
        int r = launch_prepare(&launch, children, NULL, error);
        if (r >= 0)
                r = launch_set_command(&launch, words, error);
        return r < 0 ? r : launch_start(&launch, role, wake, child, error);
}

int launch_check(Children *children, char *const *words, Error *error) {
        if (children->config->image)
                return 0;
        CLEANUP(launch_release) Launch launch = { 0 };
        int r = launch_prepare(&launch, children, NULL, error);
        /* A CGI app may take its very program from the request. */
        if (r >= 0 && words[0] && !strstr(words[0], "SCRIPT_FILENAME"))
                r = launch_set_command(&launch, words, error);
        launch.plan.environment = launch.environment.items;
        return r < 0 ? r : spawn_check(&launch.plan, error);
}
