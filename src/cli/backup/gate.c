/* Writes, starts and removes the guard and the gates. */
#include "cli/backup/gate.h"

#include <systemd/sd-login.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/backup/inventory.h"
#include "cli/backup/stillness.h"
#include "cli/common/progress.h"
#include "cli/common/template.h"
#include "cli/host/batch.h"
#include "cli/service/release-store.h"
#include "cli/systemd/inherit.h"
#include "cli/systemd/unit-text.h"

#define GUARD_SUFFIX "restore.service"
#define STOP_POLL (20 * MSEC)
#define STOP_TIMEOUT (3600 * SECOND)

#define HEAD \
        "# Part of a restore of the lull service @NAME@, which deletes this file when it ends.\n\n[Unit]\n"

static const char guard_template[] =
        HEAD "Description=Guard of the restore of @NAME@\n"
             "Documentation=man:lull(1)\n"
             "StartLimitIntervalSec=0\n\n"
             "# Without the shell, SELinux would confine it as a server.\n"
             "[Service]\n"
             "ExecStart=/bin/sh -c 'exec \"$$0\" \"$$@\"' @LULL@ restore --undo @NAME@@SCOPE@\n"
             "Restart=on-failure\n"
             "RestartSec=2\n"
             "SyslogIdentifier=lull\n";

static const char gate_template[] =
        HEAD "Description=Gate that keeps units from starting during the restore of @NAME@\n"
             "Documentation=man:lull(1)\n"
             "DefaultDependencies=no\n"
             "@BEFORE@"
             "Wants=@NAME@." GUARD_SUFFIX "\n"
             "StartLimitIntervalSec=0\n\n"
             "[Service]\n"
             "Type=oneshot\n"
             "ExecStart=sleep infinity\n"
             "SuccessExitStatus=SIGTERM\n";

static const char *const gate_suffixes[N_GATES] = {
        [GATE_JOBS] = "jobs." GATE_SUFFIX,
        [GATE_OWN] = GATE_SUFFIX,
        [GATE_SHARERS] = "sharers." GATE_SUFFIX,
        [GATE_USED] = "used." GATE_SUFFIX,
};

static const char *unit_name(const Layout *layout, const char *suffix) {
        return filename_base(layout_unit(layout, suffix));
}

static BatchFile render(const Layout *layout, const char *suffix, const char *template, const char *before) {
        Pool *pool = layout->pool;
        const Placeholder values[] = {
                { "NAME", layout->name },
                { "LULL", unit_word(pool, pool_real_path(pool, "/proc/self/exe"), "%$") },
                { "SCOPE", layout_scope_flag(layout) },
                { "BEFORE", before },
                { NULL, NULL },
        };
        return (BatchFile){ .path = layout_unit(layout, suffix),
                            .text = template_fill(pool, template, values) };
}

static void gates_assign(const Layout *layout, const Strings *sharers, const Strings *used,
                         const char *lines[N_GATES]) {
        Pool *pool = layout->pool;
        lines[GATE_JOBS] = lines[GATE_SHARERS] = lines[GATE_USED] = "";
        lines[GATE_OWN] = pool_printf(pool, "Before=%s.service\n", layout->name);
        for (size_t i = 0; i < sharers->count; i++) {
                const char *name = sharers->items[i];
                Gate gate = strings_contain(used, name) ? GATE_USED : GATE_SHARERS;
                lines[gate] = pool_printf(pool, "%sBefore=%s.service\n", lines[gate], name);

                CLEANUP(strings_release) Strings jobs = { 0 };
                units_glob(layout, pool_printf(pool, "%s.job.*.service", name), &jobs);
                for (size_t k = 0; k < jobs.count; k++)
                        lines[GATE_JOBS] = pool_printf(pool, "%sBefore=%s\n", lines[GATE_JOBS],
                                                       filename_base(jobs.items[k]));
        }
}

static bool gate_exists(const Layout *layout, Gate gate) {
        return layout_has(layout, layout_unit(layout, gate_suffixes[gate]));
}

static int gate_enable(const Layout *layout, Gate gate, Error *error) {
        const char *link = layout_boot_link(layout, gate_suffixes[gate]);
        int r = folder_make(pool_parent(layout->pool, link), error);
        if (r >= 0 && symlink(layout_unit(layout, gate_suffixes[gate]), link) < 0 && errno != EEXIST)
                return error_set(error, negative_errno(), "cannot make %s: %m", link);
        return r;
}

