/* lull exec: runs a command as a service's app runs. */
#include "cli/common/terminal.h"
#include "cli/service/enter.h"
#include "cli/service/target.h"
#include "cli/systemd/transient.h"
#include "cli/verbs.h"
#include "config/environment.h"
#include "config/shell-syntax.h"

enum {
        OPTION_APP = OPTION_LONG_ONLY,
        OPTION_USER,
        OPTION_WITHOUT_UNITS,
};

static const struct option options[] = {
        { "app", required_argument, NULL, OPTION_APP },
        { "config", required_argument, NULL, 'c' },
        { "help", no_argument, NULL, 'h' },
        { "user", no_argument, NULL, OPTION_USER },
        { "without-units", no_argument, NULL, OPTION_WITHOUT_UNITS },
        { 0 },
};

static const char help[] =
        "Usage: lull exec (NAME | -c FILE) [--app APP] [--without-units] -- COMMAND...\n\n"
        "Runs a command with the account, sandbox, folder and environment of a service's app,\n"
        "and exits with its status. The service may be awake or asleep, and stays so.\n\n"
        "  --app APP             Which app, if the service has several\n"
        "  -c, --config FILE     Take only the folder and environment, from this file\n"
        "  --user                NAME is a service of your own systemd\n"
        "  --without-units       Neither start nor need its database or other units\n";

static int exec_in_service(const Target *target, const char *app, TransientUnits units, char **command) {
        CLEANUP(strings_release) Strings arguments = { 0 };
        bool failed = app && (strings_add(&arguments, "--app") < 0 || strings_add(&arguments, app) < 0);
        failed |= strings_add(&arguments, "--") < 0;
        for (; *command; command++)
                failed |= strings_add(&arguments, *command) < 0;
        if (failed)
                return report_failure("out of memory");
        return transient_run(&(Transient){ target->name, target->user, "exec",
                                           .arguments = (const char **) arguments.items, .units = units });
}

int verb_exec(int argc, char **argv) {
        int n_own = 1;
        while (n_own < argc && !streq(argv[n_own], "--"))
                n_own++;

        Target target = { 0 };
        const char *app = NULL;
        TransientUnits units = UNITS_NEEDED;
        for (int option; (option = option_next(n_own, argv, options, help)) != OPTION_END;)
                switch (option) {
                case 'c':
                        target.path = optarg;
                        break;
                case OPTION_APP:
                        app = optarg;
                        break;
                case OPTION_USER:
                        target.user = true;
                        break;
                case OPTION_WITHOUT_UNITS:
                        units = UNITS_IGNORED;
                        break;
                default:
                        return EXIT_USAGE;
                }

        if (n_own + 1 >= argc)
                return usage_error("exec", "give a command after --, as in `lull exec shop -- ls -l`");
        if (target_take_name(&target, n_own, argv, "-c") != 0)
                return EXIT_USAGE;
        if (!target.name && !target.path)
                return usage_error("exec", "give the name of a service");
        char **command = argv + n_own + 1;
        Error error;
        if (arguments_check_operators(command, &error) < 0)
                return usage_error("exec", "%s", error.text);
        if (target.path)
                return enter_app(target.path, app, command);
        return exec_in_service(&target, app, units, command);
}
