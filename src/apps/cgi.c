/* Finds the command and the folder for a CGI request, and starts it. */
#include "apps/cgi.h"

#include "apps/launch.h"

/* An interpreter that is named no script takes its program from standard input, which is the client's. */
static int set_interpreter(Launch *launch, char *const *exec_start, Error *error) {
        CLEANUP(strings_release) Strings words = { 0 };
        bool names_script = false;
        int r = 0;
        for (char *const *word = exec_start; *word && r >= 0; word++) {
                names_script |= strstr(*word, "SCRIPT_FILENAME") != NULL;
                r = strings_add(&words, *word);
        }
        if (r >= 0 && !names_script)
                r = strings_add(&words, "${SCRIPT_FILENAME}");
        return r < 0 ? error_set(error, r, "%m") : launch_set_command(launch, words.items, error);
}

static int start_program(Launch *launch, Task *wake, Child **child, Error *error) {
        char *const *exec_start = launch->children->config->exec_start;
        const char *script = environment_get(&launch->environment, "SCRIPT_FILENAME");
        const char *slash = script ? strrchr(script, '/') : NULL;

        /* RFC 3875: a script runs in its own folder. */
        CLEANUP(freep) char *folder = slash ? strndup(script, (size_t) (slash - script) + 1) : NULL;
        if (slash && !folder)
                return error_set(error, -ENOMEM, "%m");
        if (!launch->plan.directory)
                launch->plan.directory = folder;

        char *script_alone[] = { (char *) script, NULL };
        int r = 0;
        if (exec_start[0] && slash)
                r = set_interpreter(launch, exec_start, error);
        else if (exec_start[0])
                r = launch_set_command(launch, exec_start, error);
        else if (slash)
                launch->plan.command = script_alone;
        else
                r = error_set(error, -ENOENT, "it has no ExecStart=, and the request names no script");
        return r < 0 ? r : launch_start(launch, CHILD_SCRIPT, wake, child, error);
}

int cgi_start(Children *children, const Buffer *variables, Task *wake, Child **child, Link **link,
              Error *error) {
        CLEANUP(launch_release) Launch launch = { 0 };
        int r = launch_prepare(&launch, children, variables, error);
        if (r < 0)
                return r;

        CLEANUP(closep) int input = -1;
        CLEANUP(closep) int output = -1;
        r = link_open_pipes(wake, link, &input, &output);
        if (r < 0)
                return error_set(error, r, "cannot make a pipe: %m");
        launch.plan.input = input;
        launch.plan.output = output;
        r = start_program(&launch, wake, child, error);
        if (r < 0)
                *link = link_free(*link);
        return r;
}