int guard_post(const Layout *layout, sd_bus *bus, const Strings *sharers, const Strings *used, Error *error) {
        const char *lines[N_GATES];
        gates_assign(layout, sharers, used, lines);
        BatchFile files[1 + N_GATES] = { render(layout, GUARD_SUFFIX, guard_template, "") };
        size_t count = 1;
        for (Gate gate = 0; gate < N_GATES; gate++)
                if (lines[gate][0])
                        files[count++] = render(layout, gate_suffixes[gate], gate_template, lines[gate]);

        int r = pool_error(layout->pool, error);
        if (r >= 0)
                r = batch_write(layout->pool, files, count, true, error);
        for (Gate gate = 0; gate < N_GATES && r >= 0; gate++)
                if (lines[gate][0])
                        r = gate_enable(layout, gate, error);
        if (r >= 0)
                r = manager_call(bus, error, "Reload", "");

        /* The guard of an earlier restore may be just leaving. */
        return r < 0 ? r : unit_run_job(bus, "RestartUnit", layout->name, GUARD_SUFFIX, error);
}

static bool is_guard(const Layout *layout) {
        CLEANUP(freep) char *own = NULL;
        (void) (layout->user ? sd_pid_get_user_unit(0, &own) : sd_pid_get_unit(0, &own));
        return own && streq(own, unit_name(layout, GUARD_SUFFIX));
}

/* The guard goes last, so that it can finish this too. */
void guard_dismiss(const Layout *layout, sd_bus *bus) {
        Error ignored;
        if (!layout_has(layout, layout_unit(layout, GUARD_SUFFIX)))
                return;
        for (Gate gate = 0; gate < N_GATES; gate++) {
                (void) gate_open(layout, bus, gate, &ignored);
                (void) unlink(layout_boot_link(layout, gate_suffixes[gate]));
                (void) unlink(layout_unit(layout, gate_suffixes[gate]));
        }
        (void) unlink(layout_unit(layout, GUARD_SUFFIX));
        if (!is_guard(layout))
                (void) unit_run_job(bus, "StopUnit", layout->name, GUARD_SUFFIX, &ignored);
        (void) manager_call(bus, &ignored, "Reload", "");
}

int gate_list(const Layout *layout, sd_bus *bus, Gate gate, Strings *units, Error *error) {
        if (!gate_exists(layout, gate))
                return 0;
        return unit_get_strings(bus, layout->name, gate_suffixes[gate], "Unit", "Before", "as", units, error);
}

/* A restart keeps the connections that the server hands over. Its second half waits for the gate. */
static int server_send_behind(sd_bus *bus, const char *unit, Error *error) {
        UnitState state;
        int r = unit_get_state(bus, unit, NULL, &state, error);
        if (r < 0 || unit_is_down(&state))
                return r;
        return manager_call(bus, error, streq(state.load, "loaded") ? "RestartUnit" : "StopUnit", "ss", unit,
                            "replace");
}

static int unit_await_end(sd_bus *bus, const char *unit, Error *error) {
        for (Usec waited = 0; waited < STOP_TIMEOUT; waited += STOP_POLL) {
                UnitState state;
                int r = unit_get_state(bus, unit, NULL, &state, error);
                if (r < 0 || unit_is_down(&state) || after_prefix(state.sub, "auto-restart"))
                        return r;
                if (waited == 0)
                        progress_begin(0, "waiting for %s to end", unit);
                usleep(STOP_POLL);
        }
        return error_set(error, -ETIMEDOUT, "%s has not ended within %s", unit,
                         format_span(STOP_TIMEOUT).text);
}

int gate_close(const Layout *layout, sd_bus *bus, Gate gate, Error *error) {
        CLEANUP(strings_release) Strings units = { 0 };
        int r = gate_list(layout, bus, gate, &units, error);
        if (r >= 0 && units.count > 0)
                r = manager_call(bus, error, "StartUnit", "ss", unit_name(layout, gate_suffixes[gate]),
                                 "replace");
        for (size_t i = 0; gate != GATE_JOBS && i < units.count && r >= 0; i++)
                r = server_send_behind(bus, units.items[i], error);
        for (size_t i = 0; i < units.count && r >= 0; i++)
                r = unit_await_end(bus, units.items[i], error);
        return r;
}

int gate_open(const Layout *layout, sd_bus *bus, Gate gate, Error *error) {
        return gate_exists(layout, gate)
                       ? unit_run_job(bus, "StopUnit", layout->name, gate_suffixes[gate], error)
                       : 0;
}
