/* Turns a command and its variables into those of a container's stand-in. */
#include "config/stand-in.h"

static int wrap_environment(const Strings *environment, const char *socket, Strings *wrapped) {
        int r = environment_set(wrapped, STAND_IN_SOCKET_VARIABLE, socket);
        for (size_t i = 0; i < environment->count && r >= 0; i++) {
                CLEANUP(buffer_release) Buffer variable = { 0 };
                buffer_printf(&variable, STAND_IN_PREFIX "%s", environment->items[i]);
                r = buffer_error(&variable);
                if (r >= 0)
                        r = strings_add(wrapped, buffer_data(&variable));
        }
        return r;
}

static void strings_swap(Strings *a, Strings *b) {
        Strings former = *a;
        *a = *b;
        *b = former;
}

int stand_in_wrap(const AppConfig *app, bool is_server, Strings *command, Strings *environment,
                  Error *error) {
        const char *program = getenv(STAND_IN_PROGRAM_VARIABLE);
        const char *socket = getenv(STAND_IN_SOCKET_VARIABLE);
        if (!program || !socket)
                return error_set(error, -EOPNOTSUPP,
                                 "Image= works only inside a service that was made with --image");

        CLEANUP(strings_release) Strings words = { 0 };
        CLEANUP(strings_release) Strings variables = { 0 };
        const char *first[] = { program, "container", is_server ? "server" : "command", app->name,
                                app->image };
        int r = wrap_environment(environment, socket, &variables);
        for (size_t i = 0; i < ELEMENTS(first) && r >= 0; i++)
                r = strings_add(&words, first[i]);
        for (size_t i = 0; i < command->count && r >= 0; i++)
                r = strings_add(&words, command->items[i]);
        if (r < 0)
                return error_set(error, r, "%m");
        strings_swap(command, &words);
        strings_swap(environment, &variables);
        return 0;
}
