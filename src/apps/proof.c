/* Says what the probes of an app's instances prove together: to a reload, a wake, and a waiting page. */
#include "apps/app-private.h"
#include "apps/app.h"
#include "apps/readiness.h"
#include "base/log.h"

void app_take_probe_result(App *app, Instance *instance, int result) {
        if (app->state == APP_ON_TRIAL && result == 400 && !app->config->ready_host)
                log_warning(
                        "app %s answered 400 to Host: %s, which proves little; set ReadyHost= to a name of its own",
                        app->config->name, app_probe_host(app));
        readiness_take_result(instance, result);
}

Proof app_readiness(const App *app) {
        if (app->state != APP_ASLEEP && !app_is_in_service(app))
                return PROOF_PASSED;
        if (companions_exist() && (app->state == APP_ASLEEP || !companions_are_settled()))
                return PROOF_PENDING;
        INSTANCES_FOREACH (instance, &app->queue)
                if (instance_has_answered(instance))
                        return PROOF_PASSED;
        return app->wake_has_failed && app->state != APP_ASLEEP ? PROOF_FAILED : PROOF_PENDING;
}

Proof app_proof(const App *app) {
        if (app->state != APP_ON_TRIAL)
                return PROOF_PASSED;
        if (app->failures > 0)
                return PROOF_FAILED;
        INSTANCES_FOREACH (instance, &app->queue)
                if (!instance_has_answered(instance))
                        return PROOF_PENDING;
        return PROOF_PASSED;
}

Proof app_proof_of_wake(const App *app) {
        bool is_pending = !app_is_in_service(app) || app_is_in_nap(app);
        INSTANCES_FOREACH (instance, &app->queue) {
                if (instance_is_refusing(instance))
                        return PROOF_FAILED;

                /* Nothing starts it, but it may be back. A probe is about to tell. */
                if (app_config_is_unmanaged(app->config) && instance_is_sick(instance))
                        return timer_remaining(&instance->probe_pause) == FOREVER ? PROOF_PENDING
                                                                                  : PROOF_FAILED;
                is_pending |= !instance_has_answered(instance);
        }
        return is_pending ? PROOF_PENDING : PROOF_PASSED;
}

Proof app_proof_of_workers(const App *app, Usec expected) {
        if (workers_are_failing(&app->workers))
                return PROOF_FAILED;
        if (app_is_in_service(app) && !app_is_sick(app) && !workers_have_settled(&app->workers, expected))
                return PROOF_PENDING;
        return PROOF_PASSED;
}
