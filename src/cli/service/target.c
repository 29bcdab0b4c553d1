/* The service that a verb is about. */
#include "cli/service/target.h"

#include <stdio.h>

#include "cli/host/paths.h"
#include "cli/systemd/bus.h"
#include "sys/listener.h"

enum {
        OPTION_PATH = OPTION_LONG_ONLY,
        OPTION_TOGGLE,
        OPTION_SECOND_TOGGLE,
        OPTION_INSTEAD,
        OPTION_USER,
        FLAG_MAX = 32,
};

int target_take_name(Target *target, int argc, char **argv, const char *path_flag) {
        const char *verb = argv[0];
        if (optind == argc)
                return 0;
        if (optind + 1 < argc)
                return usage_error(verb, "unexpected argument %s; give one NAME", argv[optind + 1]);
        if (target->path)
                return usage_error(verb, "give either a NAME or %s, not both", path_flag);

        /* People know a service by its units' names too. */
        char *name = argv[optind];
        char *ending = strrchr(name, '.');
        if (ending && !strchr(name, '/') && (streq(ending, ".service") || streq(ending, ".socket")))
                *ending = '\0';
        if (path_flag && strpbrk(name, "/."))
                return usage_error(verb, "%s is not a service name; for a path write %s %s", name, path_flag,
                                   name);
        if (!service_name_is_valid(name))
                return usage_error(
                        verb, "\"%s\" is not a service name, which has up to %d letters, digits, - and _",
                        name, SERVICE_NAME_MAX);
        target->name = name;
        return 0;
}

static bool names_service(const char *word, bool user) {
        CLEANUP(freep) char *path = NULL;
        Error error;
        return service_config_path(word, user, &path, &error) >= 0 && access(path, F_OK) == 0;
}

int target_parse(Target *target, bool *toggled, const TargetFlags *flags, int argc, char **argv) {
        const struct option possible[] = {
                { flags->path, required_argument, NULL,
                  flags->path_letter ? flags->path_letter : OPTION_PATH },
                { "user", no_argument, NULL, OPTION_USER },
                { "help", no_argument, NULL, 'h' },
                { flags->toggle, no_argument, NULL, OPTION_TOGGLE },
                { flags->second_toggle, no_argument, NULL, OPTION_SECOND_TOGGLE },
                { flags->instead, required_argument, NULL, OPTION_INSTEAD },
        };
        struct option options[ELEMENTS(possible) + 1] = { 0 };
        for (size_t i = 0, count = 0; i < ELEMENTS(possible); i++)
                if (possible[i].name)
                        options[count++] = possible[i];

        for (int option; (option = option_next(argc, argv, options, flags->help)) != OPTION_END;) {
                if (option == OPTION_WRONG)
                        return EXIT_USAGE;
                if (option == OPTION_TOGGLE)
                        *toggled = true;
                else if (option == OPTION_SECOND_TOGGLE)
                        target->second_toggled = true;
                else if (option == OPTION_INSTEAD)
                        target->instead = optarg;
                else if (option == OPTION_USER)
                        target->user = true;
                else
                        target->path = optarg;
        }

        bool takes_operand = flags->last_operand && !target->instead;
        if (takes_operand && optind == argc)
                return usage_error(argv[0], "%s is missing", flags->last_operand);

        /* As an operand for the default service, it could deploy a folder of that name to the wrong one. */
        if (takes_operand && optind + 1 == argc && !target->path && names_service(argv[optind], target->user))
                return usage_error(argv[0], "%s is missing after the service %s; for a folder write ./%s",
                                   flags->last_operand, argv[optind], argv[optind]);
        if (takes_operand)
                target->last_operand = argv[--argc];

        char path_flag[FLAG_MAX] = { '-', flags->path_letter };
        if (!flags->path_letter)
                (void) snprintf(path_flag, sizeof(path_flag), "--%s", flags->path);
        return target_take_name(target, argc, argv, path_flag) == 0 ? -1 : EXIT_USAGE;
}

char *target_take_own_control(Target *target) {
        CLEANUP(freep) char *path = NULL;
        if (target->name || target->path || target->user || control_default_path(&path) < 0 || !path ||
            access(path, F_OK) < 0)
                return NULL;
        target->path = path;
        return TAKE(path);
}

char *target_take_default(Target *target) {
        char *path = target_take_own_control(target);
        if (!target->name && !target->path)
                target->name = SERVICE_DEFAULT;
        return path;
}

int target_find_service(const Target *target, bool *is_running, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        UnitState state;
        int r = manager_connect(target->user, &bus, error);
        if (r >= 0)
                r = unit_get_state(bus, target->name, "service", &state, error);
        if (r < 0)
                return r;
        if (streq(state.load, "not-found"))
                return service_refuse_unknown(target->name, target->user, error);
        if (is_running)
                *is_running = !streq(state.active, "inactive") && !streq(state.active, "failed");
        return 0;
}
