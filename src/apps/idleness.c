/* Tells computing from idling, and whether an idle app naps or sleeps. */
#include "apps/idleness.h"

#include "apps/passive.h"

/* An app is computing if it uses a twentieth of a core. Timers and garbage collectors take less. */
#define BUSY_SHARE 20

Usec app_time_to_compute(const App *app) {
        Usec due = app_is_in_nap(app) ? app->nap.ends_at : usec_add(app->last_work_at, app_idle_span(app));
        Usec end = usec_add(due, app->config->idle_stop_timeout);
        return end - MIN(end, loop_now());
}

bool app_has_sound_instance(const App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                if (instance_has_answered(instance) && !instance_is_sick(instance))
                        return true;
        return false;
}

/* The sum can also fall, when a process ends that nobody in the app waits for. */
static bool app_uses_cpu(const App *app) {
        return children_cpu_time(&app->children) >
               app->measured_cpu + (loop_now() - app->measured_at) / BUSY_SHARE;
}

static bool app_is_computing(const App *app) {
        return app->state != APP_HELD && !app_is_sick(app) && app_time_to_compute(app) > 0 &&
               app_uses_cpu(app);
}

/* One that has run out of time to compute, and still does, would only fetch its pages back. */
static bool app_should_nap(const App *app) {
        return app->config->nap > 0 && app_has_sound_instance(app) &&
               (app_time_to_compute(app) > 0 || !app_uses_cpu(app));
}

static AppEvent app_judge_nap(const App *app) {
        if (nap_remaining(&app->nap) == 0 || app->nap.obstacle != PAGING_POSSIBLE)
                return APP_NAP_OVER;
        return nap_wants_repeat(&app->nap) ? APP_FOUND_READY_TO_NAP : APP_FOUND_IDLE;
}

AppEvent app_judge_idleness(App *app) {
        app_review_passive(app);
        bool busy = app_is_computing(app);
        bool last_look = app->state == APP_DROWSY || app->state == APP_SETTLING;
        if (last_look && (app_awaits_passive(app) || (busy && app_had_passive_since(app, app->measured_at))))
                return APP_FOUND_PASSIVE;
        if (busy)
                return APP_FOUND_BUSY;
        if (app->state == APP_NAPPING)
                return app_judge_nap(app);
        return last_look && app_should_nap(app) && nap_begin(&app->nap) ? APP_FOUND_READY_TO_NAP
                                                                        : APP_FOUND_IDLE;
}
