/* Reads the flags of a service, and those that say how to apply them. */
#include "cli/service/arguments.h"

#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/service/shorthand.h"
#include "config/shell-syntax.h"

enum {
        OPTION_DRY_RUN = OPTION_LONG_ONLY,
        OPTION_CONFIG,
        OPTION_FORCE,
        OPTION_NOW,
        OPTION_ROOT,
        OPTION_UNSET,
        OPTION_USER,
        OPTION_FIRST_FLAG,

        N_COMMON_OPTIONS = 5,
        N_OWN_OPTIONS_MAX = N_COMMON_OPTIONS + 2,
};

static int take_option(ServiceArguments *arguments, int option, const char *value, Error *error) {
        switch (option) {
        case OPTION_DRY_RUN:
                arguments->dry_run = true;
                return 0;
        case OPTION_CONFIG:
                arguments->config = value;
                return 0;
        case OPTION_FORCE:
                arguments->force = true;
                return 0;
        case OPTION_NOW:
                arguments->now = true;
                return 0;
        case OPTION_ROOT:
                arguments->layout.root = value;
                return 0;
        case OPTION_UNSET:
                arguments->pool.failed |= strings_add(&arguments->unset, value) < 0;
                return 0;
        case OPTION_USER:
                arguments->layout.user = true;
                return 0;
        default:
                return flags_take(&arguments->flags, (Flag) (option - OPTION_FIRST_FLAG), value, error);
        }
}

int service_arguments_parse(ServiceArguments *arguments, const char *help, int argc, char **argv) {
        const char *verb = argv[0];
        struct option options[N_OWN_OPTIONS_MAX + N_FLAGS] = {
                { "dry-run", no_argument, NULL, OPTION_DRY_RUN },
                { "help", no_argument, NULL, 'h' },
                { "now", no_argument, NULL, OPTION_NOW },
                { "root", required_argument, NULL, OPTION_ROOT },
                { "user", no_argument, NULL, OPTION_USER },
        };
        struct option *next = options + N_COMMON_OPTIONS;
        if (streq(verb, "new")) {
                *next++ = (struct option){ "force", no_argument, NULL, OPTION_FORCE };
                *next++ = (struct option){ "config", required_argument, NULL, OPTION_CONFIG };
        } else
                *next++ = (struct option){ "unset", required_argument, NULL, OPTION_UNSET };
        for (Flag flag = 0; flag < FLAG_COMMAND; flag++)
                *next++ = (struct option){ flag_types[flag].name,
                                           flag_types[flag].argument ? required_argument : no_argument, NULL,
                                           OPTION_FIRST_FLAG + (int) flag };
        arguments->layout.pool = arguments->flags.pool = &arguments->pool;

        Shorthand typed = { 0 };
        Error error;
        argc = shorthand_take_command(&typed, argc, argv);
        for (int option; (option = option_next(argc, argv, options, NULL)) != OPTION_END;) {
                if (option == OPTION_WRONG)
                        return EXIT_USAGE;
                if (option == 'h') {
                        CLEANUP(buffer_release) Buffer text = { 0 };
                        buffer_append_text(&text, help);
                        flags_write_help(&text);
                        return print_buffer(&text);
                }
                if (take_option(arguments, option, optarg, &error) < 0)
                        return usage_error(verb, "%s", error.text);
        }
        if (arguments_check_operators(typed.command, &error) < 0)
                return usage_error(verb, "%s", error.text);
        for (char **word = typed.command; word && *word; word++)
                flags_put(&arguments->flags, FLAG_COMMAND, *word);

        if (optind == argc)
                return usage_error(verb, "give the service's name");
        if (optind + 1 < argc)
                return usage_error(verb, "unexpected %s; the app's command goes after --", argv[optind + 1]);
        arguments->layout.name = argv[optind];
        if (service_check_name(arguments->layout.name, &error) < 0)
                return usage_error(verb, "%s", error.text);
        if (typed.command && !typed.command[0])
                return usage_error(verb, "a command must follow --");
        if (arguments->now && arguments->layout.root)
                return usage_error(verb, "--now cannot start a service below --root");
        return -1;
}

void service_arguments_release(ServiceArguments *arguments) {
        flags_release(&arguments->flags);
        strings_release(&arguments->unset);
        pool_release(&arguments->pool);
}
