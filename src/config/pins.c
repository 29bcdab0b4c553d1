/* Finds the links in a config's paths, and puts their folders in their place. */
#include "config/pins.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "proto/syntax.h"

/* What may stand around a path inside a word, as in --config=PATH, PATH:PATH, -PATH and a shell's command. */
#define BEFORE_PATH "=:,- \"'\t<>"
#define AFTER_LINK "/:,; \"'\t)&|<>"
#define BETWEEN_PATHS "=:,; \"'"

enum {
        LINKS_IN_A_ROW_MAX = 40, /* as in the kernel */
};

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

const char *pins_get(const Pins *pins, const char *link) {
        for (size_t i = 0; i < pins->links.count; i++)
                if (streq(pins->links.items[i], link))
                        return pins->folders.items[i];
        return NULL;
}

bool pins_equal(const Pins *a, const Pins *b) {
        for (size_t i = 0; i < a->links.count; i++) {
                const char *folder = pins_get(b, a->links.items[i]);
                if (!folder || !streq(folder, a->folders.items[i]))
                        return false;
        }
        return a->links.count == b->links.count;
}

static int visit_list(Pins *pins, char **list, TextKind kind, TextVisitor visit, Error *error) {
        int r = 0;
        for (; list && *list && r >= 0; list++)
                r = visit(pins, list, kind, error);
        return r;
}

static int visit_commands(Pins *pins, AppConfig *app, TextVisitor visit, Error *error) {
        char ***commands[] = { app->exec_start_pre, app->exec_build, app->exec_deploy, app->exec_worker };
        int r = visit_list(pins, app->exec_start, TEXT_WORD, visit, error);
        for (size_t i = 0; i < ELEMENTS(commands); i++)
                for (size_t k = 0; k < commands_count(commands[i]) && r >= 0; k++)
                        r = visit_list(pins, commands[i][k], TEXT_WORD, visit, error);
        return r;
}

/* The paths in a container's commands are not the host's. */
static int visit_app(Pins *pins, AppConfig *app, TextVisitor visit, Error *error) {
        int r = app->image ? visit(pins, &app->image, TEXT_PATH, error)
                           : visit_commands(pins, app, visit, error);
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
        if (r >= 0 && route->waiting_page)
                r = visit(pins, &route->waiting_page, TEXT_PATH, error);
        for (size_t i = 0; i < route->error_pages.count && r >= 0; i++)
                r = visit(pins, &route->error_pages.items[i].file, TEXT_PATH, error);
        return r < 0 ? r : visit_list(pins, route->links_into, TEXT_PATH, visit, error);
}

bool route_holds_code(const RouteConfig *route) {
        return route->root && route->app &&
               (route->app->protocol != PROTOCOL_HTTP || route->app->is_own_apache);
}

typedef enum Scope {
        SCOPE_ALL,
        SCOPE_CODE,
} Scope;

static bool route_is_in_scope(const RouteConfig *route, Scope scope) {
        if (scope == SCOPE_ALL)
                return true;
        return route_holds_code(route) && route->app->exec_deploy;
}

static int visit_config(Pins *pins, const Config *config, Scope scope, TextVisitor visit, Error *error) {
        int r = 0;
        for (size_t i = 0; i < config->n_apps + config->n_builders && r >= 0; i++)
                if (config->apps[i].working_directory)
                        r = visit(pins, &config->apps[i].working_directory, TEXT_PATH, error);
        for (size_t i = 0; i < config->n_routes && r >= 0; i++)
                if (route_is_in_scope(&config->routes[i], scope))
                        r = visit_route(pins, &config->routes[i], visit, error);
        for (size_t i = 0; i < config->n_apps + config->n_builders && r >= 0; i++)
                r = visit_app(pins, &config->apps[i], visit, error);
        for (size_t i = 0; i < config->n_jobs && r >= 0; i++)
                if (!config->jobs[i].app || !config->jobs[i].app->image)
                        r = visit_list(pins, config->jobs[i].exec_start, TEXT_WORD, visit, error);
        return r;
}

/* The path with the link at its start, of this length, replaced by what that says; for free(). */
static char *path_follow_link(const char *path, size_t length) {
        char target[PATH_MAX];
        CLEANUP(freep) char *link = strndup(path, length);
        ssize_t n = link ? readlink(link, target, sizeof(target)) : -1;
        if (n < 0)
                return NULL;
        int kept = target[0] == '/' ? 0 : (int) (filename_base(link) - link);
        char *followed = NULL;
        if (asprintf(&followed, "%.*s%.*s%s", kept, link, (int) n, target, path + length) < 0)
                return NULL;
        return followed;
}

