/* The service that a verb is about. */
#include "cli/choice.h"

#include "cli/service.h"
#include "sys/listener.h"

int choice_take_name(Choice *choice, int argc, char **argv, const char *path_flag) {
        const char *verb = argv[0];
        if (optind == argc)
                return 0;
        if (optind + 1 < argc)
                return usage_error(verb, "unexpected argument %s; give one NAME", argv[optind + 1]);
        if (choice->path)
                return usage_error(verb, "give either a NAME or %s, not both", path_flag);

        /* People know a service by its units' names too. */
        char *name = argv[optind];
        char *ending = strrchr(name, '.');
        if (ending && !strchr(name, '/') && (streq(ending, ".service") || streq(ending, ".socket")))
                *ending = '\0';
        if (strpbrk(name, "/."))
                return usage_error(verb, "%s is not a service name; for a path write %s %s", name, path_flag,
                                   name);
        if (!service_name_is_valid(name))
                return usage_error(
                        verb, "\"%s\" is not a service name, which has up to %d letters, digits, - and _",
                        name, SERVICE_NAME_MAX);
        choice->name = name;
        return 0;
}

char *choice_take_own_control(Choice *choice) {
        CLEANUP(freep) char *path = NULL;
        if (choice->name || choice->path || choice->user || control_default_path(&path) < 0 || !path ||
            access(path, F_OK) < 0)
                return NULL;
        choice->path = path;
        return TAKE(path);
}
