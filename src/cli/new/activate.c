/* Brings a new service up, and proves it with a request. */
#include "cli/new/plan.h"

#include "cli/host/probe.h"
#include "cli/terminal.h"

/* Only a restart of the socket costs its waiting clients, so it is kept for a change to the socket itself. */
static int start_units(Plan *plan, sd_bus *bus, Error *error) {
        const char *name = plan->layout.name;
        bool rebind = plan->files[FILE_SOCKET_UNIT].changed || plan->files[FILE_TMPFILES].changed;
        int r = manager_call(bus, error, "EnableUnitFiles", "asbb", 1,
                             pool_printf(&plan->pool, "%s.socket", name), false, true);
        if (r >= 0)
                r = manager_call(bus, error, "Reload", "");
        if (r >= 0 && rebind)
                r = unit_run_job(bus, "StopUnit", name, "service", error);
        if (r >= 0)
                r = unit_run_job(bus, rebind ? "RestartUnit" : "StartUnit", name, "socket", error);
        if (r >= 0 && !rebind)
                r = unit_run_job(bus, "TryRestartUnit", name, "service", error);
        return r;
}

int plan_activate(Plan *plan, sd_bus *bus, const char **outcome, Error *error) {
        const Layout *layout = &plan->layout;
        CLEANUP(probe_release)
        ServiceProbe probe = {
                .pool = &plan->pool, .bus = bus, .name = layout->name, .user = layout->user, .fd = -1
        };
        int r = start_units(plan, bus, error);
        if (r >= 0)
                r = address_parse(layout->socket, &probe.address, error);
        if (r < 0)
                return r;

        r = probe_connect(&probe, NULL);
        if (r < 0)
                return error_set(error, r, "cannot connect to %s: %m", layout->socket);
        r = probe_ask(&probe, "/", error);
        if (r < 0)
                return r;
        *outcome = pool_printf(&plan->pool, "%s.socket is enabled, and GET / was answered %d in %s.",
                               layout->name, probe.status, describe_span(probe.took).text);
        return 0;
}
