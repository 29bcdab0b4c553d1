/* Checks that the apps which should nap can. */
#include "base/value.h"
#include "cli/doctor/checks.h"
#include "cli/service/state.h"
#include "sys/paging.h"

static const AppConfig *find_napping_app(const Config *config) {
        for (size_t i = 0; config && i < config->n_apps; i++)
                if (config->apps[i].nap > 0 && !config->apps[i].always_on)
                        return &config->apps[i];
        return NULL;
}

static void report_obstacle(Exam *exam, const char *app, PagingObstacle obstacle) {
        Buffer fix = { 0 };
        paging_write_advice(obstacle, &fix);
        exam_report(exam, LEVEL_WARNING, pool_adopt(&exam->pool, buffer_steal(&fix)),
                    "app %s sleeps instead of napping, because %s", app, paging_words(obstacle)->cause);
}

/* Some obstacles show only from inside the sandbox, or only once the server has tried. */
static void ask_server(Exam *exam) {
        CLEANUP(survey_release) Survey survey = { 0 };
        Error ignored;
        if (survey_service(&survey, exam->bus, exam->name, exam->user, &ignored) < 0)
                return;
        for (size_t i = 0; i < survey.status.n_apps; i++) {
                const AppStatus *app = &survey.status.apps[i];
                for (PagingObstacle obstacle = PAGING_NOT_DELEGATED; obstacle < PAGING_OBSTACLES; obstacle++)
                        if (app->nap_obstacle && streq(app->nap_obstacle, paging_words(obstacle)->name))
                                report_obstacle(exam, app->name, obstacle);
        }
}

void check_nap(Exam *exam) {
        const AppConfig *app = find_napping_app(exam->config);
        if (!app) {
                exam_report(exam, exam->config ? LEVEL_OK : LEVEL_SKIPPED, NULL,
                            exam->config ? "no app is set to nap" : "the config could not be read");
                return;
        }

        PagingObstacle obstacle = paging_check_host(PAGING_USUAL_NEED);
        if (obstacle != PAGING_POSSIBLE)
                report_obstacle(exam, app->name, obstacle);
        if (!property_number(exam, SERVICE, "Delegate", 'b'))
                exam_report(exam, LEVEL_WARNING,
                            exam_text(exam, "lull set%s %s --nap %s", exam->user ? " --user" : "", exam->name,
                                      exam_quote(exam, format_span(app->nap).text)),
                            "app %s has NapSec=, but the unit gives lull no cgroup to page out", app->name);
        else if (property_number(exam, SERVICE, "MemorySwapMax", 't') == 0)
                exam_report(exam, LEVEL_WARNING,
                            exam_suggest_edit(exam, "service", "Service", "MemorySwapMax=infinity"),
                            "app %s sleeps instead of napping, because the unit has MemorySwapMax=0",
                            app->name);
        if (!exam_has_spoken(exam))
                ask_server(exam);
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "app %s can nap; its memory, secrets too, then goes to %s",
                            app->name, paging_is_in_memory() ? "zram" : "the swap device");
}
