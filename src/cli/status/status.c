/* lull status: shows one service or all of them, and wakes none. */
#include "cli/common/terminal.h"
#include "cli/service/client.h"
#include "cli/service/target.h"
#include "cli/status/forms.h"
#include "cli/verbs.h"

static const char help[] =
        "Usage: lull status [NAME | --control PATH] [--json] [--check]\n\n"
        "Shows a service and its apps, or without NAME a table of all services. It wakes none.\n"
        "The exit status is 1 if a service has failed, or the named one is stopped.\n\n"
        "  --check               For monitoring: also exit with 1 if it is degraded or an app has failed\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --json                Print an object, or for all services an array\n"
        "  --user                Look at the services of your own systemd\n";

static void report_first_line(const char *name, const char *text) {
        report_failure("%s: %.*s", name, (int) strcspn(text, "\n"), text);
}

/* Says on stderr what is wrong, if anything is. */
static bool survey_passes_check(const Survey *survey) {
        const Status *status = &survey->status;
        const char *name = survey->name ? survey->name : "server";

        /* A sleeping service has an error only if its next wake will fail. */
        bool failed =
                streq(status->state, "failed") || (streq(status->state, "asleep") && status->last_error);
        if (failed)
                report_first_line(name, status->last_error ? status->last_error : "it has failed");
        else if (status->degraded)
                report_first_line(name, status->degraded);
        if (survey->barred)
                report_failure("%s: only root and the service's own user can check its apps", name);
        for (size_t i = 0; i < status->n_apps; i++)
                if (streq(status->apps[i].state, "failed")) {
                        const char *reason = status->apps[i].last_error;
                        report_first_line(name, reason ? reason : "an app has failed");
                        failed = true;
                }
        return !failed && !status->degraded && !survey->barred;
}

static int show_one(const Target *target, bool as_json, bool check) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        CLEANUP(survey_release) Survey survey = { 0 };
        CLEANUP(buffer_release) Buffer json = { 0 };
        Error error;
        int r = target->path ? survey_control(&survey, target->path, &error)
                             : manager_connect(target->user, &bus, &error);
        if (r >= 0 && !target->path)
                r = survey_service(&survey, bus, target->name, target->user, &error);
        if (r < 0)
                return report_failure("%s", error.text);

        if (as_json)
                survey_write_json(&survey, &json);
        else
                survey_print(&survey);
        bool works = !streq(survey.status.state, "failed") && !streq(survey.status.state, "stopped");
        int status = print_buffer(&json);
        return (!check || survey_passes_check(&survey)) && works ? status : EXIT_FAILURE;
}

typedef struct Surveys {
        Survey *items;
        size_t count;
} Surveys;

static void surveys_release(Surveys *surveys) {
        for (size_t i = 0; i < surveys->count; i++)
                survey_release(&surveys->items[i]);
        free(surveys->items);
}

static int find_silent(const Strings *names, bool user, bool *silent, Error *error) {
        CLEANUP(strings_release) Strings paths = { 0 };
        for (size_t i = 0; i < names->count; i++) {
                CLEANUP(freep) char *path = NULL;
                int r = service_control_path(names->items[i], user, &path, error);
                if (r < 0)
                        return r;
                if (strings_add(&paths, path) < 0)
                        return error_set(error, -ENOMEM, "%m");
        }
        client_find_silent(paths.items, paths.count, silent);
        return 0;
}

static int surveys_gather(Surveys *surveys, const Strings *names, bool user, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        surveys->items = calloc(names->count, sizeof(Survey));
        CLEANUP(freep) bool *silent = calloc(names->count, sizeof(bool));
        if (!surveys->items || !silent)
                return error_set(error, -ENOMEM, "%m");
        int r = manager_connect(user, &bus, error);
        if (r >= 0)
                r = find_silent(names, user, silent, error);
        for (size_t i = 0; r >= 0 && i < names->count; i++) {
                CLEANUP(survey_release) Survey survey = { .silent = silent[i] };
                r = survey_service(&survey, bus, names->items[i], user, error);
                if (r >= 0) {
                        surveys->items[surveys->count++] = survey;
                        survey = (Survey){ 0 };
                } else if (r == -ENOENT)
                        r = 0; /* a config without units is no service */
        }
        return r;
}

static int show_all(bool user, bool as_json, bool check) {
        CLEANUP(strings_release) Strings names = { 0 };
        CLEANUP(surveys_release) Surveys surveys = { 0 };
        CLEANUP(buffer_release) Buffer json = { 0 };
        Error error;
        if (service_list(user, &names, &error) < 0 ||
            (names.count > 0 && surveys_gather(&surveys, &names, user, &error) < 0))
                return report_failure("%s", error.text);

        if (as_json)
                surveys_write_json(surveys.items, surveys.count, &json);
        else if (surveys.count > 0)
                surveys_print_table(surveys.items, surveys.count);
        else
                report_failure("there is no service yet; `lull new` makes one");

        int status = print_buffer(&json);
        for (size_t i = 0; i < surveys.count; i++)
                if (check ? !survey_passes_check(&surveys.items[i])
                          : streq(surveys.items[i].status.state, "failed"))
                        status = EXIT_FAILURE;
        return status;
}

int verb_status(int argc, char **argv) {
        static const TargetFlags flags = {
                .path = "control", .toggle = "json", .help = help, .second_toggle = "check"
        };
        Target target = { 0 };
        bool as_json = false;
        int status = target_parse(&target, &as_json, &flags, argc, argv);
        if (status >= 0)
                return status;

        CLEANUP(freep) char *own_control = target_take_own_control(&target);
        return own_control || target.name || target.path
                       ? show_one(&target, as_json, target.second_toggled)
                       : show_all(target.user, as_json, target.second_toggled);
}