/* If the way along a path passes this link, under whatever name: what is left of the way there, for free().
 * Else NULL. */
static char *path_after_link(const char *path, const struct stat *link) {
        CLEANUP(freep) char *way = strdup(path);
        for (size_t length = 0, followed = 0; way && way[length] && followed < LINKS_IN_A_ROW_MAX;) {
                length = (size_t) (strchrnul(way + length + 1, '/') - way);
                CLEANUP(freep) char *start = strndup(way, length);
                struct stat status;
                if (!start || lstat(start, &status) < 0)
                        return NULL;
                if (status.st_dev == link->st_dev && status.st_ino == link->st_ino)
                        return strdup(way + length);
                if (!S_ISLNK(status.st_mode))
                        continue;
                char *next = path_follow_link(way, length);
                free(way);
                way = next;
                length = 0;
                followed++;
        }
        return NULL;
}

typedef struct Search Search;
struct Search {
        Pins found;
        int (*look_at)(Search *search, const char *path, Error *error); /* 1 to go further down the path */
        bool reads_variables;
        const Pins *known;
        const char *link_path; /* ReleaseLink= */
        struct stat link;
        const char *folder; /* of that link; or where relative paths start */
};

/* A link to a file stays, as a virtual environment knows itself by the name of its python. So do the links in
 * "/", such as /bin, which are the system's. */
static int search_look_for_link(Search *search, const char *path, Error *error) {
        if (!strchr(path + 1, '/') || pins_get(&search->found, path))
                return 1;

        char real[PATH_MAX];
        struct stat status;
        const char *folder = search->known ? pins_get(search->known, path) : NULL;
        if (!folder && lstat(path, &status) < 0)
                return 0;
        if (!folder && S_ISLNK(status.st_mode) && realpath(path, real) && folder_check(real) == 0)
                folder = real;

        /* /proc/self and /dev/fd lead elsewhere for each process. */
        if (folder && after_prefix(folder, "/proc/"))
                return 0;
        int r = folder ? pins_add(&search->found, path, folder, error) : 0;
        return r < 0 ? r : 1;
}

static int search_look_for_alias(Search *search, const char *path, Error *error) {
        struct stat status;
        if (pins_get(&search->found, path) || lstat(path, &status) < 0)
                return 0;
        CLEANUP(freep)
        char *rest = S_ISLNK(status.st_mode) ? path_after_link(path, &search->link) : NULL;
        if (!rest)
                return 1;
        CLEANUP(freep) char *target = filename_absolute(search->folder, rest + strspn(rest, "/"));
        return target ? pins_add(&search->found, path, target, error) : error_set(error, -ENOMEM, "%m");
}

/* Of several slashes, as in file:///PATH, the last starts the path. Just two after a colon start a host. */
static bool path_starts_at(const char *text, const char *at) {
        if (at[0] != '/' || at[1] == '/')
                return false;
        const char *first = at;
        while (first > text && first[-1] == '/')
                first--;
        return first == text || (is_one_of(first[-1], BEFORE_PATH) && !(first[-1] == ':' && at == first + 1));
}

/* Any of the `ends` may end the path, but all except a slash may also be part of a name. */
static int search_along(Search *search, const char *path, const char *ends, Error *error) {
        char start[PATH_MAX];
        for (size_t length = 0; path[length];) {
                length += 1 + strcspn(path + length + 1, ends);
                if (length >= sizeof(start))
                        return 0;
                *(char *) mempcpy(start, path, length) = '\0';
                int r = search->look_at(search, start, error);
                if (r < 0 || (r == 0 && path[length] == '/'))
                        return r;
        }
        return 0;
}

static int find_links(Pins *pins, char **text, TextKind kind, Error *error) {
        Search *search = CONTAINER_OF(pins, Search, found);
        if (kind == TEXT_VARIABLE && !search->reads_variables)
                return 0;
        int r = 0;
        for (const char *at = *text; *at && r >= 0; at++)
                if (path_starts_at(*text, at))
                        r = search_along(search, at, kind == TEXT_PATH ? "/" : AFTER_LINK, error);
        return r;
}

int pins_find(Pins *pins, const Config *config, const Pins *known, Error *error) {
        Search search = { *pins, search_look_for_link, .known = known };
        int r = visit_config(&search.found, config, SCOPE_ALL, find_links, error);
        *pins = search.found;
        return r;
}

static bool search_knows_release_link(Search *search, const Config *config) {
        const char *link = config->server.release_link;
        search->link_path = link;
        return link && lstat(link, &search->link) == 0 && S_ISLNK(search->link.st_mode);
}

