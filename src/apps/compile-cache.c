/* Which folder is an app's compile cache, when it is swept, and how the runtimes are told of it. */
#include "apps/compile-cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "apps/cache-sweep.h"
#include "base/clock.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "records/records.h"

#define SWEEP_TIMEOUT (10 * SECOND)
/* Holds the cache of an app that never sleeps to its limits. */
#define SWEEP_EVERY (3600 * SECOND)

#define LIVE_LINK "live"
#define NAME_TEMPLATE "XXXXXX"
#define PHP_SETTINGS_FOLDER "php.d"

/* -B, alone or among other letters. After the script, the module or the code, it is not Python's. */
static bool python_options_forbid_writing(char *const *word) {
        for (; *word && (*word)[0] == '-'; word++) {
                const char *letter = *word + 1 + strcspn(*word + 1, "BcmWX");
                if (*letter == 'B')
                        return true;
                if (*letter == 'c' || *letter == 'm')
                        return false;
                if (*letter && !letter[1] && word[1])
                        word++; /* the value of -W or -X */
        }
        return false;
}

/* With a cache that it may not fill, it would ignore every .pyc file, and compile all at each start. */
static bool python_writes_nothing(const Strings *command, const Strings *environment) {
        const char *value = environment_get(environment, "PYTHONDONTWRITEBYTECODE");
        for (size_t i = 0; i < command->count; i++) {
                const char *word = command->items[i];
                if (after_prefix(filename_base(word), "python") &&
                    python_options_forbid_writing(command->items + i + 1))
                        return true;
                if (after_prefix(word, "PYTHONDONTWRITEBYTECODE="))
                        value = strchr(word, '=') + 1;
        }
        return value && value[0] && !streq(value, "0");
}

/* clang-format off */
static const struct {
        const char *variable, *before, *folder;
        bool (*does_harm)(const Strings *command, const Strings *environment);
} switches[] = {
        { "PYTHONPYCACHEPREFIX", "",  CACHE_PYTHON, python_writes_nothing },
        { "NODE_COMPILE_CACHE",  "",  CACHE_NODE, NULL },
        { "BOOTSNAP_CACHE_DIR",  "",  CACHE_RUBY, NULL },
        { "PHP_INI_SCAN_DIR",    ":", PHP_SETTINGS_FOLDER, NULL }, /* an empty element is PHP's own folder */
};
/* clang-format on */

/* Without the second line, opcache_reset() would bring the old code back from the disk. */
#define PHP_SETTINGS "opcache.file_cache='%s/" CACHE_PHP "'\nopcache.validate_timestamps=1\n"

/* Node writes its cache when it exits by itself, and not when SIGTERM ends it. */
static const char node_script[] = "const flush = require('module').flushCompileCache;\n"
                                  "if (flush) for (const delay of [0, 1000, 10000, 60000])\n"
                                  "  setTimeout(flush, delay).unref();\n";

/* tar, Borg and restic can leave out a folder that has this. */
static const char backup_tag[] = "Signature: 8a477f597d28d172789f06886806bc55\n";

static const char *records_folder;
static List open_caches = { &open_caches, &open_caches };

void compile_caches_place(const char *records) {
        records_folder = records;
}

PRINTF(2, 3) static int path_format(char path[PATH_MAX], const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(path, PATH_MAX, format, arguments);
        va_end(arguments);
        return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* A name in the folder that has all caches of this app. */
static int cache_home_path(const CompileCache *cache, const char *name, char path[PATH_MAX]) {
        if (!records_folder)
                return -ENOENT;
        return path_format(path, "%s/" RECORDS_CACHE "/%s/%s", records_folder, cache->config->name, name);
}

static int folder_make(const char *path) {
        return mkdir(path, S_IRWXU) < 0 && errno != EEXIST ? negative_errno() : 0;
}

/* Writes nothing if the file has this text already. */
static int file_provide(const char *path, const char *text) {
        CLEANUP(buffer_release) Buffer former = { 0 };
        Error unused;
        if (file_read(path, strlen(text), &former, &unused) >= 0 && streq(buffer_data(&former), text))
                return 0;
        (void) unlink(path);
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd < 0 || dprintf(fd, "%s", text) < 0)
                return negative_errno();
        return 0;
}

