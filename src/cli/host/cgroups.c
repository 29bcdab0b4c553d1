/* Finds cgroups by name and by process. */
#include "cli/host/cgroups.h"

#include <fcntl.h>
#include <systemd/sd-login.h>

#include "cli/common/pool.h"
#include "sys/cgroup.h"

int cgroup_open(const char *name) {
        CLEANUP(pool_release) Pool pool = { 0 };
        int fd =
                open(pool_printf(&pool, "%s%s", cgroup_find_top(), name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return fd < 0 ? negative_errno() : fd;
}

int cgroup_open_of_process(pid_t pid) {
        CLEANUP(freep) char *name = NULL;
        int r = sd_pid_get_cgroup(pid, &name);
        return r < 0 ? r : cgroup_open(name);
}

int cgroup_open_own_unit(const char *service, Error *error) {
        CLEANUP(freep) char *unit = NULL;
        CLEANUP(freep) char *name = NULL;
        const char *suffix = sd_pid_get_unit(0, &unit) < 0 ? NULL : after_prefix(unit, service);
        if (!suffix || suffix[0] != '.')
                return error_set(error, -EPERM, "only a unit of that service can run this command");
        int r = sd_pid_get_cgroup(0, &name);
        if (r < 0)
                return error_set(error, r, "cannot find the cgroup of %s: %m", unit);

        /* With Delegate=, the process may be in a part of the unit's cgroup. */
        char *own_part = strstr(name, unit);
        if (own_part)
                own_part[strlen(unit)] = '\0';
        r = cgroup_open(name);
        return r < 0 ? error_set(error, r, "cannot open the cgroup %s: %m", name) : r;
}
