/* lull remove: undoes `lull new`, and keeps the app's data. */
#include "cli/new/layout.h"
#include "cli/options.h"
#include "cli/selinux.h"
#include "cli/service.h"
#include "cli/terminal.h"
#include "cli/verbs.h"

enum {
        OPTION_ROOT = OPTION_LONG_ONLY,
        OPTION_USER,
};

static const struct option options[] = {
        { "help", no_argument, NULL, 'h' },
        { "root", required_argument, NULL, OPTION_ROOT },
        { "user", no_argument, NULL, OPTION_USER },
        { 0 },
};

static const char help[] =
        "Usage: lull remove NAME [FLAG]...\n\n"
        "Stops a service and deletes what `lull new` wrote. The app, its state and your drop-ins stay.\n\n"
        "  --user      A service of your own systemd\n"
        "  --root DIR  Delete below DIR, and leave systemd alone\n";

static void announce(const Layout *layout, const char *what, const char *path) {
        (void) printf("%s ", what);
        print_lines(stdout, 0, layout_on_disk(layout, path));
}

static int check_removable(const Layout *layout, Error *error) {
        if (!layout_has_units(layout)) {
                bool shipped = streq(layout->name, "app") && !layout->user;
                return error_set(
                        error, -ENOENT, "`lull new` has made no service %s in %s%s", layout->name,
                        layout_on_disk(layout, layout->unit_folder),
                        shipped ? "; turn the shipped one off with `systemctl disable --now app.socket`"
                                : "");
        }
        if (access(layout_on_disk(layout, layout->unit_folder), W_OK) < 0)
                return error_set(error, negative_errno(), "cannot change %s: %m%s",
                                 layout_on_disk(layout, layout->unit_folder),
                                 errno == EACCES ? "; use sudo" : "");
        return 0;
}

/* The service requires the socket, so systemd lets it drain before the socket closes. */
static int stop_unit(const Layout *layout, sd_bus *bus, const char *suffix, Error *error) {
        UnitState state;
        int r = unit_get_state(bus, layout->name, suffix, &state, error);
        if (r >= 0 && !streq(state.active, "inactive"))
                r = unit_run_job(bus, "StopUnit", layout->name, suffix, error);

        /* It fails for a unit that systemd has forgotten already. */
        Error ignored;
        (void) manager_call(bus, &ignored, "ResetFailedUnit", "s",
                            pool_printf(layout->pool, "%s.%s", layout->name, suffix));
        return r;
}

static int delete_file(const Layout *layout, const char *path, Error *error) {
        if (unlink(layout_on_disk(layout, path)) == 0)
                announce(layout, "Removed", path);
        else if (errno != ENOENT)
                return error_set(error, negative_errno(), "cannot remove %s: %m",
                                 layout_on_disk(layout, path));
        return 0;
}

/* The units go last, since they are what lets a second attempt find the service. */
static int delete_files(const Layout *layout, Error *error) {
        int r = delete_file(layout,
                            pool_printf(layout->pool, "%s/sockets.target.wants/%s.socket",
                                        layout->unit_folder, layout->name),
                            error);
        if (r >= 0)
                r = delete_file(layout, layout->socket, error);
        for (size_t role = N_FILE_ROLES; role-- > 0 && r >= 0;)
                if (layout->files[role])
                        r = delete_file(layout, layout->files[role], error);
        (void) rmdir(layout_on_disk(layout, layout->socket_folder));
        return r;
}

static void list_what_stays(const Layout *layout) {
        const FileRole with_drop_ins[] = { FILE_SOCKET_UNIT, FILE_SERVICE_UNIT, FILE_CONFIG };
        for (size_t i = 0; i < ELEMENTS(with_drop_ins); i++) {
                const char *folder = pool_printf(layout->pool, "%s.d", layout->files[with_drop_ins[i]]);
                if (rmdir(layout_on_disk(layout, folder)) < 0 && errno != ENOENT)
                        announce(layout, "Kept", folder);
        }
        if (layout_has(layout, layout->state_folder))
                announce(layout, "Kept", layout->state_folder);
}

static int remove_service(Layout *layout, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        int r = layout_resolve(layout, error);
        if (r >= 0)
                r = check_removable(layout, error);
        if (r < 0)
                return r;

        /* Where no systemd runs, there is nothing to stop. */
        if (!layout->root && (r = manager_connect(layout->user, &bus, error)) < 0 &&
            layout_has(layout, layout->socket))
                return r;
        r = bus ? stop_unit(layout, bus, "socket", error) : 0;
        if (r >= 0 && bus)
                r = stop_unit(layout, bus, "service", error);
        if (r >= 0 && !layout->user && !layout->root && selinux_enabled(NULL))
                r = selinux_unload(layout->name, error);
        if (r >= 0)
                r = delete_files(layout, error);
        if (r < 0)
                return r;

        list_what_stays(layout);
        return bus ? manager_call(bus, error, "Reload", "") : pool_error(layout->pool, error);
}

int verb_remove(int argc, char **argv) {
        CLEANUP(pool_release) Pool pool = { 0 };
        Layout layout = { .pool = &pool };
        for (int option; (option = option_next(argc, argv, options)) != OPTION_END;)
                switch (option) {
                case 'h':
                        (void) fputs(help, stdout);
                        return EXIT_SUCCESS;
                case OPTION_ROOT:
                        layout.root = optarg;
                        break;
                case OPTION_USER:
                        layout.user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }

        Error error;
        if (optind + 1 != argc)
                return usage_error("remove", "give the name of one service");
        layout.name = argv[optind];
        if (service_check_name(layout.name, &error) < 0)
                return usage_error("remove", "%s", error.text);
        return remove_service(&layout, &error) < 0 ? report_failure("%s", error.text) : EXIT_SUCCESS;
}
