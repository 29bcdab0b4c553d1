/* Ends a restore: after a failure, by putting the service back. */
#include "cli/backup/recovery.h"

#include <fcntl.h>

#include "base/filesystem.h"
#include "cli/backup/dump.h"
#include "cli/backup/gate.h"
#include "cli/backup/inventory.h"
#include "cli/backup/manifest.h"
#include "cli/common/progress.h"
#include "cli/common/terminal.h"
#include "cli/host/selinux.h"
#include "cli/service/grants.h"
#include "cli/service/image.h"
#include "cli/service/installed.h"
#include "cli/service/secrets.h"
#include "cli/service/uses.h"
#include "cli/systemd/transient.h"

#define PART_REFUSED_DUMPS "refused-dumps"

void unit_stop(sd_bus *bus, const char *path) {
        Error ignored;
        (void) unit_run_job(bus, "StopUnit", filename_base(path), NULL, &ignored);
        (void) manager_call(bus, &ignored, "ResetFailedUnit", "s", filename_base(path));
}

void rendering_load(const Layout *layout, Rendering *written) {
        CLEANUP(plan_release) Plan plan = plan_init(layout);
        Error ignored;
        if (installed_load(&plan, written, &ignored) < 0)
                *written = (Rendering){ 0 };
}

/* What visitors have added since the gate was opened is kept, as far as it can be. */
static void dump_refused(Swap *swap) {
        Error ignored;
        if (!facts_find(&swap->journal, "opened", "own") ||
            access(swap_part_path(swap, PART_REFUSED_DUMPS), F_OK) == 0)
                return;
        FACTS_FOREACH (dumped, &swap->journal, "dumped") {
                CLEANUP(closep) int folder = swap_provide_part(swap, PART_REFUSED_DUMPS, &ignored);
                if (folder >= 0)
                        (void) dump_make(swap->layout, fact_word(dumped, 0), folder, &ignored);
        }
}

/* A dump that is back in its database is deleted. */
static int load_former_dumps(Swap *swap, Error *error) {
        int result = 0;
        FACTS_FOREACH (dumped, &swap->journal, "dumped") {
                const char *app = fact_word(dumped, 0);
                CLEANUP(closep)
                int folder = open(swap_part_path(swap, PART_DUMPS), O_PATH | O_DIRECTORY | O_CLOEXEC);
                if (folder < 0 || faccessat(folder, app, F_OK, 0) < 0)
                        continue;
                int r = dump_load(swap->layout, app, folder, error);
                if (r < 0)
                        result = r;
                else
                        (void) unlinkat(folder, app, 0);
        }
        return result;
}

static void stop_jobs(const Layout *layout, sd_bus *bus) {
        CLEANUP(strings_release) Strings units = { 0 };
        units_glob(layout, pool_printf(layout->pool, "%s.job.*.timer", layout->name), &units);
        units_glob(layout, pool_printf(layout->pool, "%s.job.*.service", layout->name), &units);
        for (size_t i = 0; i < units.count; i++)
                unit_stop(bus, units.items[i]);
}

static void stop_new_units(Swap *swap, sd_bus *bus) {
        const Layout *layout = swap->layout;
        if (!facts_find(&swap->journal, "closed", "started") || facts_find(&swap->journal, "rebound", NULL))
                unit_stop(bus, layout->files[FILE_SOCKET_UNIT]);
        FACTS_FOREACH (file, &swap->journal, "file")
                if (streq(fact_word(file, 1), "new") && layout_is_unit(layout, fact_word(file, 0)))
                        unit_stop(bus, fact_word(file, 0));
}

static void forget_service(const Layout *layout) {
        Error ignored;
        (void) unlink(layout->socket);
        (void) rmdir(layout->socket_folder);
        layout_tidy(layout, false, &(Strings){ 0 });
        if (!layout->user)
                (void) image_forget_all(layout->name, &ignored);
        if (!layout->user && selinux_enabled(NULL))
                (void) selinux_unload(layout->name, &ignored);
}

static int start_former_units(Swap *swap, sd_bus *bus, Error *error) {
        const Layout *layout = swap->layout;
        Pool *pool = layout->pool;
        CLEANUP(strings_release) Strings units = { 0 };
        bool was_started = facts_find(&swap->journal, "closed", "started");
        units_glob(layout, pool_printf(pool, "timers.target.wants/%s.job.*", layout->name), &units);
        if (was_started) {
                units_glob(layout, pool_printf(pool, "%s.socket", layout->name), &units);
                units_glob(layout, pool_printf(pool, "%s.*.socket", layout->name), &units);
        }

        Error ignored;
        int r = !layout->user && selinux_enabled(NULL) ? selinux_load(layout->name, error) : 0;
        (void) service_refresh_secrets(layout->name, layout->user, &ignored);
        for (size_t i = 0; i < units.count && r >= 0; i++)
                r = unit_run_job(bus, "StartUnit", filename_base(units.items[i]), NULL, error);
        if (r >= 0 && was_started && layout_has(layout, layout_boot_link(layout, "service")))
                r = manager_call(bus, error, "StartUnit", "ss",
                                 filename_base(layout_boot_link(layout, "service")), "replace");
        return r;
}

