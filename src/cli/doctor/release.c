/* Checks that what is on disk is what serves, and that nothing holds the apps back. */
#include "cli/doctor/checks.h"
#include "cli/service/state.h"

void check_release(Exam *exam) {
        CLEANUP(survey_release) Survey survey = { 0 };
        const char *scope = exam->user ? " --user" : "";
        Error error;
        if (survey_service(&survey, exam->bus, exam->name, exam->user, &error) < 0 || survey.barred) {
                exam_report(exam, LEVEL_SKIPPED, NULL,
                            "only root and the service's own user can see its releases");
                return;
        }

        const Status *status = &survey.status;

        /* After a failure above, this is only its consequence. */
        if (status->degraded)
                exam_report(exam, exam_first_failure(exam) ? LEVEL_WARNING : LEVEL_FAILURE,
                            exam_text(exam, "mend or undo the change, then `lull reload%s %s`", scope,
                                      exam->name),
                            "the service is degraded: what is on disk does not serve\n%s", status->degraded);
        if (streq(status->state, "paused"))
                exam_report(exam, LEVEL_FAILURE, exam_text(exam, "`lull resume%s %s`", scope, exam->name),
                            "the service is paused, so requests for its apps wait and then get 503");
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "%s%s",
                            status->release ? "it serves " : "nothing has been refused",
                            status->release ? status->release : "");
}