static bool cache_read_live_name(const CompileCache *cache, char name[sizeof(NAME_TEMPLATE)]) {
        char link[PATH_MAX], target[sizeof(NAME_TEMPLATE)];
        if (cache_home_path(cache, LIVE_LINK, link) < 0 ||
            readlink(link, target, sizeof(target)) != (ssize_t) strlen(NAME_TEMPLATE))
                return false;
        target[strlen(NAME_TEMPLATE)] = '\0';
        memcpy(name, target, sizeof(target));
        return !strpbrk(target, "/.");
}

/* With NULL, no cache is live. */
static void cache_set_live(const CompileCache *cache, const char *folder) {
        char link[PATH_MAX];
        if (cache_home_path(cache, LIVE_LINK, link) < 0)
                return;
        (void) remove(link);
        if (folder && symlink(filename_base(folder), link) < 0)
                log_format(LOG_DEBUG, -errno, "cannot make the link %s: %m", link);
}

static int cache_make_folder(const CompileCache *cache, char folder[PATH_MAX]) {
        int r = cache_home_path(cache, NAME_TEMPLATE, folder);
        if (r < 0)
                return r;

        /* These are no longer than that. */
        char path[PATH_MAX];
        (void) folder_make(records_folder);
        (void) path_format(path, "%s/" RECORDS_CACHE, records_folder);
        (void) folder_make(path);
        if (path_format(path, "%s/" RECORDS_CACHE "/CACHEDIR.TAG", records_folder) >= 0)
                (void) file_provide(path, backup_tag);
        (void) cache_home_path(cache, "", path);
        r = folder_make(path);
        if (r >= 0 && !mkdtemp(folder))
                r = negative_errno();
        if (r >= 0 && !cache->is_on_trial)
                cache_set_live(cache, folder);
        return r;
}

static int cache_choose_folder(CompileCache *cache) {
        char name[sizeof(NAME_TEMPLATE)];
        char folder[PATH_MAX];
        bool has_live = !cache->is_on_trial && cache_read_live_name(cache, name) &&
                        cache_home_path(cache, name, folder) >= 0 && folder_check(folder) >= 0;
        int r = has_live ? 0 : cache_make_folder(cache, folder);
        if (r < 0)
                return r;

        /* The app has another working directory. */
        cache->folder = filename_absolute(NULL, folder);
        if (!cache->folder)
                return -ENOMEM;
        list_append(&open_caches, &cache->link);
        cache->must_close = true;
        return 0;
}

/* PHP refuses to start if it cannot write to its folder. */
static int cache_provide_for_php(const CompileCache *cache) {
        char entries[PATH_MAX], settings[PATH_MAX], file[PATH_MAX], text[PATH_MAX];
        if (strpbrk(cache->folder, ":'\n"))
                return -EINVAL;
        if (path_format(entries, "%s/" CACHE_PHP, cache->folder) < 0 ||
            path_format(settings, "%s/" PHP_SETTINGS_FOLDER, cache->folder) < 0 ||
            path_format(file, "%s/lull.ini", settings) < 0 ||
            path_format(text, PHP_SETTINGS, cache->folder) < 0)
                return -ENAMETOOLONG;

        (void) folder_make(cache->folder);
        if (folder_make(entries) < 0 || folder_make(settings) < 0 || access(entries, R_OK | W_OK | X_OK) < 0)
                return negative_errno();
        return file_provide(file, text);
}

/* Node does not start without a script that it is told to load. So that is not in the cache, which anyone may
 * delete. Its path must not change either, or each would get an entry. */
static void cache_provide_for_node(CompileCache *cache) {
        char path[PATH_MAX];
        free(TAKE(cache->node_script));
        if (path_format(path, "%s/" RECORDS_NODE_SCRIPT, records_folder) >= 0 &&
            file_provide(path, node_script) >= 0)
                cache->node_script = filename_absolute(NULL, path);
}

