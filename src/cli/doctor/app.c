/* Checks what the woken app depends on, and what would stop its next reload. */
#include "cli/doctor/checks.h"
#include "cli/service/inspect.h"
#include "cli/systemd/journal.h"

static void check_wanted_units(Exam *exam) {
        CLEANUP(strings_release) Strings units = { 0 };
        property_strings(exam, SERVICE_UNIT, "Wants", "as", &units);
        for (size_t i = 0; i < units.count; i++) {
                const char *unit = units.items[i], *suffix = strrchr(unit, '.');
                UnitState state;
                Error ignored;
                if (!suffix || !streq(suffix, ".service") ||
                    unit_get_state(exam->bus, exam_text(exam, "%.*s", (int) (suffix - unit), unit), "service",
                                   &state, &ignored) < 0)
                        continue;
                const char *fix = exam_text(exam, "%s status %s", exam->systemctl, exam_quote(exam, unit));
                if (streq(state.active, "failed") || after_prefix(state.sub, "auto-restart"))
                        exam_report(exam, LEVEL_WARNING, fix,
                                    "%s, which wakes with the service, has failed (%s)%s", unit, state.result,
                                    journal_tail(&exam->pool, unit, exam->user, JOURNAL_SPAN));
                else if (!streq(state.load, "loaded") && !after_prefix(unit, "systemd-"))
                        exam_report(exam, LEVEL_WARNING, fix, "%s should wake with the service, but is %s",
                                    unit, state.load);
        }
}

/* With several apps there is no telling whose lock it is. */
static void check_locks(Exam *exam) {
        const Config *config = exam->config;
        if (!config || config->n_apps != 1 || config->apps[0].replace != REPLACE_OVERLAP ||
            config->apps[0].protocol != PROTOCOL_HTTP)
                return;
        const char *file = service_find_locked_file(&exam->pool, exam->bus, exam->name);
        if (file)
                exam_report(exam, LEVEL_WARNING,
                            exam_text(exam, "lull set%s %s --replace stop-first", exam->user ? " --user" : "",
                                      exam->name),
                            "the app locks %s, so the second copy that a reload starts would fail", file);
}

void check_app(Exam *exam) {
        check_wanted_units(exam);
        check_locks(exam);
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL,
                            "no unit that it wants has failed, and no lock was seen that stops a reload");
}
