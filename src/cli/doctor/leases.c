/* Looks at what the service relies on, but does not run itself: its units, other services, and a server with
 * Connect=. */
#include "cli/service/leases.h"
#include "cli/doctor/doctor.h"
#include "cli/service/installed.h"
#include "cli/service/state.h"
#include "cli/systemd/journal.h"
#include "cli/systemd/unit-facts.h"

static void check_unit(Doctor *doctor, const char *unit, const char *role) {
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        Error ignored;
        if (unit_facts_get(doctor->bus, unit, &facts, &ignored) < 0)
                return;
        const char *fix = doctor_text(doctor, "%s status %s", doctor->systemctl, doctor_quote(doctor, unit));
        if (!streq(facts.load, "loaded"))
                doctor_report(doctor, LEVEL_FAILURE, fix, "%s, %s, is %s", unit, role, facts.load);
        else if (streq(facts.active, "failed") || unit_awaits_restart(&facts))
                doctor_report(doctor, LEVEL_FAILURE, fix, "%s, %s, has failed (%s)%s", unit, role,
                              unit_service_word(doctor->bus, unit, "Result").text,
                              journal_tail(&doctor->pool, unit, doctor->user, journal_ago(JOURNAL_SPAN)));
}

/* Between two tries a unit looks sound, and one that was stopped always does. The server knows better. */
static void check_failed_apps(Doctor *doctor) {
        CLEANUP(survey_release) Survey survey = { 0 };
        Error ignored;
        if (survey_service(&survey, doctor->bus, doctor->name, doctor->user, &ignored) < 0 ||
            !survey_is_awake(&survey))
                return;
        for (const AppStatus *app = survey.status.apps; app < survey.status.apps + survey.status.n_apps;
             app++)
                if (streq(app->state, "failed"))
                        doctor_report(doctor, LEVEL_FAILURE,
                                      doctor_text(doctor, "`lull logs%s %s` has more",
                                                  doctor->user ? " --user" : "", doctor->name),
                                      "%s", app->last_error ? app->last_error : "an app has failed");
}

void check_held_units(Doctor *doctor) {
        CLEANUP(strings_release) Strings with = { 0 }, app = { 0 };
        leases_find_units(doctor->bus, doctor->name, doctor->user, &with, &app);

        /* Where no app starts them, their state says nothing of the service. */
        for (size_t i = 0; i < with.count && doctor->config && doctor->config->n_apps > 0; i++)
                check_unit(doctor, with.items[i], "which wakes with the app");
        for (size_t i = 0; i < app.count; i++)
                check_unit(doctor, app.items[i], "which is the app");
        if (!doctor_first_failure(doctor))
                check_failed_apps(doctor);
}

void check_used_services(Doctor *doctor) {
        Layout layout = { .pool = &doctor->pool, .name = doctor->name, .user = doctor->user };
        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        Error ignored;
        if (layout_resolve(&layout, &ignored) < 0 || plan_load(&plan, &ignored) < 0)
                return;
        const Strings *used = &plan.flags.values[FLAG_USES];
        for (size_t i = 0; i < used->count; i++)
                if (!service_exists(&layout, used->items[i]))
                        doctor_report(
                                doctor, LEVEL_WARNING,
                                doctor_text(doctor,
                                            "make that service again, or `lull set%s %s --unset uses=%s`",
                                            layout_scope_flag(&layout), doctor->name, used->items[i]),
                                "it has --uses %s, but there is no such service, so its calls fail",
                                used->items[i]);
}

void check_reach(Doctor *doctor) {
        const Config *config = doctor->config;
        CLEANUP(strings_release) Strings units = { 0 };
        leases_find_units(doctor->bus, doctor->name, doctor->user, NULL, &units);
        for (size_t i = 0; config && i < config->n_apps; i++) {
                const AppConfig *app = &config->apps[i];
                CLEANUP(strings_release) Strings lines = { 0 };
                if (app->connect.length > 0)
                        leases_describe_reach(&doctor->pool, doctor->bus, &app->connect,
                                              app->lease ? &units : &(Strings){ 0 }, &lines);
                for (size_t k = 0; k < lines.count; k++)
                        doctor_report(
                                doctor, LEVEL_WARNING,
                                "let that server listen on a Unix socket that only the service's account can reach",
                                "app %s is outside the sandbox: %s, past every lock of the socket", app->name,
                                lines.items[k]);
        }
}
