/* Looks at a site's files, at those of its package, at the databases that a command names, and at the log. */
#include "cli/site/refusals.h"

#include <assert.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <sys/statvfs.h>

#include "backend/files.h"
#include "base/filesystem.h"
#include "cli/common/tool.h"
#include "cli/host/hints.h"
#include "cli/host/readable.h"
#include "cli/host/sandbox.h"
#include "cli/host/untrusted.h"
#include "cli/site/package.h"
#include "cli/site/walk.h"
#include "cli/systemd/journal.h"
#include "sys/spawn.h"

enum {
        NAMED_MAX = 10,
};

typedef enum Kind {
        KIND_WEB_FILE,   /* that it may not read, and www-data may */
        KIND_CLOSED,     /* another file that it was refused */
        KIND_UNWRITABLE, /* a folder that it has tried to write to */
        KIND_DATABASE,   /* a folder with a database that its command names */
        KIND_WEB_DATA,   /* a folder in which a package keeps its app's data, closed to other accounts */

        /* The app may well do without the rest. */
        KIND_WEB_FOLDER, /* that a package has made for www-data to write to */
        KIND_INCIDENTAL, /* what runtimes and libraries try in passing */
        KIND_EARLIER,    /* like the second and the third, but before its last wake */
        N_KINDS,
} Kind;

static_assert((int) N_KINDS == (int) REFUSALS_MAX, "each kind makes one refusal");

typedef struct Search {
        Pool *pool;
        const Confinement *confinement;
        int sandbox; /* the root folder, as the service sees it */
        const char *complaints, *earlier_complaints;
        Strings data_folders; /* of the sites' packages */
        Strings paths[N_KINDS];
} Search;

bool file_is_sqlite(const char *path) {
        static const char magic[] = "SQLite format 3";
        char start[sizeof(magic)];
        Error unused;
        CLEANUP(closep) int fd = untrusted_open(path, &unused);
        return fd >= 0 && read(fd, start, sizeof(start)) == sizeof(start) &&
               memcmp(start, magic, sizeof(magic)) == 0;
}

static void search_release(Search *search) {
        closep(&search->sandbox);
        strings_release(&search->data_folders);
        for (Kind kind = 0; kind < N_KINDS; kind++)
                strings_release(&search->paths[kind]);
}

/* A path is named once, under the first kind that it is found for. */
static void search_note(Search *search, Kind kind, const char *path) {
        for (Kind other = 0; other < N_KINDS; other++)
                if (strings_contain(&search->paths[other], path))
                        return;
        if (search->paths[kind].count < NAMED_MAX)
                search->pool->failed |= strings_add(&search->paths[kind], path) < 0;
}

static bool may(const char *path, int rights) {
        return faccessat(AT_FDCWD, path, rights, AT_EACCESS) == 0;
}

static bool is_mounted_writable(const Search *search, const char *path) {
        const char *inside = pool_printf(search->pool, ".%s", pool_real_path(search->pool, path));
        CLEANUP(closep) int fd = openat(search->sandbox, inside, O_PATH | O_CLOEXEC);
        struct statvfs mount;
        return fd >= 0 && fstatvfs(fd, &mount) == 0 && !(mount.f_flag & ST_RDONLY);
}

static bool may_write(const Search *search, const char *path) {
        return is_mounted_writable(search, path) && may(path, W_OK);
}

/* What lies in a --writable folder is for chown to mend, of which `lull new` and the doctor tell elsewhere.
 */
static void search_take_file(Search *search, const char *path, const struct stat *status) {
        if (S_ISREG(status->st_mode) && file_is_web_accounts(status) && !may(path, R_OK) &&
            !is_mounted_writable(search, path))
                search_note(search, KIND_WEB_FILE, pool_real_path(search->pool, path));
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

/* One that is open to everybody may be all that an app needs to show its pages. */
static bool is_private_data(const Search *search, const char *path, const struct stat *status) {
        return strings_contain(&search->data_folders, path) && !(status->st_mode & S_IROTH) &&
               (web_account_writes_to(status) || status->st_uid == search->confinement->account->uid);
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
                        if (is_private_data(search, *path, &status) && !may_write(search, *path))
                                search_note(search, KIND_WEB_DATA, *path);
                        else if (web_account_writes_to(&status) && !is_mounted_writable(search, *path))
                                search_note(search, KIND_WEB_FOLDER, *path);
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

static bool command_only_reads(char **words) {
        for (; *words; words++)
                if (streq(*words, "-i") || after_prefix(*words, "--immutable") ||
                    after_prefix(*words, "--read-only") || after_prefix(*words, "--readonly"))
                        return true;
        return false;
}

/* SQLite writes its journal beside the file. One that nobody may write to is meant to be read. */
static void search_command(Search *search, const AppConfig *app) {
        Pool *pool = search->pool;
        if (command_only_reads(app->exec_start))
                return;
        for (char **word = app->exec_start; *word; word++) {
                const char *equals = strchr(*word, '=');
                const char *name = equals ? equals + 1 : *word;
                const char *path = pool_adopt(pool, filename_absolute(app->working_directory, name));
                struct stat status;
                if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IWUSR) ||
                    !file_is_sqlite(path))
                        continue;
                const char *folder = pool_parent(pool, pool_real_path(pool, path));
                if (!may_write(search, folder) || !may_write(search, path))
                        search_note(search, KIND_DATABASE, folder);
        }
}

