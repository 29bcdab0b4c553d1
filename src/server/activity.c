/* Sums up the states of the apps, for `lull history`. */
#include "server/activity.h"

#include "http/http.h"
#include "routing/router.h"
#include "server/state.h"

static bool server_starts_apps(void) {
        const Config *config = server.generation->config;
        for (size_t i = 0; i < config->n_apps; i++)
                if (config->apps[i].connect.length == 0)
                        return true;
        return false;
}

static void activity_review(Task *task) {
        wake_log_activity(server_starts_apps() ? apps_activity() : ACTIVITY_AWAKE);
}

static Task review = { .run = activity_review };

void activity_open(void) {
        activity_review_soon();
        if (!server_starts_apps() && server.sockets.n_connections == 0 && http_has_backlog())
                router_log_next_as_wake(server.started_at);
}

void activity_review_soon(void) {
        task_post(&review);
}

void activity_close(void) {
        task_cancel(&review);
        wake_log_activity(ACTIVITY_ASLEEP);
}
