/* lull reload: asks a server to switch to its new configuration and code, and waits for the verdict. */
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/service/ask.h"
#include "cli/service/switches.h"
#include "cli/systemd/timers.h"
#include "cli/verbs.h"
#include "config/environment-file.h"

static const char help[] =
        "Usage: lull reload [NAME | --control PATH] [--keep-apps]\n\n"
        "Reads the configuration again, starts the new code beside the old, and switches once it\n"
        "answers. If anything fails, the old code serves on and the exit status is 1.\n"
        "A sleeping service is woken for this, and its jobs become timers. NAME is app unless given.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --keep-apps           Keep running each app whose [App] section is unchanged\n"
        "  --user                NAME is a service of your own systemd\n";

/* Returns the server's verdict, or a negative errno. It has reported either. */
static int reload(const Target *target, ControlRequest request) {
        CLEANUP(buffer_release) Buffer answer = { 0 };
        Error error;
        int outcome = ask_service(target, &(Conversation){ request, .repeatable = true }, &answer, &error);
        (void) report_answer(outcome, &answer, &error);
        return outcome;
}

static int exit_status_of(int outcome) {
        return outcome == CONTROL_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* The server judges the configuration but cannot write units, so the timers follow once it has agreed. */
static int reload_service(const Target *target, ControlRequest request) {
        CLEANUP(freep) char *path = NULL;
        CLEANUP(config_unrefp) Config *config = NULL;
        Error error;
        if (service_config_path(target->name, target->user, &path, &error) < 0 ||
            config_load(path, &config, &error) < 0)
                return exit_status_of(reload(target, request));
        if (timers_check(config, &error) < 0)
                return report_failure("nothing was reloaded: %s", error.text);

        CLEANUP(buffer_release) Buffer warnings = { 0 };
        int outcome = reload(target, request);
        environment_collect_warnings(config, &warnings);
        if (buffer_size(&warnings) > 0)
                print_lines(stderr, 0, buffer_data(&warnings));
        if (!outcome_is_live(outcome))
                return EXIT_FAILURE;
        if (request == CONTROL_RELOAD)
                switches_note(target->name, target->user, config, NULL);

        CLEANUP(buffer_release) Buffer changes = { 0 };
        int r = timers_update(target->name, target->user, config, &changes, &error);
        int status = print_buffer(&changes);
        if (r < 0)
                return report_failure("the service is reloaded, but not its jobs: %s", error.text);
        return status == EXIT_SUCCESS ? exit_status_of(outcome) : status;
}

int verb_reload(int argc, char **argv) {
        static const TargetFlags flags = { .path = "control", .toggle = "keep-apps", .help = help };
        Target target = { 0 };
        bool keep_apps = false;
        int status = target_parse(&target, &keep_apps, &flags, argc, argv);
        if (status >= 0)
                return status;

        ControlRequest request = keep_apps ? CONTROL_RELOAD_KEEP_APPS : CONTROL_RELOAD;
        CLEANUP(freep) char *own_control = target_take_default(&target);
        return target.path ? exit_status_of(reload(&target, request)) : reload_service(&target, request);
}
