/* lull pause and lull resume. */
#include "cli/common/terminal.h"
#include "cli/service/ask.h"
#include "cli/verbs.h"

static const char pause_help[] =
        "Usage: lull pause [NAME | --control PATH]\n\n"
        "Waits for the jobs that run, lets the apps finish their requests, and stops them. Until\n"
        "`lull resume`, files are served, and requests for an app wait up to ResponseTimeoutSec=.\n"
        "NAME is app unless given.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --user                NAME is a service of your own systemd\n";

static const char resume_help[] =
        "Usage: lull resume [NAME | --control PATH]\n\n"
        "Ends a pause. The requests that wait go on to their apps. NAME is app unless given.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --user                NAME is a service of your own systemd\n";

static int print_step(Conversation *conversation, ControlVerdict verdict, const char *text, Error *error) {
        print_lines(stdout, 0, text);
        (void) fflush(stdout);
        return 0;
}

static int give_order(ControlRequest request, const char *help, int argc, char **argv) {
        Target target = { 0 };
        int status =
                target_parse(&target, NULL, &(TargetFlags){ .path = "control", .help = help }, argc, argv);
        if (status >= 0)
                return status;

        CLEANUP(freep) char *own_control = target_take_default(&target);
        CLEANUP(buffer_release) Buffer answer = { 0 };
        Error error;
        Conversation conversation = { request, .hear = print_step, .repeatable = true };
        int outcome = ask_service(&target, &conversation, &answer, &error);
        return report_answer(outcome, &answer, &error);
}

int verb_pause(int argc, char **argv) {
        return give_order(CONTROL_PAUSE, pause_help, argc, argv);
}

int verb_resume(int argc, char **argv) {
        return give_order(CONTROL_RESUME, resume_help, argc, argv);
}
