/* Looks at a site's files, at those of its package, at the databases that a command names, and at the log. */
#include "cli/site/refusals.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>

#include "base/filesystem.h"
#include "cli/host/hints.h"
#include "cli/host/readable.h"
#include "cli/host/sandbox.h"
#include "cli/site/package.h"
#include "cli/site/walk.h"

enum {
        NAMED_MAX = 10,
};

typedef struct Search {
        Pool *pool;
        const Confinement *confinement;
        Strings unreadable;  /* and open to www-data */
        Strings closed;      /* and not */
        Strings unwritable;  /* folders that it has tried to write to, or must */
        Strings web_folders; /* that a package has made for www-data to write to */
} Search;

bool file_is_sqlite(const char *path) {
        static const char magic[] = "SQLite format 3";
        char start[sizeof(magic)];
        CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        return fd >= 0 && read(fd, start, sizeof(start)) == sizeof(start) &&
               memcmp(start, magic, sizeof(magic)) == 0;
}

static void search_note(Search *search, Strings *list, const char *path) {
        if (list->count < NAMED_MAX && !strings_contain(list, path))
                search->pool->failed |= strings_add(list, path) < 0;
}

static bool may(const char *path, int rights) {
        return faccessat(AT_FDCWD, path, rights, AT_EACCESS) == 0;
}

static bool is_in_writable(const Search *search, const char *path) {
        const Strings *folders = search->confinement->writable;
        const char *real = pool_real_path(search->pool, path);
        for (size_t i = 0; i < folders->count; i++)
                if (path_is_within(real, pool_real_path(search->pool, folders->items[i])))
                        return true;
        return false;
}

static void search_take_file(Search *search, const char *path, const struct stat *status) {
        if (S_ISREG(status->st_mode) && file_is_web_accounts(status) && !may(path, R_OK) &&
            !is_in_writable(search, path))
                search_note(search, &search->unreadable, pool_real_path(search->pool, path));
}

static bool is_code_or_settings(const char *path) {
        static const char *const patterns[] = { "*.php", "*.inc", "*.ini", "*.env", "*.yaml", "*.yml" };
        for (size_t i = 0; i < ELEMENTS(patterns); i++)
                if (fnmatch(patterns[i], filename_base(path), 0) == 0)
                        return true;
        return false;
}

static void visit(const SiteEntry *entry, void *userdata) {
        if (entry->kind == ENTRY_FILE && is_code_or_settings(entry->path))
                search_take_file(userdata, entry->disk_path, entry->status);
}

/* Each site of Debian's WordPress has a file there, and must not read those of the others. */
static bool is_another_sites(const char *path) {
        glob_t found;
        bool readable = false;
        if (fnmatch("/etc/wordpress/config-*.php", path, 0) != 0 ||
            glob("/etc/wordpress/config-*.php", 0, NULL, &found) != 0)
                return false;
        for (size_t i = 0; i < found.gl_pathc; i++)
                readable |= may(found.gl_pathv[i], R_OK);
        globfree(&found);
        return readable;
}

static bool web_account_writes_to(const struct stat *status) {
        struct stat closed = *status;
        closed.st_mode &= ~(mode_t) S_IRWXO;
        return S_ISDIR(status->st_mode) && file_is_web_accounts(&closed) &&
               (status->st_uid != 0 || (status->st_mode & S_IWGRP));
}

static void search_package(Search *search, const char *name) {
        Pool *pool = search->pool;
        const char *patterns[] = { pool_printf(pool, "/etc/%s/*", name),
                                   pool_printf(pool, "/var/lib/%s/*", name),
                                   pool_printf(pool, "/var/log/%s", name) };
        for (size_t i = 0; i < ELEMENTS(patterns); i++) {
                glob_t found;
                if (glob(patterns[i], 0, NULL, &found) != 0)
                        continue;
                for (char **path = found.gl_pathv; *path; path++) {
                        struct stat status;
                        if (lstat(*path, &status) < 0)
                                continue;
                        if (is_code_or_settings(*path) && !is_another_sites(*path))
                                search_take_file(search, *path, &status);
                        if (web_account_writes_to(&status) && !is_in_writable(search, *path))
                                search_note(search, &search->web_folders, *path);
                }
                globfree(&found);
        }
}

static void search_site(Search *search, const char *root) {
        Pool *pool = search->pool;
        const char *real = pool_real_path(pool, root);
        const char *package = package_of_path(pool, real);
        if (package)
                search_package(search, package);
        (void) site_walk(root, visit, search);

        const char *variables[] = { pool_printf(pool, "%s/.env", real),
                                    pool_printf(pool, "%s/.env", pool_parent(pool, real)) };
        struct stat status;
        for (size_t i = 0; i < ELEMENTS(variables); i++)
                if (stat(variables[i], &status) == 0)
                        search_take_file(search, variables[i], &status);
}

