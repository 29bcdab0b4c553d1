/* lull status: shows one service or all of them, and wakes none. */
#include "cli/choice.h"
#include "cli/status/survey.h"
#include "cli/terminal.h"
#include "cli/verbs.h"

static const char help[] =
        "Usage: lull status [NAME | --control PATH] [--json]\n\n"
        "Shows a service and its apps, or without NAME a table of all services. It wakes none.\n"
        "The exit status is 1 if a service has failed, or the named one is stopped.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --json                Print an object, or for all services an array\n"
        "  --user                Look at the services of your own systemd\n";

static int show_one(const Choice *choice, bool as_json) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        CLEANUP(survey_release) Survey survey = { 0 };
        CLEANUP(buffer_release) Buffer json = { 0 };
        Error error;
        int r = choice->path ? survey_control(&survey, choice->path, &error)
                             : manager_connect(choice->user, &bus, &error);
        if (r >= 0 && !choice->path)
                r = survey_service(&survey, bus, choice->name, choice->user, &error);
        if (r < 0)
                return report_failure("%s", error.text);

        if (as_json)
                survey_write_json(&survey, &json);
        else
                survey_print(&survey);
        bool works = !streq(survey.status.state, "failed") && !streq(survey.status.state, "stopped");
        return print_buffer(&json) == EXIT_SUCCESS && works ? EXIT_SUCCESS : EXIT_FAILURE;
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

static int surveys_gather(Surveys *surveys, const Strings *names, bool user, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        surveys->items = calloc(names->count, sizeof(Survey));
        int r = surveys->items ? manager_connect(user, &bus, error) : error_set(error, -ENOMEM, "%m");
        for (size_t i = 0; r >= 0 && i < names->count; i++) {
                CLEANUP(survey_release) Survey survey = { 0 };
                r = survey_service(&survey, bus, names->items[i], user, error);
                if (r >= 0) {
                        surveys->items[surveys->count++] = survey;
                        survey = (Survey){ 0 };
                } else if (r == -ENOENT)
                        r = 0; /* a config without units is no service */
        }
        return r;
}

static int show_all(bool user, bool as_json) {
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
                if (streq(surveys.items[i].status.state, "failed"))
                        status = EXIT_FAILURE;
        return status;
}

int verb_status(int argc, char **argv) {
        static const ChoiceFlags flags = { .path = "control", .toggle = "json", .help = help };
        Choice choice = { 0 };
        bool as_json = false;
        int status = choice_parse(&choice, &as_json, &flags, argc, argv);
        if (status >= 0)
                return status;

        CLEANUP(freep) char *own_control = choice_take_own_control(&choice);
        return own_control || choice.name || choice.path ? show_one(&choice, as_json)
                                                         : show_all(choice.user, as_json);
}
