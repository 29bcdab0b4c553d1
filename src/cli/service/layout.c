/* Names the files of a service. */
#include "cli/service/layout.h"

#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/common/options.h"
#include "cli/host/paths.h"
#include "cli/host/selinux.h"
#include "config/environment-file.h"

enum {
        OPTION_ROOT = OPTION_LONG_ONLY,
        OPTION_USER,

        ACCOUNT_NAME_MAX = 31,
        HASH_DIGITS = 8,
};

int layout_parse_arguments(Layout *layout, const char *help, int argc, char **argv) {
        static const struct option options[] = {
                { "help", no_argument, NULL, 'h' },
                { "root", required_argument, NULL, OPTION_ROOT },
                { "user", no_argument, NULL, OPTION_USER },
                { 0 },
        };
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case OPTION_ROOT:
                        layout->root = optarg;
                        break;
                case OPTION_USER:
                        layout->user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }

        Error error;
        if (optind + 1 != argc)
                return usage_error(argv[0], "give the name of one service");
        layout->name = argv[optind];
        return service_check_name(layout->name, &error) < 0 ? usage_error(argv[0], "%s", error.text) : -1;
}

static void place_system_files(Layout *layout) {
        Pool *pool = layout->pool;
        SelinuxModule module = selinux_module(layout->name);
        layout->unit_folder = "/etc/systemd/system";
        layout->files[FILE_TMPFILES] = pool_printf(pool, "/etc/tmpfiles.d/%s.conf", layout->name);
        layout->files[FILE_ACCOUNT] = pool_printf(pool, "/etc/sysusers.d/lull-%s.conf", layout->name);
        layout->files[FILE_SECRETS_UNIT] = layout_unit(layout, SECRETS_SUFFIX);
        layout->files[FILE_SELINUX_DROP_IN] =
                pool_printf(pool, "%s/%s.service.d/" SELINUX_DROP_IN, layout->unit_folder, layout->name);
        layout->files[FILE_SELINUX_RULES] = pool_printf(pool, SELINUX_SOURCE_FOLDER "/%s.te", module.name);
        layout->files[FILE_SELINUX_CONTEXTS] = pool_printf(pool, SELINUX_SOURCE_FOLDER "/%s.fc", module.name);
}

static void place_user_files(Layout *layout, const char *config_home) {
        layout->unit_folder = pool_printf(layout->pool, "%s/systemd/user", config_home);
        layout->files[FILE_TMPFILES] =
                pool_printf(layout->pool, "%s/user-tmpfiles.d/%s.conf", config_home, layout->name);
}

int layout_resolve(Layout *layout, Error *error) {
        Pool *pool = layout->pool;
        CLEANUP(freep) char *config = NULL, *config_home = NULL, *runtime_home = NULL, *state = NULL;
        int r = service_config_path(layout->name, layout->user, &config, error);
        if (r >= 0)
                r = service_config_home(layout->user, &config_home, error);
        if (r >= 0)
                r = service_runtime_home(layout->user, &runtime_home, error);
        if (r >= 0)
                r = service_state_folder(layout->name, layout->user, &state, error);
        if (r < 0)
                return r;
        if (layout->root && (r = folder_check(layout->root)) < 0)
                return error_set(error, r, "cannot use \"%s\" as the root: %m", layout->root);
        if (layout->root)
                layout->root = pool_adopt(pool, filename_absolute(NULL, layout->root));

        if (layout->user)
                place_user_files(layout, config_home);
        else
                place_system_files(layout);
        layout->state_folder = pool_adopt(pool, TAKE(state));
        layout->files[FILE_CONFIG] = pool_adopt(pool, TAKE(config));
        layout->files[FILE_SOCKET_UNIT] = layout_unit(layout, "socket");
        layout->files[FILE_SERVICE_UNIT] = layout_unit(layout, "service");
        layout->copy = pool_printf(pool, "%s/lull/rendered/%s", config_home, layout->name);
        layout->replaced_folder = pool_printf(pool, "%s/lull/replaced/%s", config_home, layout->name);
        layout->socket_folder = pool_adopt(pool, filename_absolute(runtime_home, layout->name));
        layout->socket = pool_printf(pool, "%s/%s.sock", layout->socket_folder, layout->name);
        return pool_error(pool, error);
}

