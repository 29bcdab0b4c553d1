/* lull pause and lull resume. */
#include "cli/service/ask.h"
#include "cli/verbs.h"

static const char pause_help[] =
        "Usage: lull pause [NAME | --control PATH]\n\n"
        "Lets the apps finish their requests, stops them, and returns once they are gone. Until\n"
        "`lull resume`, files are served, and requests for an app wait up to ResponseTimeoutSec=.\n"
        "NAME is app unless given.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --user                NAME is a service of your own systemd\n";

static const char resume_help[] =
        "Usage: lull resume [NAME | --control PATH]\n\n"
        "Ends a pause. The requests that wait go on to their apps. NAME is app unless given.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --user                NAME is a service of your own systemd\n";

static int give_order(ControlRequest request, const char *help, int argc, char **argv) {
        Choice choice = { 0 };
        int status =
                choice_parse(&choice, NULL, &(ChoiceFlags){ .path = "control", .help = help }, argc, argv);
        if (status >= 0)
                return status;

        CLEANUP(freep) char *own_control = choice_take_default(&choice);
        CLEANUP(buffer_release) Buffer answer = { 0 };
        Error error;
        int outcome = ask_service(&choice, &(Conversation){ request, .repeatable = true }, &answer, &error);
        return report_answer(outcome, &answer, &error);
}

int verb_pause(int argc, char **argv) {
        return give_order(CONTROL_PAUSE, pause_help, argc, argv);
}

int verb_resume(int argc, char **argv) {
        return give_order(CONTROL_RESUME, resume_help, argc, argv);
}