static void search_take_written(Search *search, const char *folder) {
        if (!is_in_writable(search, folder) || !may(folder, W_OK))
                search_note(search, &search->unwritable, folder);
}

/* SQLite writes its journal beside the file. One that nobody may write to is meant to be read. */
static void search_command(Search *search, const AppConfig *app) {
        Pool *pool = search->pool;
        for (char **word = app->exec_start; *word; word++) {
                if (streq(*word, "-i") || after_prefix(*word, "--immutable") || after_prefix(*word, "--read"))
                        return;
                const char *equals = strchr(*word, '=');
                const char *name = equals ? equals + 1 : *word;
                const char *path = pool_adopt(pool, filename_absolute(app->working_directory, name));
                struct stat status;
                if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IWUSR) &&
                    file_is_sqlite(path))
                        search_take_written(search, pool_parent(pool, pool_real_path(pool, path)));
        }
}

/* A complaint counts only while its cause lasts. */
static void search_output(Search *search, const AppConfig *app) {
        Pool *pool = search->pool;
        HintContext context = { .folder = app->working_directory };
        const char *output = search->confinement->output;
        const char *path = output_names_read_only(pool, &context, output);
        if (path)
                search_take_written(search, folder_to_make_writable(pool, path));

        path = output_names_denied(pool, &context, output);
        struct stat status;
        if (!path || path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
            path_is_within(path, "/dev"))
                return;
        int r = stat(path, &status) < 0 ? negative_errno() : 0;
        if (r == -EACCES)
                search_note(search, &search->closed, path);
        else if (r >= 0 && S_ISREG(status.st_mode) && !may(path, R_OK))
                search_note(search, file_is_web_accounts(&status) ? &search->unreadable : &search->closed,
                            path);
        else if (r == -ENOENT || (r >= 0 && !may(path, W_OK) && !(status.st_mode & S_ISVTX)))
                search_take_written(search, folder_to_make_writable(pool, path));
}

static int search_all(const void *userdata) {
        Search *search = (Search *) userdata;
        const Config *config = search->confinement->config;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++)
                if (route->root && route->app && route->scripts[0] && route->app->connect.length == 0)
                        search_site(search, route->root);
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                search_command(search, app);
                search_output(search, app);
        }
        return 0;
}

static const char *list_paths(Pool *pool, const Strings *paths) {
        const char *lines = "";
        for (size_t i = 0; i < paths->count; i++)
                lines = pool_printf(pool, "%s\n%s", lines, paths->items[i]);
        return lines;
}

static const char *list_words(Pool *pool, const char *before_each, const Strings *paths) {
        const char *words = "";
        for (size_t i = 0; i < paths->count; i++)
                words = pool_printf(pool, "%s%s%s", words, before_each,
                                    pool_shell_word(pool, paths->items[i]));
        return words;
}

static const char *suggest_writable(Pool *pool, const Confinement *confinement, const Strings *folders) {
        return pool_printf(pool, "lull set %s%s && chown -R %s:%s", confinement->name,
                           list_words(pool, " --writable ", folders),
                           pool_shell_word(pool, confinement->account->name), list_words(pool, " ", folders));
}

size_t refusals_find(Pool *pool, const Confinement *confinement, Refusal refusals[REFUSALS_MAX]) {
        Search search = { .pool = pool, .confinement = confinement };
        const char *account = confinement->account->name;
        (void) account_act(confinement->account, search_all, &search);

        size_t count = 0;
        if (search.unreadable.count > 0)
                refusals[count++] = (Refusal){
                        .is_certain = true,
                        .problem = pool_printf(pool, "%s may not read these files, which its app needs:%s",
                                               account, list_paths(pool, &search.unreadable)),
                        .fix = pool_printf(pool, "lull set %s%s", confinement->name,
                                           list_words(pool, " --readable ", &search.unreadable)),
                };
        if (search.closed.count > 0)
                refusals[count++] = (Refusal){
                        .is_certain = true,
                        .problem = pool_printf(pool, "%s was refused these files:%s", account,
                                               list_paths(pool, &search.closed)),
                        .fix = "open them and their folders to that account; or to www-data, and add --readable",
                };
        if (search.unwritable.count > 0)
                refusals[count++] = (Refusal){
                        .is_certain = true,
                        .problem = pool_printf(
                                pool, "%s may not write to these folders, so its app's writes fail:%s",
                                account, list_paths(pool, &search.unwritable)),
                        .fix = suggest_writable(pool, confinement, &search.unwritable),
                };
        if (search.web_folders.count > 0)
                refusals[count++] = (Refusal){
                        .problem = pool_printf(
                                pool,
                                "%s may not write to these folders, which the package has made for its app:%s",
                                account, list_paths(pool, &search.web_folders)),
                        .fix = suggest_writable(pool, confinement, &search.web_folders),
                };
        strings_release(&search.unreadable);
        strings_release(&search.closed);
        strings_release(&search.unwritable);
        strings_release(&search.web_folders);
        return count;
}