static void cache_give_up(CompileCache *cache, int code) {
        log_format(LOG_WARNING, code, "app %s runs without a compile cache in %s/" RECORDS_CACHE ": %m",
                   cache->config->name, records_folder);
        cache->is_usable = false;
        cache->is_warm = false;

        /* After the next sleep it gets a new one. */
        if (code != -ENOSPC && !cache->is_on_trial && !cache->is_obsolete)
                cache_set_live(cache, NULL);
}

static int cache_start_sweep(CompileCache *cache, SweepOrder *order) {
        const char *working_directory = cache->config->working_directory;
        order->since = cache->since;
        order->working_inode = cache->working_inode;
        order->empties = cache->is_suspect;
        int r = path_format(order->working_directory, "%s", working_directory ? working_directory : "");
        if (r >= 0)
                r = cache_sweep_start(&cache->sweep, order);
        if (r < 0)
                return r;
        cache->is_suspect = false;
        cache->sweep_opens = false;
        timer_start(&cache->timer, SWEEP_TIMEOUT);
        return 0;
}

static void cache_note_beginning(CompileCache *cache) {
        const char *working_directory = cache->config->working_directory;
        struct stat status;
        cache->since = clock_now(CLOCK_REALTIME_COARSE);
        cache->working_inode = working_directory && stat(working_directory, &status) == 0 ? status.st_ino : 0;
}

static int cache_begin_opening(CompileCache *cache) {
        SweepOrder order = { .is_before_start = true };
        int r = cache->folder ? 0 : cache_choose_folder(cache);
        if (r >= 0)
                r = folder_make(cache->folder);
        if (r >= 0)
                r = path_format(order.cache, "%s", cache->folder);
        if (r >= 0)
                r = cache_start_sweep(cache, &order);
        if (r < 0)
                return r;
        cache->sweep_opens = true;
        if (cache->since == 0)
                cache_note_beginning(cache);
        return 0;
}

static void cache_finish_opening(CompileCache *cache, int entries) {
        int r = entries < 0 ? entries : cache_provide_for_php(cache);
        if (r < 0) {
                cache_give_up(cache, r);
                return;
        }
        cache_provide_for_node(cache);
        cache->is_usable = true;
        cache->is_warm = entries > 0;
}

bool compile_cache_open(CompileCache *cache) {
        /* A container does not see the folder. */
        bool has_cache = records_folder && cache->config->compile_cache && !cache->config->image;
        if (!has_cache || (cache->is_obsolete && !cache->folder))
                return true;
        int r = background_is_running(&cache->sweep) ? 0 : cache_begin_opening(cache);
        if (r < 0)
                cache_give_up(cache, r);
        cache->is_awaited = r >= 0;
        return !cache->is_awaited;
}

static void cache_swept(Background *sweep, int result) {
        CompileCache *cache = CONTAINER_OF(sweep, CompileCache, sweep);
        char home[PATH_MAX];
        timer_start(&cache->timer, cache->folder ? SWEEP_EVERY : FOREVER);
        task_post(cache->changed);
        if (cache->sweep_opens)
                cache_finish_opening(cache, result);
        else if (cache->is_obsolete && cache_home_path(cache, "", home) >= 0)
                (void) rmdir(home);

        if (!cache->is_awaited || (!cache->sweep_opens && !compile_cache_open(cache)))
                return;
        cache->is_awaited = false;
        cache->opened(cache);
}

static void cache_timer_expired(Timer *timer) {
        CompileCache *cache = CONTAINER_OF(timer, CompileCache, timer);
        SweepOrder order = { 0 };
        if (background_is_running(&cache->sweep)) {
                background_release(&cache->sweep);
                cache_swept(&cache->sweep, -ETIMEDOUT);
        } else if (path_format(order.cache, "%s", cache->folder) < 0 || cache_start_sweep(cache, &order) < 0)
                timer_start(timer, SWEEP_EVERY);
}