int layout_lock(const Layout *layout, FolderLock *lock, Error *error) {
        const char *folder = pool_parent(layout->pool, layout_on_disk(layout, layout->files[FILE_CONFIG]));
        return folder_check(folder) < 0 || access(folder, W_OK) < 0 ? 0 : folder_lock(lock, folder, error);
}

const char *layout_on_disk(const Layout *layout, const char *path) {
        return layout->root ? pool_printf(layout->pool, "%s%s", layout->root, path) : path;
}

const char *layout_unit(const Layout *layout, const char *suffix) {
        return pool_printf(layout->pool, "%s/%s.%s", layout->unit_folder, layout->name, suffix);
}

bool layout_is_unit(const Layout *layout, const char *path) {
        return streq(pool_parent(layout->pool, path), layout->unit_folder);
}

bool layout_has(const Layout *layout, const char *path) {
        struct stat status;
        return lstat(layout_on_disk(layout, path), &status) == 0;
}

bool layout_owns(const Layout *layout, const char *path) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error ignored;
        return file_read(layout_on_disk(layout, path), MIB, &text, &ignored) >= 0 &&
               strstr(buffer_data(&text),
                      pool_printf(layout->pool, "# Part of the lull service %s:", layout->name)) &&
               !layout->pool->failed;
}

bool layout_has_units(const Layout *layout) {
        return layout_owns(layout, layout->files[FILE_SOCKET_UNIT]) ||
               layout_owns(layout, layout->files[FILE_SERVICE_UNIT]);
}

int layout_require_units(const Layout *layout, Error *error) {
        if (layout_has_units(layout))
                return 0;
        bool shipped = streq(layout->name, SERVICE_DEFAULT) && !layout->user;
        return error_set(
                error, -ENOENT, "`lull new` has made no service %s in %s%s", layout->name,
                layout_on_disk(layout, layout->unit_folder),
                shipped ? "; the shipped one is changed with `systemctl edit app.service`, and turned off "
                          "with `systemctl disable --now app.socket`"
                        : "");
}

/* Services must not share an account, so a name that is too long ends in its FNV-1a hash. */
const char *layout_account_name(const Layout *layout) {
        const char *name = pool_printf(layout->pool, ACCOUNT_PREFIX "%s", layout->name);
        if (strlen(name) <= ACCOUNT_NAME_MAX)
                return name;
        uint32_t hash = 2166136261U;
        for (const char *letter = layout->name; *letter; letter++)
                hash = (hash ^ (uint8_t) *letter) * 16777619U;
        return pool_printf(layout->pool, "%.*s%0*" PRIx32, ACCOUNT_NAME_MAX - HASH_DIGITS, name, HASH_DIGITS,
                           hash);
}

/* Beside the runtime folder and not in it, where the app could lay a link in root's way. A copy has the whole
 * path of its file, so that an error in it names the file to correct. */
const char *layout_secret_copy(const Layout *layout, const char *path) {
        return pool_printf(layout->pool, ENVIRONMENT_COPY_HOME "%s" ENVIRONMENT_COPY_ENDING "%s",
                           layout->name, path);
}

const char *layout_boot_target(const Layout *layout) {
        return layout->user ? "default.target" : "multi-user.target";
}

const char *layout_boot_link(const Layout *layout, const char *suffix) {
        const char *target = streq(suffix, "socket") ? "sockets.target" : layout_boot_target(layout);
        return pool_printf(layout->pool, "%s/%s.wants/%s.%s", layout->unit_folder, target, layout->name,
                           suffix);
}

void layout_tidy(const Layout *layout, bool always_on, const Strings *env_files) {
        if (!always_on)
                (void) unlink(layout_on_disk(layout, layout_boot_link(layout, "service")));
        if (layout->user || layout->root)
                return;

        const char *folder = layout_secret_copy(layout, "");
        FTS *tree = fts_open((char *[]){ (char *) folder, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
        for (const FTSENT *entry; tree && (entry = fts_read(tree));)
                if (entry->fts_info != FTS_D && !strings_contain(env_files, entry->fts_path + strlen(folder)))
                        (void) remove(entry->fts_path);
        if (tree)
                fts_close(tree);
}

const char *layout_scope_flag(const Layout *layout) {
        return layout->user ? " --user" : "";
}

bool service_exists(const Layout *beside, const char *name) {
        Layout layout = { .pool = beside->pool, .name = name, .user = beside->user };
        Error ignored;
        return layout_resolve(&layout, &ignored) >= 0 && layout_has(&layout, layout.files[FILE_CONFIG]);
}
