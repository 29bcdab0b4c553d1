/* Finds what stands between a service and a file. */
#include "cli/host/sandbox.h"

#include <fcntl.h>

#include "cli/common/stream.h"
#include "cli/host/untrusted.h"

static const struct {
        const char *folder;
        bool is_home;
} private_folders[] = {
        { "/home", true }, { "/root", true }, { "/run/user", true }, { "/tmp", false }, { "/var/tmp", false },
};

bool path_is_within(const char *path, const char *folder) {
        const char *rest = after_prefix(path, folder);
        return rest && (rest[0] == '\0' || rest[0] == '/' || streq(folder, "/"));
}

static bool find_spare_folder(Pool *pool, const char *path, Place *place) {
        static const char *const parents[] = { "/opt",     "/srv",     "/var/cache",
                                               "/var/lib", "/var/log", "/var/www" };
        bool is_usual = false;
        for (size_t i = 0; i < ELEMENTS(parents); i++)
                is_usual = is_usual || path_is_within(pool_parent(pool, path), parents[i]);
        Error ignored;
        return is_usual && streq(pool_real_path(pool, path), path) &&
               place_find(place, path, &ignored) >= 0 && !place->linked && place->status.st_uid == 0 &&
               folder_is_empty(place->fd);
}

bool folder_is_spare(Pool *pool, const char *path) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        return find_spare_folder(pool, path, &place);
}

void folder_give_if_spare(Pool *pool, const char *path, const Account *account) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        if (find_spare_folder(pool, path, &place))
                (void) !fchownat(place.fd, "", account->uid, account->gid, AT_EMPTY_PATH);
}

static bool is_shown(const Sandbox *sandbox, const char *path) {
        for (const char *const *folder = sandbox->shown; folder && *folder; folder++)
                if (path_is_within(path, *folder))
                        return true;
        return false;
}

static Obstacle find_hiding(Pool *pool, const Sandbox *sandbox, const char *path) {
        for (size_t i = 0; i < ELEMENTS(private_folders) && !is_shown(sandbox, path); i++) {
                bool is_home = private_folders[i].is_home;
                if ((is_home ? sandbox->hides_homes : sandbox->hides_tmp) &&
                    path_is_within(path, private_folders[i].folder))
                        return (Obstacle){
                                .kind = is_home ? OBSTACLE_HOME : OBSTACLE_TMP,
                                .path = path,
                                .text = pool_printf(pool, "the service cannot reach %s: its sandbox hides %s",
                                                    path, private_folders[i].folder),
                        };
        }
        return (Obstacle){ .kind = OBSTACLE_NONE };
}

static Obstacle find_refusal(Pool *pool, const Account *account, const char *path, int access) {
        const char *barrier = account_barrier(pool, account, path);
        if (!barrier && account_may(account, path, access))
                return (Obstacle){ .kind = OBSTACLE_NONE };

        const char *closed = barrier ? barrier : path;
        const char *verb = barrier ? "enter" : access & W_OK ? "write to" : access & R_OK ? "read" : "use";
        return (Obstacle){
                .kind = OBSTACLE_PERMISSION,
                .path = closed,
                .text = pool_printf(pool, "the service's account %s may not %s %s (%s)", account->name, verb,
                                    closed, describe_permissions(pool, closed)),
        };
}

Obstacle sandbox_find_obstacle(Pool *pool, const Sandbox *sandbox, const char *path, int access) {
        if (sandbox->state_folder && path_is_within(path, sandbox->state_folder))
                return (Obstacle){ .kind = OBSTACLE_NONE };
        Obstacle obstacle = find_hiding(pool, sandbox, path);
        if (obstacle.kind == OBSTACLE_NONE)
                obstacle = find_hiding(pool, sandbox, pool_real_path(pool, path));
        return obstacle.kind == OBSTACLE_NONE ? find_refusal(pool, &sandbox->account, path, access)
                                              : obstacle;
}
