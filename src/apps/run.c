/* One run of a CGI program. */
#include "apps/run.h"

#include "apps/launch.h"

static void run_free(Run *run) {
        list_remove(&run->link);
        free(run);
}

static void run_exited(Process *process) {
        Run *run = CONTAINER_OF(process, Run, process);
        run->exited = true;
        if (run->wake)
                task_post(run->wake);
}

static void run_gone(Process *process) {
        Run *run = CONTAINER_OF(process, Run, process);
        app_review_soon(run->app);
        list_remove(&run->link);
        if (!run->wake)
                run_free(run);
}

/* An interpreter that is named no script takes its program from standard input, which is the client's. */
static int run_interpreter(Run *run, Launch *launch, Error *error) {
        CLEANUP(strings_release) Strings words = { 0 };
        bool names_script = false;
        int r = 0;
        for (char **word = run->app->config->exec_start; *word && r >= 0; word++) {
                names_script |= strstr(*word, "SCRIPT_FILENAME") != NULL;
                r = strings_add(&words, *word);
        }
        if (r >= 0 && !names_script)
                r = strings_add(&words, "${SCRIPT_FILENAME}");
        return r < 0 ? error_set(error, r, "%m") : launch_start(launch, words.items, &run->process, error);
}

static int run_launch(Run *run, Launch *launch, Error *error) {
        const AppConfig *config = run->app->config;
        const char *script = environment_get(&launch->environment, "SCRIPT_FILENAME");
        const char *slash = script ? strrchr(script, '/') : NULL;

        /* RFC 3875: a script runs in its own folder. */
        CLEANUP(freep) char *folder = slash ? strndup(script, (size_t) (slash - script) + 1) : NULL;
        if (slash && !folder)
                return error_set(error, -ENOMEM, "%m");
        if (!launch->plan.directory)
                launch->plan.directory = folder;

        if (config->exec_start[0] && slash)
                return run_interpreter(run, launch, error);
        if (config->exec_start[0])
                return launch_start(launch, config->exec_start, &run->process, error);
        if (!slash)
                return error_set(error, -ENOENT, "it has no ExecStart=, and the request names no script");
        char *command[] = { (char *) script, NULL };
        launch->plan.command = command;
        return launch_start(launch, NULL, &run->process, error);
}

int run_start(App *app, const Buffer *variables, Task *wake, Run **result, Link **link, Error *error) {
        CLEANUP(freep) Run *run = malloc(sizeof(Run));
        if (!run)
                return error_set(error, -ENOMEM, "%m");
        *run = (Run){ .app = app, .wake = wake, .process = { .exited = run_exited, .gone = run_gone } };

        CLEANUP(launch_release) Launch launch = { 0 };
        int r = launch_prepare(&launch, app, variables, error);
        if (r < 0)
                return r;

        CLEANUP(closep) int input = -1;
        CLEANUP(closep) int output = -1;
        r = link_open_pipes(wake, link, &input, &output);
        if (r < 0)
                return error_set(error, r, "cannot make a pipe: %m");
        launch.plan.input = input;
        launch.plan.output = output;
        r = run_launch(run, &launch, error);
        if (r < 0) {
                *link = link_free(*link);
                return r;
        }

        app->starts++;
        list_append(&app->runs, &run->link);
        *result = TAKE(run);
        return 0;
}

Run *run_let_go(Run *run, bool kill) {
        if (!run)
                return NULL;
        run->wake = NULL;
        if (run->process.pid == 0)
                run_free(run);
        else if (kill)
                process_terminate(&run->process, run->app->config->stop_timeout);
        return NULL;
}

void runs_terminate(App *app) {
        LIST_FOREACH (Run, run, &app->runs, link)
                process_terminate(&run->process, app->config->stop_timeout);
}

void runs_abandon(App *app) {
        LIST_FOREACH (Run, run, &app->runs, link)
                run_free(run);
}
