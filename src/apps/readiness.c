/* Decides when an instance is probed, and what the answer means. A reload is strict, since the old code can
 * serve on. A wake has nothing else to offer, so it waits only for an app that says that it is not ready. */
#include "apps/readiness.h"

#define PROBE_PAUSE_SHARE 20
#define PROBE_PAUSE_MIN (5 * MSEC)
#define PROBE_PAUSE_MAX (100 * MSEC)
/* With Connect=, only a probe finds out that the server listens, and one that nothing takes costs little. */
#define PROBE_PAUSE_UNANSWERED (20 * MSEC)
/* For a server that lull does not start, which may be down for long. */
#define PROBE_PAUSE_UNMANAGED SECOND
/* Some apps listen first, and answer 404 until they have added their routes. */
#define ROUTES_GRACE (3 * SECOND)

bool readiness_wants_probe(const Instance *instance, bool is_unasked) {
        if (instance->probing || timer_remaining(&instance->probe_pause) != FOREVER)
                return false;
        if (instance->state == INSTANCE_WARMING || instance_is_suspect(instance))
                return true;
        /* No request is coming that would show that it works. */
        return instance_is_open(instance) && instance->n_requests == 0 &&
               (instance->failed_starts > 0 || (is_unasked && instance->state == INSTANCE_STARTING));
}

static Usec readiness_pause(const Instance *instance, int result) {
        if (app_config_is_unmanaged(instance->config) && instance_is_sick(instance))
                return PROBE_PAUSE_UNMANAGED;
        Usec most =
                instance_connects(instance) && result == -EAGAIN ? PROBE_PAUSE_UNANSWERED : PROBE_PAUSE_MAX;
        return instance_share_of_start(instance, PROBE_PAUSE_SHARE, PROBE_PAUSE_MIN, most);
}

void readiness_take_result(Instance *instance, int result) {
        const AppConfig *config = instance->config;
        bool strict = instance->children->unproven;
        instance->probing = false;
        timer_start(&instance->probe_pause, readiness_pause(instance, result));
        if (instance->state != INSTANCE_WARMING)
                return;

        bool lacks_routes =
                result > 0 && result < 500 && loop_now() - instance->accepting_since < ROUTES_GRACE;
        /* A stack of containers often has a proxy of its own, which is up first. */
        bool awaits_backend = result == 502 && instance_connects(instance) && app_config_has_start(config);
        bool warming = result == 503 || awaits_backend || result == -EAGAIN || lacks_routes;
        if (status_set_has(&config->ready_statuses, result) || result == -ENOENT ||
            (!strict && result > 0 && !warming)) {
                instance->failed_starts = 0;
                instance_handle(instance, INSTANCE_PROVED);
        } else if (warming || (!strict && result != -ETIMEDOUT)) {
                instance->probe_status = MAX(result, instance->probe_status);
                if (instance_start_time_left(instance) == 0)
                        instance_fail_unready(instance);
        } else if (result > 0) {
                instance_failf(instance, "answered %d at ReadyPath=%s%s", result, config->ready_path,
                               result < 500 ? ", which is not in ReadyStatus=" : "");
        } else
                instance_fail(instance, NULL);
}