int pins_find_aliases(Pins *pins, const Config *config, Error *error) {
        Search search = { *pins, search_look_for_alias, true, .folder = config->release_folder };
        if (!search.folder || !search_knows_release_link(&search, config))
                return 0;
        int r = visit_config(&search.found, config, SCOPE_ALL, find_links, error);
        *pins = search.found;
        return r;
}

bool text_reaches_release_link(const char *text, const Config *config) {
        Search search = { .look_at = search_look_for_alias, .folder = "/" };
        Error unused;
        if (search_knows_release_link(&search, config))
                (void) find_links(&search.found, (char **) &text, TEXT_WORD, &unused);
        bool reaches = search.found.links.count > 0;
        pins_release(&search.found);
        return reaches;
}

static int refuse_relative_path(Pins *pins, char **text, TextKind kind, Error *error) {
        const Search *search = CONTAINER_OF(pins, Search, found);
        for (const char *at = *text; kind == TEXT_WORD && *at; at += strspn(at, BETWEEN_PATHS)) {
                int length = (int) strcspn(at, BETWEEN_PATHS);
                CLEANUP(freep) char *path = NULL;
                if (asprintf(&path, "%s/%.*s", search->folder, length, at) < 0) {
                        path = NULL;
                        return error_set(error, -ENOMEM, "%m");
                }
                CLEANUP(freep) char *rest = *at == '/' ? NULL : path_after_link(path, &search->link);
                if (rest)
                        return error_set(
                                error, -EINVAL,
                                "the relative path %.*s leads through ReleaseLink=, so a deploy would prove "
                                "the old code; write %s%s",
                                length, at, search->link_path, rest);
                at += length;
        }
        return 0;
}

int config_check_relative_paths(const Config *config, Error *error) {
        Search search = { 0 };
        if (!search_knows_release_link(&search, config))
                return 0;
        int r = 0;
        for (AppConfig *app = config->apps; app < config->apps + config->n_apps && r >= 0; app++) {
                search.folder = app->working_directory;
                if (!search.folder)
                        continue;
                r = visit_app(&search.found, app, refuse_relative_path, error);
                for (const JobConfig *job = config->jobs; job < config->jobs + config->n_jobs && r >= 0;
                     job++)
                        if (job->app == app)
                                r = visit_list(&search.found, job->exec_start, TEXT_WORD,
                                               refuse_relative_path, error);
        }
        return r;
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

/* The pin of the link with which a path starts at this place in the text, or -ENOENT. */
static int match_link_at(const Pins *pins, const char *text, const char *at) {
        return path_starts_at(text, at) ? match_link(pins, at) : -ENOENT;
}

static int replace_links(Pins *pins, char **text, TextKind kind, Error *error) {
        CLEANUP(buffer_release) Buffer pinned = { 0 };
        for (const char *at = *text; *at;) {
                int pin = match_link_at(pins, *text, at);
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

static int pins_apply_in(const Pins *pins, Config *config, Scope scope, Error *error) {
        if (pins->links.count == 0)
                return 0;
        return visit_config((Pins *) pins, config, scope, replace_links, error);
}

int pins_apply(const Pins *pins, Config *config, Error *error) {
        return pins_apply_in(pins, config, SCOPE_ALL, error);
}

int pins_apply_to_code(const Pins *pins, Config *config, Error *error) {
        return pins_apply_in(pins, config, SCOPE_CODE, error);
}

/* Ends the visit with -EEXIST at the first. */
static int find_mention(Pins *pins, char **text, TextKind kind, Error *error) {
        for (const char *at = *text; *at; at++)
                if (match_link_at(pins, *text, at) >= 0)
                        return -EEXIST;
        return 0;
}

bool text_names_folder(const char *text, const char *folder) {
        char *names[] = { (char *) folder, NULL };
        return find_mention(&(Pins){ .links = { names, 1 } }, (char **) &text, TEXT_WORD, NULL) < 0;
}

bool app_config_uses_folder(const Config *config, const AppConfig *app, const char *folder) {
        char *names[] = { (char *) folder, NULL };
        Pins sought = { .links = { names, 1 } };
        AppConfig *paths = (AppConfig *) app;
        if (app->working_directory && find_mention(&sought, &paths->working_directory, TEXT_PATH, NULL) < 0)
                return true;
        for (RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++)
                if (route->app == app && route_holds_code(route) &&
                    find_mention(&sought, &route->root, TEXT_PATH, NULL) < 0)
                        return true;
        return visit_app(&sought, paths, find_mention, NULL) < 0;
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
