/* lull remove: undoes `lull new`, and keeps the app's data. */
#include <fcntl.h>

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/host/selinux.h"
#include "cli/host/tree.h"
#include "cli/service/grants.h"
#include "cli/service/install.h"
#include "cli/service/installed.h"
#include "cli/service/switches.h"
#include "cli/service/uses.h"
#include "cli/systemd/bus.h"
#include "cli/systemd/timers.h"
#include "cli/verbs.h"
#include "records/records.h"

static const char help[] =
        "Usage: lull remove NAME [FLAG]...\n\n"
        "Stops a service and deletes what `lull new` wrote. The app, its data, the account that\n"
        "owns them and your drop-ins stay, and so does a copy of each file that you have edited.\n\n"
        "  --user      A service of your own systemd\n"
        "  --root DIR  Delete below DIR, and leave systemd alone\n";

static void announce(const Layout *layout, const char *what, const char *path) {
        (void) printf("%s ", what);
        print_lines(stdout, 0, layout_on_disk(layout, path));
}

static int check_removable(const Layout *layout, Error *error) {
        int r = layout_require_units(layout, error);
        if (r < 0)
                return r;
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

static int remove_jobs(const Layout *layout, sd_bus *bus, Error *error) {
        CLEANUP(strings_release) Strings removed = { 0 };
        int r = timers_remove(layout->name, layout->user, layout->root, bus, &removed, error);
        for (size_t i = 0; i < removed.count; i++)
                print_lines(stdout, 0, pool_printf(layout->pool, "Removed %s", removed.items[i]));
        return r;
}

static int stop_further_units(const Layout *layout, const Rendering *written, sd_bus *bus, Error *error) {
        int r = 0;
        for (size_t i = 0; i < written->count && r >= 0; i++) {
                const char *path = written->files[i].path,
                           *suffix = after_prefix(path, layout_unit(layout, ""));
                if (suffix && layout_is_unit(layout, path) && strchr(suffix, '.') && !strchr(suffix, '@'))
                        r = stop_unit(layout, bus, suffix, error);
        }
        return r;
}

/* The units go last, since they are what lets a second attempt find the service. */
static int delete_files(const Layout *layout, const Rendering *written, Error *error) {
        int r = delete_file(layout, layout_boot_link(layout, "socket"), error);
        if (r >= 0)
                r = delete_file(layout, layout->socket, error);
        for (size_t i = written->count; i-- > 0 && r >= 0;) {
                const char *path = written->files[i].path, *folder = pool_parent(layout->pool, path);
                r = delete_file(layout, path, error);
                if (layout_is_unit(layout, folder))
                        (void) rmdir(layout_on_disk(layout, folder));
        }
        if (r >= 0)
                (void) unlink(layout_on_disk(layout, layout->copy));
        (void) rmdir(layout_on_disk(layout, pool_parent(layout->pool, layout->copy)));
        (void) rmdir(layout_on_disk(layout, layout->socket_folder));
        layout_tidy(layout, false, &(Strings){ 0 });
        return r;
}

static void list_what_stays(const Plan *plan) {
        const Layout *layout = plan->layout;
        const FileRole with_drop_ins[] = { FILE_SOCKET_UNIT, FILE_SERVICE_UNIT, FILE_CONFIG };
        for (size_t i = 0; i < ELEMENTS(with_drop_ins); i++) {
                const char *folder = pool_printf(layout->pool, "%s.d", layout->files[with_drop_ins[i]]);
                if (rmdir(layout_on_disk(layout, folder)) < 0 && errno != ENOENT)
                        announce(layout, "Kept", folder);
        }
        if (layout_has(layout, layout->state_folder))
                announce(layout, "Kept", layout->state_folder);
        if (layout_has(layout, layout->replaced_folder))
                announce(layout, "Kept", layout->replaced_folder);

        /* Its number would pass to the next new account, and the data with it. */
        Account account;
        Error ignored;
        if (!layout->root && plan_has_own_account(plan) &&
            account_find(plan->pool, layout_account_name(layout), &account, &ignored) >= 0)
                (void) printf("Kept the account %s; once its files are gone: userdel %s\n", account.name,
                              account.name);
        const ProxySetup setup = plan_proxy_setup(plan);
        proxy_files_leave(layout, &setup);
}

/* The command that it prints makes the same service: the edits of its units stay in drop-ins, and a saved
 * config has the variables and the jobs. */
static int keep_edits(Installation *installation, bool is_loaded, Error *error) {
        Plan *plan = installation->plan;
        const Layout *layout = plan->layout;
        const char *config, *option = "";
        int r = installation_keep_edits(installation, &config, error);
        if (r >= 0 && config) {
                if (flag_home(&plan->flags, FLAG_ENV) != HOME_UNIT)
                        flags_clear(&plan->flags, FLAG_ENV);
                option = pool_printf(plan->pool, " --config %s", pool_shell_word(plan->pool, config));
        }
        if (r >= 0 && is_loaded)
                installation_tell(installation, "Before: lull new%s %s%s%s", layout_scope_flag(layout),
                                  layout->name, option, flags_describe(&plan->flags, NULL));
        (void) print_buffer(&installation->report);
        return r;
}

static void delete_build_cache(const Layout *layout) {
        CLEANUP(freep) char *caches = NULL;
        Error error;
        if (layout->root || service_cache_home(layout->user, &caches, &error) < 0)
                return;
        CLEANUP(closep) int folder = open(caches, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0 &&
            tree_remove(folder, pool_printf(layout->pool, "%s.build", layout->name), &error) < 0)
                report_warning("%s: %s", caches, error.text);
}

static void delete_records(const char *records) {
        CLEANUP(closep) int folder = open(records, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        Error error;
        if (folder >= 0 && tree_remove(folder, RECORDS_CACHE, &error) < 0)
                report_warning("%s: %s", records, error.text);
        records_remove_all(records);
}

static int remove_service(Layout *layout, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        CLEANUP(folder_unlock) FolderLock lock = FOLDER_UNLOCKED;
        int r = layout_resolve(layout, error);
        if (r >= 0)
                r = layout_lock(layout, &lock, error);
        if (r >= 0)
                r = check_removable(layout, error);
        if (r < 0)
                return r;

        /* Files that cannot be read any more are no reason to keep a service. */
        CLEANUP(plan_release) Plan plan = plan_init(layout);
        CLEANUP(installation_release) Installation installation = { .plan = &plan, .prefix = "" };
        Rendering *written = &installation.rendered;
        r = installed_load(&plan, written, error);
        if (r == -EPROTONOSUPPORT)
                return r;
        bool is_loaded = r >= 0;
        for (FileRole role = 0; role < N_FILE_ROLES; role++)
                if (layout->files[role] && !rendering_find(written, layout->files[role]))
                        rendering_add(written, (RenderedFile){ .path = layout->files[role] });

        /* Where no systemd runs, there is nothing to stop. */
        if (!layout->root && (r = manager_connect(layout->user, &bus, error)) < 0 &&
            layout_has(layout, layout->socket))
                return r;
        r = keep_edits(&installation, is_loaded, error);
        if (r >= 0)
                r = remove_jobs(layout, bus, error);
        if (r >= 0 && bus)
                r = stop_unit(layout, bus, "socket", error);
        if (r >= 0 && bus)
                r = stop_unit(layout, bus, "service", error);
        if (r >= 0 && bus)
                r = stop_further_units(layout, written, bus, error);
        if (r >= 0 && !layout->user && !layout->root && selinux_enabled(NULL))
                r = selinux_unload(layout->name, error);
        if (r >= 0 && bus && plan_flag(&plan, FLAG_IMAGE))
                r = unit_run_job(bus, "StopUnit", image_slice(layout->pool, layout->name), NULL, error);
        if (r >= 0 && !layout->user && !layout->root)
                r = image_forget_all(layout->name, error);
        if (r >= 0)
                r = delete_files(layout, written, error);
        if (r >= 0)
                r = uses_apply(layout, written, error);
        if (r < 0)
                return r;

        grants_update(layout, bus, written, NULL);
        delete_build_cache(layout);
        CLEANUP(freep) char *state = NULL;
        if (!layout->root && service_state_folder(layout->name, layout->user, &state, error) >= 0)
                delete_records(pool_printf(layout->pool, "%s/" RECORDS_SUBFOLDER, state));
        if (!layout->root)
                switches_forget(layout->name, layout->user);
        list_what_stays(&plan);
        uses_warn_of_callers(layout);
        return bus ? manager_call(bus, error, "Reload", "") : pool_error(layout->pool, error);
}

int verb_remove(int argc, char **argv) {
        CLEANUP(pool_release) Pool pool = { 0 };
        Layout layout = { .pool = &pool };
        int status = layout_parse_arguments(&layout, help, argc, argv);
        if (status >= 0)
                return status;

        Error error;
        return remove_service(&layout, &error) < 0 ? report_failure("%s", error.text) : EXIT_SUCCESS;
}
