/* Takes a lease, and waits for it. */
#include "cli/systemd/lease-client.h"

#include <poll.h>

#include "base/value.h"
#include "cli/common/pool.h"
#include "cli/host/paths.h"
#include "cli/systemd/bus.h"
#include "sys/lease-socket.h"

/* Returns 1 if it listens, and 0 if the service has no --with units. Only a start of the server pulls it in.
 */
static int start_socket(const char *name, bool user, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        CLEANUP(strings_release) Strings variables = { 0 };
        int r = manager_connect(user, &bus, error);
        if (r >= 0)
                r = unit_get_strings(bus, name, "service", "Service", "Environment", "as", &variables, error);
        if (r < 0 || !strings_contain(&variables, LEASE_WITH_VARIABLE "=yes"))
                return MIN(r, 0);
        r = unit_run_job(bus, "StartUnit", name, LEASE_SOCKET_SUFFIX, error);
        return r < 0 ? r : 1;
}

static int await_grant(int lease, Error *error) {
        LeaseMessage message;
        (void) poll(&(struct pollfd){ lease, POLLIN, 0 }, 1, LEASE_WITH_TIMEOUT / MSEC);
        int r = lease_socket_receive(lease, &message);
        if (r == -EAGAIN)
                return error_set(error, -EHOSTDOWN, "the --with units have not started within %s",
                                 format_span(LEASE_WITH_TIMEOUT).text);
        if (r < 0)
                return error_set(error, r, "the lease on the --with units has ended: %m");
        if (message.word != LEASE_READY)
                return error_set(error, -EHOSTDOWN, "%s", message.text);
        return 0;
}

int lease_take_companions(const char *name, bool user, int *lease, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(freep) char *home = NULL;
        *lease = -1;
        int r = start_socket(name, user, error);
        if (r <= 0)
                return r;
        r = service_runtime_home(user, &home, error);
        if (r >= 0)
                r = lease_socket_connect(pool_printf(&pool, "%s/lull/%s.lease", home, name), LEASE_WITH,
                                         error);
        if (r < 0)
                return r;
        *lease = r;
        return await_grant(*lease, error);
}