/* No flag opens the first three, and the service has its own copies of the others. */
static bool is_out_of_question(const char *path) {
        static const char *const folders[] = { "/proc", "/sys", "/dev", "/tmp", "/var/tmp" };
        for (size_t i = 0; i < ELEMENTS(folders); i++)
                if (path_is_within(path, folders[i]))
                        return true;
        return false;
}

/* Their caches, and their settings in root's home. */
static bool is_tried_in_passing(const char *path) {
        static const char *const patterns[] = { "*/__pycache__", "*/.cache", "*/.npm", "*/fontconfig",
                                                "/root/.*" };
        for (size_t i = 0; i < ELEMENTS(patterns); i++)
                if (fnmatch(patterns[i], path, FNM_LEADING_DIR) == 0)
                        return true;
        return false;
}

/* A folder beside the linked release is another release, and no shared data, if the linked one has a file of
 * its own under the same name. So is any folder in which lull could not start a copy. */
static bool is_of_other_release(Search *search, const char *path, const char *line) {
        const char *link = search->confinement->config->server.release_link;
        CLEANUP(freep) char *linked = link ? realpath(link, NULL) : NULL;
        if (!linked)
                return false;
        if (strstr(line, SPAWN_CANNOT_ENTER))
                return !path_is_within(path, linked);
        size_t shared = (size_t) (filename_base(linked) - linked);
        const char *rest = strncmp(path, linked, shared) == 0 ? strchr(path + shared, '/') : NULL;
        if (!rest)
                return false;
        const char *twin = pool_printf(search->pool, "%s%s", linked, rest);
        CLEANUP(freep) char *real_twin = realpath(twin, NULL);
        return real_twin && streq(real_twin, twin) && !streq(twin, path);
}

/* A complaint counts only while its cause lasts. Returns N_KINDS if it does not, and else sets the path. */
static Kind judge_complaint(Search *search, const HintContext *context, const char *line, bool is_earlier,
                            const char **named) {
        Pool *pool = search->pool;

        /* lull's own line about a request names no file, and is about no write. */
        if (strstr(line, FILES_FROM_ROOT))
                return N_KINDS;
        const char *written = output_names_read_only(pool, context, line);
        const char *path = written ? written : output_names_denied(pool, context, line);
        if (!path || is_out_of_question(path) || is_of_other_release(search, path, line))
                return N_KINDS;

        struct stat status;
        int r = stat(path, &status) < 0 ? negative_errno() : 0;
        if (!written && (r == -EACCES || (r >= 0 && !may(path, R_OK)))) {
                *named = path;
                if (is_tried_in_passing(path))
                        return KIND_INCIDENTAL;
                return r >= 0 && file_is_web_accounts(&status) ? KIND_WEB_FILE : KIND_CLOSED;
        }
        if (r >= 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
                return N_KINDS;

        /* It may have wanted only to read, and a flag may have allowed that since. */
        if (r >= 0 && !written && is_earlier)
                return N_KINDS;
        *named = folder_to_make_writable(pool, path);
        if (may_write(search, r >= 0 ? path : *named))
                return N_KINDS;
        if (!is_tried_in_passing(path))
                return KIND_UNWRITABLE;
        *named = path;
        return KIND_INCIDENTAL;
}

static void search_log(Search *search, const char *lines, bool is_earlier) {
        const Config *config = search->confinement->config;

        /* The paths in a container's complaints are not the host's. */
        for (size_t i = 0; i < config->n_apps; i++)
                if (config->apps[i].image)
                        return;

        const HintContext context = { .folder = config->n_apps == 1 ? config->apps[0].working_directory
                                                                    : NULL };
        while (*lines) {
                lines += strspn(lines, "\n");
                int length = (int) strcspn(lines, "\n");
                const char *path = NULL;
                Kind kind =
                        judge_complaint(search, &context, pool_printf(search->pool, "%.*s", length, lines),
                                        is_earlier, &path);
                if (kind != N_KINDS)
                        search_note(search, is_earlier ? KIND_EARLIER : kind, path);
                lines += length;
        }
}

static bool route_runs_site(const RouteConfig *route) {
        return route->root && route->app && route->scripts[0] && route->app->connect.length == 0;
}

/* Those with folders or settings in them, unlike one that only awaits uploads. Root looks, since the account
 * may not. */
static void find_data_folders(Search *search, const char *root) {
        Pool *pool = search->pool;
        const char *package = package_of_path(pool, pool_real_path(pool, root));
        CLEANUP(globfree) glob_t found = { 0 };
        if (!package || glob(pool_printf(pool, "/var/lib/%s/*/*", package), GLOB_MARK, NULL, &found) != 0)
                return;
        for (char **entry = found.gl_pathv; *entry; entry++) {
                char *last = *entry + strlen(*entry) - 1;
                if (*last == '/')
                        *last = '\0';
                else if (!is_code_or_settings(*entry))
                        continue;
                *strrchr(*entry, '/') = '\0';
                if (!strings_contain(&search->data_folders, *entry))
                        pool->failed |= strings_add(&search->data_folders, *entry) < 0;
        }
}

static int search_all(const void *userdata) {
        Search *search = (Search *) userdata;
        const Config *config = search->confinement->config;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++)
                if (route_runs_site(route))
                        search_site(search, route->root);
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++)
                search_command(search, app);
        search_log(search, search->complaints, false);
        search_log(search, search->earlier_complaints, true);
        return 0;
}