static void warn_of_used_sharers(Swap *swap, sd_bus *bus) {
        CLEANUP(strings_release) Strings units = { 0 };
        Error ignored;
        if (facts_find(&swap->journal, "opened", "used"))
                (void) gate_list(swap->layout, bus, GATE_USED, &units, &ignored);
        for (size_t i = 0; i < units.count; i++)
                report_warning(
                        "%s was free to run before the verdict, since %s uses it. Anything that it has written to their "
                        "common folders meanwhile is kept with what the restore had brought",
                        units.items[i], swap->layout->name);
}

static int revert_behind_gates(Swap *swap, sd_bus *bus, Error *error) {
        int r = 0;
        for (Gate gate = 0; gate < N_GATES && r >= 0; gate++)
                r = gate_close(swap->layout, bus, gate, error);
        if (r >= 0)
                r = swap_revert(swap, error);
        if (r < 0)
                return r;
        warn_of_used_sharers(swap, bus);
        return manager_call(bus, error, "Reload", "");
}

/* A dump is loaded while the restored folders are still there, so that the old ones stay as they were. Only
 * if the restored ExecRestore= fails does the old one get its turn. */
static int put_service_back(Swap *swap, sd_bus *bus, Error *error) {
        const Layout *layout = swap->layout;
        Pool *pool = layout->pool;
        Error problem;
        unit_stop(bus, pool_printf(pool, "%s.service", transient_stem(pool, layout->name, RESTORE_LABEL)));
        int r = gate_close(layout, bus, GATE_OWN, error);
        if (r < 0)
                return r;

        /* A dump may need them, and a power cut closes their gate again. */
        if (facts_find(&swap->journal, "dumped", NULL))
                (void) gate_open(layout, bus, GATE_USED, &problem);
        stop_jobs(layout, bus);
        dump_refused(swap);
        int loaded = load_former_dumps(swap, &problem);
        stop_new_units(swap, bus);
        Rendering restored, former;
        rendering_load(layout, &restored);
        r = revert_behind_gates(swap, bus, error);
        if (r < 0)
                return r;

        Error ignored;
        (void) gate_open(layout, bus, GATE_USED, &ignored);
        rendering_load(layout, &former);
        (void) uses_apply(layout, &restored, &ignored);
        (void) uses_apply(layout, &former, &ignored);
        grants_update(layout, bus, &restored, &former);
        if (facts_find(&swap->journal, "closed", "missing")) {
                forget_service(layout);
        } else {
                if (start_former_units(swap, bus, &problem) < 0)
                        report_warning("%s: %s", layout->name, problem.text);
                if (loaded < 0)
                        loaded = load_former_dumps(swap, &problem);
        }
        swap->has_stranded_dump = loaded < 0;
        if (loaded < 0)
                report_warning(
                        "%s: its database is not back as it was, since %s.\nLoad the dump in %s yourself.",
                        layout->name, problem.text, swap_part_path(swap, PART_DUMPS));
        return 0;
}

int recovery_finish(Swap *swap, sd_bus *bus, Strings *kept, Error *error) {
        const Layout *layout = swap->layout;
        if (swap->state == SWAP_PENDING) {
                progress_end();
                int r = facts_find(&swap->journal, "closed", NULL) ? put_service_back(swap, bus, error) : 0;
                if (r >= 0)
                        r = swap_conclude(swap, SWAP_UNDONE, error);
                if (r < 0)
                        return r;
        }
        if (swap->state != SWAP_NONE) {
                Error ignored;
                for (Gate gate = 0; gate < N_GATES; gate++)
                        (void) gate_open(layout, bus, gate, &ignored);
                swap_tidy(swap, kept);
        }
        guard_dismiss(layout, bus);
        return 0;
}

const char *describe_kept(Pool *pool, const char *what, const Strings *kept) {
        const char *text = "";
        for (size_t i = 0; i < kept->count; i++)
                text = pool_printf(pool, "%s\n%s is kept in %s", text, what, kept->items[i]);
        return text;
}

int recovery_run(Swap *swap, const Layout *layout, sd_bus *bus, Error *error) {
        CLEANUP(strings_release) Strings kept = { 0 };
        CLEANUP(folder_unlock) FolderLock lock = FOLDER_UNLOCKED;
        int r = swap_open(swap, layout, error);
        bool was_pending = swap->state == SWAP_PENDING;

        /* The way back must also work on a disk that has no room for the lock. */
        if (r >= 0 && was_pending)
                (void) layout_lock(layout, &lock, error);
        if (r >= 0)
                r = recovery_finish(swap, bus, &kept, error);
        progress_end();
        if (r >= 0 && was_pending)
                report_warning("%s: a restore was cut short, and has been taken back.%s", layout->name,
                               describe_kept(layout->pool, "What it had brought", &kept));
        return r;
}

int service_recover(const Layout *layout, sd_bus *bus, Error *error) {
        CLEANUP(swap_close) Swap swap = SWAP_CLOSED;
        return recovery_run(&swap, layout, bus, error);
}