static bool name_is_of_open_cache(const char *name) {
        LIST_FOREACH (CompileCache, cache, &open_caches, link)
                if (streq(filename_base(cache->folder), name))
                        return true;
        return false;
}

/* Decided here and not on the thread, beside which a trial may be making its folder. */
static void cache_mark_unused(const CompileCache *cache, const char *home) {
        char live[sizeof(NAME_TEMPLATE)];
        bool has_live = cache_read_live_name(cache, live);
        CLEANUP(closedirp) DIR *listing = opendir(home);
        for (const struct dirent *entry; listing && (entry = readdir(listing));) {
                const char *name = entry->d_name;
                char unused[PATH_MAX];
                if (strlen(name) == strlen(NAME_TEMPLATE) && !(has_live && streq(name, live)) &&
                    !name_is_of_open_cache(name) && path_format(unused, CACHE_UNUSED_PREFIX "%s", name) >= 0)
                        (void) renameat(dirfd(listing), name, dirfd(listing), unused);
        }
}

static void cache_forget_folder(CompileCache *cache) {
        list_remove(&cache->link);
        free(TAKE(cache->folder));
        free(TAKE(cache->node_script));
        timer_stop(&cache->timer);
        cache->is_usable = false;
        cache->is_warm = false;
}

void compile_cache_close(CompileCache *cache) {
        if (!cache->must_close || background_is_running(&cache->sweep))
                return;
        cache->must_close = false;

        SweepOrder order = { 0 };
        if (cache->folder && !cache->is_obsolete)
                (void) path_format(order.cache, "%s", cache->folder);
        cache_forget_folder(cache);
        if (cache_home_path(cache, "", order.home) >= 0 && folder_check(order.home) >= 0) {
                cache_mark_unused(cache, order.home);
                (void) cache_start_sweep(cache, &order);
        }
        cache->since = 0;
}

/* Under its permission model, Node may not read the script. */
static bool command_restricts_node(const Strings *command) {
        return strings_contain(command, "--permission") ||
               strings_contain(command, "--experimental-permission");
}

int compile_cache_add_variables(const CompileCache *cache, const Strings *command, Strings *environment) {
        char value[PATH_MAX];
        int r = 0;
        if (!cache->is_usable)
                return 0;

        if (cache->node_script && !strpbrk(cache->node_script, "\"\\") &&
            !environment_get(environment, "NODE_OPTIONS") &&
            !environment_get(environment, "NODE_COMPILE_CACHE") && !command_restricts_node(command)) {
                if (path_format(value, "--require=\"%s\"", cache->node_script) >= 0)
                        r = environment_set(environment, "NODE_OPTIONS", value);
        }
        for (size_t i = 0; i < ELEMENTS(switches) && r >= 0; i++)
                if (!environment_get(environment, switches[i].variable) &&
                    !(switches[i].does_harm && switches[i].does_harm(command, environment)) &&
                    path_format(value, "%s%s/%s", switches[i].before, cache->folder, switches[i].folder) >= 0)
                        r = environment_set(environment, switches[i].variable, value);
        return r;
}

void compile_cache_begin_trial(CompileCache *cache) {
        cache->is_on_trial = true;
}

void compile_cache_end_trial(CompileCache *cache) {
        cache->is_on_trial = false;
        cache_set_live(cache, cache->folder);
}

void compile_cache_forget(CompileCache *cache) {
        cache_set_live(cache, NULL);
}

void compile_cache_retire(CompileCache *cache) {
        cache->is_obsolete = true;
        cache->must_close = true;
}

void compile_cache_init(CompileCache *cache, const AppConfig *config, Task *changed,
                        void (*opened)(CompileCache *cache)) {
        *cache = (CompileCache){
                .opened = opened,
                .changed = changed,
                .config = config,
                .sweep.done = cache_swept,
                .timer.expired = cache_timer_expired,
        };
}

void compile_cache_release(CompileCache *cache) {
        background_release(&cache->sweep);
        cache_forget_folder(cache);
}
