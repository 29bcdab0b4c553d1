/* What an app does with the requests that must not keep it awake. */
#include "apps/passive.h"

#include "apps/app-private.h"

/* Enough for a page. What takes longer is a long poll or a download, which may be asked for again. */
#define SAFE_PATIENCE (5 * SECOND)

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

static bool ticket_is_worth_waiting_for(const Ticket *ticket) {
        Usec patience = ticket->slot.has_effects ? MAX(ticket->app->config->response_timeout, SAFE_PATIENCE)
                                                 : SAFE_PATIENCE;
        return ticket->kind < TICKET_STREAM && loop_now() - ticket->granted_at < patience;
}

bool app_awaits_passive(const App *app) {
        INSTANCES_FOREACH (instance, &app->queue)
                TICKETS_FOREACH (ticket, &instance->slots)
                        if (ticket->passive && ticket_is_worth_waiting_for(ticket))
                                return true;
        return false;
}

bool app_had_passive_since(const App *app, Usec since) {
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
