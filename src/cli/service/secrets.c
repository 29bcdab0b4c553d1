/* The copies that root makes of a service's --env-file. */
#include "cli/service/secrets.h"

#include "cli/common/pool.h"
#include "cli/host/paths.h"
#include "cli/systemd/bus.h"

int service_refresh_secrets(const char *name, bool user, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        const char *path = pool_printf(&pool, "/etc/systemd/system/%s." SECRETS_SUFFIX, name);
        int r = pool_error(&pool, error);
        if (r < 0 || user || geteuid() != 0 || access(path, F_OK) < 0)
                return r;
        r = manager_connect(user, &bus, error);
        if (r >= 0)
                r = unit_run_job(bus, "StartUnit", name, SECRETS_SUFFIX, error);
        if (r == -EIO)
                return error_set(
                        error, r,
                        "an --env-file of %s is missing or cannot be read; `journalctl -u %s." SECRETS_SUFFIX
                        "` names it",
                        name, name);
        return r;
}
