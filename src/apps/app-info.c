/* Describes an app. */
#include "apps/app-info.h"

#include "apps/app-private.h"
#include "base/log.h"

const AppConfig *app_config(const App *app) {
        return app->config;
}

Config *app_owner(const App *app) {
        return app->owner;
}

void app_set_error(App *app, const char *format, ...) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        CLEANUP(buffer_release) Buffer lines = { 0 };
        output_quote(&app->children.output, &lines);

        va_list arguments;
        va_start(arguments, format);
        buffer_printf(&message, "app %s ", app->config->name);
        buffer_vprintf(&message, format, arguments);
        va_end(arguments);
        log_entry(LOG_ERR, NULL, buffer_data(&message), &(LogField){ "LULL_APP", app->config->name }, 1);

        buffer_append(&message, buffer_data(&lines), buffer_size(&lines));
        free(app->last_error);
        app->last_error = buffer_steal(&message);
}

const char *app_last_error(const App *app) {
        return app->last_error;
}

void app_walk_processes(const App *app, ProcessVisitor visit, void *userdata) {
        LIST_FOREACH (Child, child, &app->children.all, link)
                process_walk(&child->process, visit, userdata);
}

const char *app_probe_host(const App *app) {
        if (app->config->ready_host)
                return app->config->ready_host;
        return app->good_host[0] ? app->good_host : "localhost";
}

const char *app_good_host(const App *app) {
        return app->good_host;
}

void app_set_good_host(App *app, const char *host) {
        size_t length = strlen(host);
        if (length <= HOST_MAX)
                memcpy(app->good_host, host, length + 1);
}

static bool app_has_failed(const App *app) {
        bool lacks_companion = companions_problem() && !app_is_stopped(app);
        return app_is_sick(app) || lacks_companion || workers_are_failing(&app->workers);
}

static const char *app_state_name(const App *app) {
        if (app_has_failed(app))
                return "failed";
        if (app_is_in_nap(app))
                return "napping";
        if (app->pressure.phase == PRESSURE_WAITING)
                return "starting";
        if (!app_is_stopped(app) && !companions_are_settled() && companions_are_wanted())
                return "starting";
        bool starting = false;
        INSTANCES_FOREACH (instance, &app->queue) {
                if (instance_has_answered(instance) && !app_is_stopped(app))
                        return "running";
                starting |= instance->state == INSTANCE_PREPARING || instance_is_starting(instance);
        }
        if (starting)
                return "starting";
        bool stopping = children_are_finishing(&app->children) || app->queue.instances->child;
        return stopping || (app_is_stopped(app) && !children_are_gone(&app->children)) ? "stopping"
                                                                                       : "asleep";
}

/* The reason that is likely to last longest. */
static const char *app_awake_because(const App *app) {
        static const char *const names[] = {
                [TICKET_REQUEST] = "request",
                [TICKET_DOWNLOAD] = "download",
                [TICKET_STREAM] = "event stream",
                [TICKET_TUNNEL] = "websocket",
        };
        if (app_is_stopped(app))
                return NULL;
        if (app->pressure.phase == PRESSURE_WAITING)
                return "waiting for memory";
        if (hold_is_taken(&app->children.hold))
                return "hold";
        if (apps_are_kept_awake())
                return "lull wake";
        if (app->state == APP_ON_TRIAL)
                return "readiness check";
        if (app_is_in_use(app)) {
                TicketKind kind = TICKET_REQUEST;
                INSTANCES_FOREACH (instance, &app->queue)
                        TICKETS_FOREACH (ticket, &instance->slots)
                                if (!ticket->passive)
                                        kind = MAX(kind, ticket->kind);
                return names[kind];
        }
        if (app_is_in_nap(app))
                return "nap";
        if (app->config->always_on)
                return "always on";
        return app->state == APP_COMPUTING ? "computing" : "idle timer";
}

void app_get_status(const App *app, AppStatus *status) {
        *status = (AppStatus){
                .name = app->config->name,
                .state = app_state_name(app),
                .awake_because = app_awake_because(app),
                .last_error = app->last_error,
                .active = queue_count_granted(&app->queue),
                .queued = app->queue.n_waiting,
                .requests = app->requests,
                .starts = app->starts,
                .failures = app->failures,
                .sleeps_in = FOREVER,
                .napping = app_is_in_nap(app),
                .naps = app->nap.count,
                .swap_written = app->nap.written,
                .nap_obstacle = paging_words(app->nap.obstacle)->name,
                .rests_because = app->pressure.has_rested_early ? "low memory" : NULL,
        };
        LIST_FOREACH (Child, child, &app->children.all, link)
                if (child->role == CHILD_SERVER && (child->wake || !child->exited)) {
                        status->pid = child->process.pid;
                        status->instances++;
                }
        if (app->queue.instances->child)
                status->pid = app->queue.instances->child->process.pid;

        if (status->awake_because && streq(status->awake_because, "idle timer")) {
                Usec last_span = app->state == APP_AWAKE ? app_measure_span(app) : 0;
                Usec nap = app->nap.cgroup && app->nap.obstacle == PAGING_POSSIBLE ? app->config->nap : 0;
                status->sleeps_in = usec_add(usec_add(timer_remaining(&app->timer), last_span), nap);
        } else if (status->awake_because && streq(status->awake_because, "nap"))
                status->sleeps_in = nap_remaining(&app->nap);
}

uint64_t app_start_size(const App *app) {
        return app->pressure.start_size;
}

void app_set_start_size(App *app, uint64_t size) {
        app->pressure.start_size = size;
}

void app_restore_early_rest(App *app) {
        app->pressure.has_rested_early = true;
}

void app_restore_failure(App *app, const char *last_error) {
        if (app->config->protocol == PROTOCOL_CGI)
                return;
        free(app->last_error);
        app->last_error = last_error ? strdup(last_error) : NULL;
        INSTANCES_FOREACH (instance, &app->queue)
                instance->failed_starts = 1;
}

bool app_is_healthy(const App *app) {
        return !app_has_failed(app) || app->state == APP_ASLEEP;
}