static int search_prepare(Search *search) {
        const Confinement *confinement = search->confinement;
        Pool *pool = search->pool;
        uint64_t pid = 0, woke = 0;
        Error unused;
        (void) unit_get_number(confinement->bus, confinement->name, "service", "Service", "MainPID", 'u',
                               &pid, &unused);
        (void) unit_get_number(confinement->bus, confinement->name, "service", "Unit",
                               "InactiveExitTimestampMonotonic", 't', &woke, &unused);
        search->sandbox =
                open(pool_printf(pool, "/proc/%" PRIu64 "/root", pid), O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (search->sandbox < 0)
                return -ESRCH;

        const Config *config = confinement->config;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++)
                if (route_runs_site(route))
                        find_data_folders(search, route->root);

        const char *unit = pool_printf(pool, "%s.service", confinement->name);
        (void) tool_run((const char *[]){ "journalctl", "--sync", NULL }, NULL, &unused);
        Usec since_wake = MAX(journal_time_of(woke), confinement->log_since);
        search->complaints = journal_tail_of(pool, unit, since_wake, says_file_is_refused);
        search->earlier_complaints =
                journal_tail_of(pool, unit, confinement->log_since, says_file_is_refused);
        return 0;
}

static const char *list_words(Pool *pool, const char *before_each, const Strings *paths) {
        const char *words = "";
        for (size_t i = 0; i < paths->count; i++)
                words = pool_printf(pool, "%s%s%s", words, before_each,
                                    pool_shell_word(pool, paths->items[i]));
        return words;
}

/* The app chooses what it logs, so no command for root is made of the paths from there. */
static const char *suggest_fix(const Search *search, Kind kind) {
        Pool *pool = search->pool;
        const char *name = search->confinement->name;
        const Strings *paths = &search->paths[kind];
        if (kind == KIND_WEB_FILE)
                return pool_printf(pool, "lull set %s%s", name, list_words(pool, " --readable ", paths));
        if (kind == KIND_CLOSED)
                return "if they are the app's own, open them and their folders to that account";
        if (kind == KIND_UNWRITABLE || kind == KIND_INCIDENTAL || kind == KIND_EARLIER)
                return pool_printf(
                        pool,
                        "point the app at $STATE_DIRECTORY; or, if a folder is the app's own, give it to "
                        "that account and run `lull set %s --writable DIR`",
                        name);
        const char *account = pool_shell_word(pool, search->confinement->account->name);
        return pool_printf(pool, "chown -R %s:%s && lull set %s%s%s", account, list_words(pool, " ", paths),
                           name, list_words(pool, " --writable ", paths),
                           kind == KIND_DATABASE ? "  # or chmod a-w a database that is only read" : "");
}

int refusals_find(Pool *pool, const Confinement *confinement, Refusal refusals[REFUSALS_MAX]) {
        static const char *const problems[N_KINDS] = {
                [KIND_WEB_FILE] = "may not read these files, which its app needs",
                [KIND_CLOSED] = "was refused these files",
                [KIND_UNWRITABLE] = "could not write to these folders",
                [KIND_DATABASE] = "may not write to the database that its command names, in these folders",
                [KIND_WEB_DATA] = "may not write to these folders, in which its app keeps its data",
                [KIND_WEB_FOLDER] = "may not write to these folders, which the package has made for its app",
                [KIND_INCIDENTAL] = "was refused these caches or settings, which its app may not need",
                [KIND_EARLIER] =
                        "was refused these files or folders before the last wake, and still would be",
        };
        CLEANUP(search_release) Search search = { .pool = pool, .confinement = confinement, .sandbox = -1 };
        int r = search_prepare(&search);
        if (r >= 0)
                r = account_act(confinement->account, search_all, &search);
        if (r < 0)
                return r;

        int count = 0;
        for (Kind kind = 0; kind < N_KINDS; kind++)
                if (search.paths[kind].count > 0)
                        refusals[count++] = (Refusal){
                                .is_certain = kind < KIND_WEB_FOLDER,
                                .problem = pool_printf(pool, "%s %s:%s", confinement->account->name,
                                                       problems[kind],
                                                       list_words(pool, "\n", &search.paths[kind])),
                                .fix = suggest_fix(&search, kind),
                        };
        return count;
}
