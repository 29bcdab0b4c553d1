/* Finds the links in a config's paths, and puts their folders in their place. */
#include "config/pins.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "proto/syntax.h"

/* What may stand around a path inside a word, as in --config=PATH, PATH:PATH, -PATH and a shell's command. */
#define BEFORE_PATH "=:,- \"'"
#define AFTER_LINK "/:,; \"'"

typedef enum TextKind {
        TEXT_PATH,
        TEXT_WORD,     /* of a command: "$" starts a variable, and a shell may read it */
        TEXT_VARIABLE, /* NAME=value, which may only look like a path */
} TextKind;

typedef int (*TextVisitor)(Pins *pins, char **text, TextKind kind, Error *error);

int pins_add(Pins *pins, const char *link, const char *folder, Error *error) {
        if (pins->links.count == PINS_MAX)
                return error_set(error, -E2BIG, "the config's paths lead through more than %d links",
                                 PINS_MAX);
        if (strchr(link, '\n') || strchr(folder, '\n'))
                return error_set(error, -EINVAL, "%s leads to a folder with a line break in its name", link);
        if (strings_add(&pins->folders, folder) < 0 || strings_add(&pins->links, link) < 0)
                return error_set(error, -ENOMEM, "%m");
        return 0;
}

void pins_release(Pins *pins) {
        strings_release(&pins->links);
        strings_release(&pins->folders);
}

static int visit_list(Pins *pins, char **list, TextKind kind, TextVisitor visit, Error *error) {
        int r = 0;
        for (; list && *list && r >= 0; list++)
                r = visit(pins, list, kind, error);
        return r;
}

static int visit_app(Pins *pins, AppConfig *app, TextVisitor visit, Error *error) {
        char ***commands[] = { app->exec_start_pre, app->exec_deploy, app->exec_worker };
        int r = visit_list(pins, app->exec_start, TEXT_WORD, visit, error);
        for (size_t i = 0; i < ELEMENTS(commands); i++)
                for (size_t k = 0; k < commands_count(commands[i]) && r >= 0; k++)
                        r = visit_list(pins, commands[i][k], TEXT_WORD, visit, error);
        if (r >= 0)
                r = visit_list(pins, app->environment_files, TEXT_PATH, visit, error);
        if (r >= 0)
                r = visit_list(pins, app->dotenv_files, TEXT_PATH, visit, error);
        return r < 0 ? r : visit_list(pins, app->environment, TEXT_VARIABLE, visit, error);
}

static int visit_route(Pins *pins, RouteConfig *route, TextVisitor visit, Error *error) {
        int r = route->root ? visit(pins, &route->root, TEXT_PATH, error) : 0;
        if (r >= 0 && route->file)
                r = visit(pins, &route->file, TEXT_PATH, error);
        for (size_t i = 0; i < route->error_pages.count && r >= 0; i++)
                r = visit(pins, &route->error_pages.items[i].file, TEXT_PATH, error);
        return r < 0 ? r : visit_list(pins, route->links_into, TEXT_PATH, visit, error);
}

static int visit_config(Pins *pins, const Config *config, TextVisitor visit, Error *error) {
        int r = 0;
        for (size_t i = 0; i < config->n_apps && r >= 0; i++)
                if (config->apps[i].working_directory)
                        r = visit(pins, &config->apps[i].working_directory, TEXT_PATH, error);
        for (size_t i = 0; i < config->n_routes && r >= 0; i++)
                r = visit_route(pins, &config->routes[i], visit, error);
        for (size_t i = 0; i < config->n_apps && r >= 0; i++)
                r = visit_app(pins, &config->apps[i], visit, error);
        for (size_t i = 0; i < config->n_jobs && r >= 0; i++)
                r = visit_list(pins, config->jobs[i].exec_start, TEXT_WORD, visit, error);
        return r;
}

/* A link to a file stays, as a virtual environment knows itself by the name of its python. So do those in
 * "/", such as /bin, which are the system's. */
