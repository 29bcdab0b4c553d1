/* A config file. A mistake names its line; a good file prints as one that means the same. The text is also
 * read as both kinds of environment file, and written as a quoted word. */
#include <grp.h>
#include <pwd.h>

#include "config/environment-file.h"
#include "config/words.h"
#include "fuzz.h"
#include "proto/target.h"

#define PATH "/etc/lull/fuzz.conf"

/* These stand in for the C library's, which might ask a directory server for every invented name. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
struct passwd *getpwnam(const char *name) {
        static struct passwd user = { .pw_uid = 33 };
        return streq(name, "www-data") ? &user : NULL;
}

struct group *getgrnam(const char *name) {
        static struct group group = { .gr_gid = 33 };
        return streq(name, "www-data") ? &group : NULL;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Appends the printed config, or else the error. */
static Config *parse(Slice text, Buffer *outcome) {
        Config *config = NULL;
        Error error;
        if (config_parse(PATH, text.data, text.size, &config, &error) < 0)
                buffer_append_text(outcome, error.text);
        else
                config_print(config, outcome);
        return config;
}

static void check_mistakes(Slice input, Slice mistakes) {
        size_t n_lines = 1;
        for (size_t i = 0; i < input.size; i++)
                n_lines += is_one_of(input.data[i], "\r\n");

        CLEANUP(freep) char *first = copy_text(take_until(&mistakes, "\n"));
        const char *place = after_prefix(first, PATH ":");
        INVARIANT(place);
        char *words;
        unsigned long line = strtoul(place, &words, 10);
        INVARIANT(line >= 1 && line <= n_lines && after_prefix(words, ": ") && strlen(words) > 2);
        INVARIANT(!strpbrk(words, "\r\x1b") && !memchr(mistakes.data, '\x1b', mistakes.size));
}

static void check_route_of(const Config *config, const char *prefix, const char *rest) {
        CLEANUP(buffer_release) Buffer path = { 0 };
        buffer_printf(&path, "%s%s", prefix, streq(prefix, "/") && rest[0] == '/' ? rest + 1 : rest);
        const RouteConfig *longest = NULL;
        bool wakes = true;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++) {
                if (!path_after_prefix(buffer_data(&path), route->prefix))
                        continue;
                wakes = route->wake; /* a longer prefix sorts later */
                if (route_serves(route) && (!longest || strlen(route->prefix) > strlen(longest->prefix)))
                        longest = route;
        }
        INVARIANT(config_path_wakes(config, buffer_data(&path)) == wakes);
        INVARIANT(config_find_route(config, buffer_data(&path)) == longest);
}

static void check_config(const Config *config) {
        static const char *const rests[] = { "", "/", "a", "/a/b" };
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++) {
                INVARIANT(route->index && route->scripts);
                INVARIANT(!route->root || route->root[0] == '/');
                INVARIANT(!route->cache_control || !strpbrk(route->cache_control, "\r\n"));
                for (size_t i = 0; i < ELEMENTS(rests); i++)
                        check_route_of(config, route->prefix, rests[i]);
        }
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                INVARIANT(app->instances >= 1 && app->instances <= CONFIG_INSTANCES_MAX);
                INVARIANT(app->concurrency >= 1 && !strpbrk(app->ready_path, " \r\n"));

                CLEANUP(strings_release) Strings environment = { 0 };
                CLEANUP(strings_release) Strings command = { 0 };
                for (char **assignment = app->environment; *assignment; assignment++)
                        INVARIANT(environment_put(&environment, *assignment) == 0);
                INVARIANT(command_expand(app->exec_start, &environment, &command) == 0);
        }
}

static void expect_outcome(Slice text, const Buffer *expected) {
        CLEANUP(buffer_release) Buffer outcome = { 0 };
        config_unref(parse(text, &outcome));
        INVARIANT(streq(buffer_data(&outcome), buffer_data(expected)));
}

static void check_as_saved_on_windows(Slice input, const Buffer *expected) {
        if (memchr(input.data, '\r', input.size) || (input.size > 0 && (input.data[0] & 0x80)))
                return;
        CLEANUP(buffer_release) Buffer saved = { 0 };
        buffer_append_text(&saved, "\xef\xbb\xbf");
        while (input.size > 0) {
                Slice line = take_until(&input, "\n");
                buffer_append(&saved, line.data, line.size);
                buffer_append_text(&saved, "\r\n");
        }
        expect_outcome(contents(&saved), expected);
}

static void check_environment_file(Slice input, EnvironmentSyntax syntax) {
        CLEANUP(strings_release) Strings variables = { 0 };
        CLEANUP(buffer_release) Buffer warnings = { 0 };
        EnvironmentFile file = { PATH, syntax, input.data, input.size };
        Error error;
        if (environment_parse(&file, &variables, &warnings, &error) < 0)
                check_mistakes(input, (Slice){ error.text, strlen(error.text) });
        for (Slice rest = contents(&warnings); rest.size > 0;)
                check_mistakes(input, take_until(&rest, "\n"));
        for (size_t i = 0; i < variables.count; i++) {
                size_t length = variable_name_length(variables.items[i]);
                INVARIANT(length > 0 && variables.items[i][length] == '=');
        }
}

/* Any text can be a value: in double quotes, with a backslash before \, " and $. */
static void check_environment_value(Slice input, EnvironmentSyntax syntax) {
        CLEANUP(freep) char *value = copy_text(input);
        if (strchr(value, '\r'))
                return;
        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_append_text(&text, "A=\"");
        for (const char *byte = value; *byte; byte++) {
                if (is_one_of(*byte, "\\\"$"))
                        buffer_append_char(&text, '\\');
                buffer_append_char(&text, *byte);
        }
        buffer_append_char(&text, '"');

        CLEANUP(strings_release) Strings variables = { 0 };
        CLEANUP(buffer_release) Buffer warnings = { 0 };
        EnvironmentFile file = { PATH, syntax, buffer_data(&text), buffer_size(&text) };
        Error error;
        INVARIANT(environment_parse(&file, &variables, &warnings, &error) == 0);
        INVARIANT(variables.count == 1 && streq(variables.items[0] + strlen("A="), value));
        INVARIANT(buffer_size(&warnings) == 0);
}

static void check_quoting(Slice input) {
        CLEANUP(freep) char *text = copy_text(input);
        CLEANUP(buffer_release) Buffer quoted = { 0 };
        CLEANUP(buffer_release) Buffer word = { 0 };
        word_write(text, &quoted);
        const char *cursor = buffer_data(&quoted);
        Error error;
        INVARIANT(!strpbrk(cursor, "\r\n") && word_read(&cursor, &word, &error) == 1);
        INVARIANT(*cursor == '\0' && streq(buffer_data(&word), text));
}

void fuzz(Slice input) {
        CLEANUP(buffer_release) Buffer outcome = { 0 };
        CLEANUP(config_unrefp) Config *config = parse(input, &outcome);
        if (config)
                check_config(config);
        else
                check_mistakes(input, contents(&outcome));

        /* A longer value may pass its limit once it is printed absolute and encoded. */
        if (config && input.size <= KIB)
                expect_outcome(contents(&outcome), &outcome);
        check_as_saved_on_windows(input, &outcome);
        for (EnvironmentSyntax syntax = SYNTAX_SYSTEMD; syntax <= SYNTAX_DOTENV; syntax++) {
                check_environment_file(input, syntax);
                check_environment_value(input, syntax);
        }
        check_quoting(input);
}
