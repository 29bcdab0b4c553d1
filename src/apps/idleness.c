/* Decides whether an app is idle: passive requests do not count as work, and computing does. */
#include "apps/idleness.h"

#include "apps/app-private.h"

/* An app is computing if it uses a twentieth of a core. Timers and garbage collectors take less. */
#define BUSY_SHARE 20
/* Enough for a page. What takes longer is a long poll or a download, which may be asked for again. */
#define SAFE_REQUEST_TIMEOUT (5 * SECOND)

static bool app_has_a_live_instance(const App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                if (instance->state != INSTANCE_ASLEEP && instance->state != INSTANCE_STOPPING)
                        return true;
        return false;
}

bool app_takes_passive(const App *app) {
        if (app_is_holding_back(app))
                return !app->suspended;
        return !app_is_stopped(app) && !app_is_in_nap(app) &&
               (app->config->always_on || app_has_a_live_instance(app));
}

/* A stream never is. */
static bool ticket_is_worth_waiting_for(const Ticket *ticket) {
        Usec limit = ticket->slot.has_effects
                             ? MAX(ticket->app->config->response_timeout, SAFE_REQUEST_TIMEOUT)
                             : SAFE_REQUEST_TIMEOUT;
        return ticket->kind < TICKET_STREAM && loop_now() - ticket->granted_at < limit;
}

static bool app_awaits_passive(const App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (ticket->passive && ticket_is_worth_waiting_for(ticket))
                                return true;
        return false;
}

/* Whether one is open or has ended since then, and so may be what the app has used the CPU for. */
static bool app_had_passive_since(const App *app, Usec since) {
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (ticket->passive)
                                return true;
        return app->last_passive_at >= since;
}

static void app_cut_passive(App *app, Ticket *ticket) {
        queue_turn_away(&app->queue, ticket, TICKET_CUT);
        app->last_passive_at = loop_now();
}

void app_end_passive_streams(App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (ticket->passive && ticket->kind >= TICKET_STREAM)
                                app_cut_passive(app, ticket);
}

void app_review_passive(App *app) {
        if (app->queue.n_waiting > 0 && !app_takes_passive(app))
                TICKETS_FOREACH (ticket, &app->queue.waiting)
                        if (ticket->passive)
                                queue_turn_away(&app->queue, ticket, TICKET_CUT);

        /* Their clients can go on with the successor. */
        if (app->state == APP_RETIRING)
                app_end_passive_streams(app);

        bool has_no_room = app_is_stopped(app) || app_is_in_nap(app);
        if (!has_no_room && app->state != APP_SETTLING)
                return;
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (ticket->passive && (has_no_room || !ticket_is_worth_waiting_for(ticket)))
                                app_cut_passive(app, ticket);
}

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

void app_watch_workers(App *app, bool watched) {
        app->workers.are_watched = watched && app->workers.count > 0;
}

AppEvent app_judge_idleness(App *app) {
        app_review_passive(app);
        bool busy = app->workers.are_watched || app_is_computing(app);
        bool last_look = app->state == APP_DROWSY || app->state == APP_SETTLING;
        if (last_look && (app_awaits_passive(app) || (busy && app_had_passive_since(app, app->measured_at))))
                return APP_FOUND_PASSIVE;
        if (busy)
                return APP_FOUND_BUSY;
        if (app->state == APP_NAPPING)
                return app_judge_nap(app);
        if (last_look && app_should_nap(app) && nap_begin(&app->nap))
                return APP_FOUND_READY_TO_NAP;
        return APP_FOUND_IDLE;
}