static int find_links(Pins *pins, char **text, TextKind kind, Error *error) {
        const char *path = strchr(*text, '/');
        if (kind == TEXT_VARIABLE || !path || (path > *text && !is_one_of(path[-1], BEFORE_PATH)))
                return 0;

        for (const char *end = strchrnul(path + 1, '/'); *end;) {
                end = strchrnul(end + 1, '/');
                CLEANUP(freep) char *link = strndup(path, (size_t) (end - path));
                struct stat status;
                if (!link)
                        return error_set(error, -ENOMEM, "%m");
                if (lstat(link, &status) < 0)
                        return 0;

                char folder[PATH_MAX];
                if (!S_ISLNK(status.st_mode) || strings_contain(&pins->links, link) ||
                    !realpath(link, folder) || folder_check(folder) < 0)
                        continue;
                int r = pins_add(pins, link, folder, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

int pins_find(Pins *pins, const Config *config, Error *error) {
        return visit_config(pins, config, find_links, error);
}

/* The index of the longest link that the text starts with, or -ENOENT. */
static int match_link(const Pins *pins, const char *text) {
        int found = -ENOENT;
        for (size_t i = 0; i < pins->links.count; i++) {
                const char *rest = after_prefix(text, pins->links.items[i]);
                if (rest && (*rest == '\0' || is_one_of(*rest, AFTER_LINK)) &&
                    (found < 0 || strlen(pins->links.items[i]) > strlen(pins->links.items[found])))
                        found = (int) i;
        }
        return found;
}

static bool is_plain_to_a_shell(const char *folder) {
        for (; *folder; folder++)
                if (!is_alphanumeric(*folder) && !is_one_of(*folder, "/._-+@:,=") &&
                    (unsigned char) *folder < 0x80)
                        return false;
        return true;
}

static int replace_links(Pins *pins, char **text, TextKind kind, Error *error) {
        CLEANUP(buffer_release) Buffer pinned = { 0 };
        for (const char *at = *text; *at;) {
                bool starts_path = *at == '/' && (at == *text || is_one_of(at[-1], BEFORE_PATH));
                int pin = starts_path ? match_link(pins, at) : -ENOENT;
                if (pin < 0) {
                        buffer_append_char(&pinned, *at++);
                        continue;
                }

                const char *folder = pins->folders.items[pin];
                if (kind == TEXT_WORD && strchr(*text, ' ') && !is_plain_to_a_shell(folder))
                        return error_set(error, -EINVAL,
                                         "%s cannot stand in the command \"%s\"; give it a plainer name",
                                         folder, *text);
                for (; *folder; folder++) {
                        if (*folder == '$' && kind == TEXT_WORD)
                                buffer_append_char(&pinned, '$');
                        buffer_append_char(&pinned, *folder);
                }
                at += strlen(pins->links.items[pin]);
        }

        if (buffer_error(&pinned) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (!streq(buffer_data(&pinned), *text)) {
                free(*text);
                *text = buffer_steal(&pinned);
        }
        return 0;
}

int pins_apply_to_text(const Pins *pins, char **text, Error *error) {
        return replace_links((Pins *) pins, text, TEXT_PATH, error);
}

int pins_apply(const Pins *pins, Config *config, Error *error) {
        return pins->links.count == 0 ? 0 : visit_config((Pins *) pins, config, replace_links, error);
}

static void list_empty(char **list) {
        for (char **item = list; *item; item++)
                free(TAKE(*item));
}

int app_config_set_environment(AppConfig *app, Strings *variables) {
        if (!variables->items && !(variables->items = calloc(1, sizeof(char *))))
                return -ENOMEM;
        list_empty(app->environment_files);
        list_empty(app->dotenv_files);
        list_empty(app->environment);
        free(app->environment);
        app->environment = TAKE(variables->items);
        variables->count = 0;
        return 0;
}
