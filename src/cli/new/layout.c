/* Names the files of a service. */
#include "cli/new/layout.h"

#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/selinux.h"
#include "cli/service.h"

static void place_system_files(Layout *layout) {
        Pool *pool = layout->pool;
        SelinuxModule module = selinux_module(layout->name);
        layout->unit_folder = "/etc/systemd/system";
        layout->state_folder = pool_printf(pool, "/var/lib/lull/%s", layout->name);
        layout->files[FILE_TMPFILES] = pool_printf(pool, "/etc/tmpfiles.d/%s.conf", layout->name);
        layout->files[FILE_SELINUX_DROP_IN] =
                pool_printf(pool, "%s/%s.service.d/" SELINUX_DROP_IN, layout->unit_folder, layout->name);
        layout->files[FILE_SELINUX_RULES] = pool_printf(pool, SELINUX_SOURCE_FOLDER "/%s.te", module.name);
        layout->files[FILE_SELINUX_CONTEXTS] = pool_printf(pool, SELINUX_SOURCE_FOLDER "/%s.fc", module.name);
}

/* Since version 254, systemd keeps a user's state apart from their configuration. */
static const char *find_user_state(const Layout *layout, const char *config_home) {
        Pool *pool = layout->pool;
        const char *home = getenv("HOME"), *state_home = getenv("XDG_STATE_HOME");
        if (!state_home)
                state_home = pool_printf(pool, "%s/.local/state", home ? home : "");
        const char *folder = pool_printf(pool, "%s/lull/%s", state_home, layout->name);
        return layout_has(layout, folder) ? folder
                                          : pool_printf(pool, "%s/lull/%s", config_home, layout->name);
}

static void place_user_files(Layout *layout, const char *config_home) {
        layout->unit_folder = pool_printf(layout->pool, "%s/systemd/user", config_home);
        layout->state_folder = find_user_state(layout, config_home);
        layout->files[FILE_TMPFILES] =
                pool_printf(layout->pool, "%s/user-tmpfiles.d/%s.conf", config_home, layout->name);
}

int layout_resolve(Layout *layout, Error *error) {
        Pool *pool = layout->pool;
        CLEANUP(freep) char *config = NULL, *config_home = NULL, *runtime_home = NULL;
        int r = service_config_path(layout->name, layout->user, &config, error);
        if (r >= 0)
                r = service_config_home(layout->user, &config_home, error);
        if (r >= 0)
                r = service_runtime_home(layout->user, &runtime_home, error);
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
        layout->files[FILE_CONFIG] = pool_adopt(pool, TAKE(config));
        layout->files[FILE_SOCKET_UNIT] =
                pool_printf(pool, "%s/%s.socket", layout->unit_folder, layout->name);
        layout->files[FILE_SERVICE_UNIT] =
                pool_printf(pool, "%s/%s.service", layout->unit_folder, layout->name);
        layout->socket_folder = pool_adopt(pool, filename_absolute(runtime_home, layout->name));
        layout->socket = pool_printf(pool, "%s/%s.sock", layout->socket_folder, layout->name);
        return pool_error(pool, error);
}

const char *layout_on_disk(const Layout *layout, const char *path) {
        return layout->root ? pool_printf(layout->pool, "%s%s", layout->root, path) : path;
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

const char *layout_scope_flag(const Layout *layout) {
        return layout->user ? " --user" : "";
}
