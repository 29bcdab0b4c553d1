/* Writes, starts and removes the guard and the gate. */
#include "cli/backup/gate.h"

#include <systemd/sd-login.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/backup/stillness.h"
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
        HEAD "Description=Gate that keeps @NAME@ from starting during its restore\n"
             "Documentation=man:lull(1)\n"
             "DefaultDependencies=no\n"
             "Before=@NAME@.service\n"
             "Wants=@NAME@." GUARD_SUFFIX "\n"
             "StartLimitIntervalSec=0\n\n"
             "[Service]\n"
             "Type=oneshot\n"
             "ExecStart=sleep infinity\n"
             "SuccessExitStatus=SIGTERM\n";

static const char *unit_name(const Layout *layout, const char *suffix) {
        return filename_base(layout_unit(layout, suffix));
}

static const char *render(const Layout *layout, const char *template) {
        Pool *pool = layout->pool;
        const Placeholder values[] = {
                { "NAME", layout->name },
                { "LULL", unit_word(pool, pool_real_path(pool, "/proc/self/exe"), "%$") },
                { "SCOPE", layout_scope_flag(layout) },
                { NULL, NULL },
        };
        return template_fill(pool, template, values);
}

int guard_post(const Layout *layout, sd_bus *bus, Error *error) {
        BatchFile files[] = {
                { .path = layout_unit(layout, GUARD_SUFFIX), .text = render(layout, guard_template) },
                { .path = layout_unit(layout, GATE_SUFFIX), .text = render(layout, gate_template) },
        };
        const char *link = layout_boot_link(layout, GATE_SUFFIX);
        int r = pool_error(layout->pool, error);
        if (r >= 0)
                r = batch_write(layout->pool, files, ELEMENTS(files), true, error);
        if (r >= 0)
                r = folder_make(pool_parent(layout->pool, link), error);
        if (r >= 0 && symlink(files[1].path, link) < 0 && errno != EEXIST)
                return error_set(error, negative_errno(), "cannot make %s: %m", link);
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
        (void) gate_open(layout, bus, &ignored);
        (void) unlink(layout_boot_link(layout, GATE_SUFFIX));
        (void) unlink(layout_unit(layout, GATE_SUFFIX));
        (void) unlink(layout_unit(layout, GUARD_SUFFIX));
        if (!is_guard(layout))
                (void) unit_run_job(bus, "StopUnit", layout->name, GUARD_SUFFIX, &ignored);
        (void) manager_call(bus, &ignored, "Reload", "");
}

/* A restart keeps the connections that the server hands over. Its second half waits for the gate. */
int gate_send_behind(const Layout *layout, sd_bus *bus, Error *error) {
        UnitState state;
        int r = unit_get_state(bus, layout->name, "service", &state, error);
        if (r >= 0 && !unit_is_down(&state))
                r = manager_call(bus, error, streq(state.load, "loaded") ? "RestartUnit" : "StopUnit", "ss",
                                 unit_name(layout, "service"), "replace");

        for (Usec waited = 0; r >= 0 && !unit_is_down(&state) && !after_prefix(state.sub, "auto-restart");
             waited += STOP_POLL) {
                if (waited >= STOP_TIMEOUT)
                        return error_set(error, -ETIMEDOUT, "%s has not stopped within %s",
                                         unit_name(layout, "service"), format_span(STOP_TIMEOUT).text);
                usleep(STOP_POLL);
                r = unit_get_state(bus, layout->name, "service", &state, error);
        }
        return r;
}

int gate_close(const Layout *layout, sd_bus *bus, Error *error) {
        int r = manager_call(bus, error, "StartUnit", "ss", unit_name(layout, GATE_SUFFIX), "replace");
        return r < 0 ? r : gate_send_behind(layout, bus, error);
}

int gate_open(const Layout *layout, sd_bus *bus, Error *error) {
        return unit_run_job(bus, "StopUnit", layout->name, GATE_SUFFIX, error);
}
