/* Passes the news of a request on to its app and its instance. */
#include "apps/ticket.h"

#include "apps/app-private.h"
#include "apps/app.h"
#include "apps/cgi.h"
#include "apps/php-fpm.h"
#include "apps/wake-log.h"

int ticket_take(Ticket *ticket, App *app) {
        ticket->has_moved = app->successor != NULL;
        while (app->successor)
                app = app->successor;
        ticket->app = app_ref(app);
        queue_append(&app->queue, ticket);
        app_take_demand(app, ticket);
        if (ticket->state == TICKET_WAITING && app->queue.n_waiting > app->config->max_queue) {
                ticket_release(ticket);
                return -ENOBUFS;
        }
        app->requests++;
        return 0;
}

void ticket_take_for_probe(Ticket *ticket, App *app, Instance *instance) {
        ticket->app = app_ref(app);
        ticket->may_reuse = false;
        ticket->slot.is_probe = true;
        queue_bypass(&app->queue, ticket, instance);
}

int ticket_start_cgi(Ticket *ticket, const Buffer *variables, Child **child, Error *error) {
        int r = cgi_start(&ticket->app->children, variables, ticket->wake, child, &ticket->slot.connection,
                          error);
        ticket->app->starts += r >= 0;
        return r;
}

void ticket_retry(Ticket *ticket) {
        Queue *queue = &ticket->app->queue;
        ticket->slot.connection = link_free(ticket->slot.connection);
        ticket->may_reuse = false;
        if (ticket->state != TICKET_GRANTED)
                return;
        queue_remove(queue, ticket, TICKET_NONE);
        queue_prepend(queue, ticket);
        task_post(&ticket->app->review);
}

void ticket_note_miss(Ticket *ticket, int error) {
        Queue *queue = &ticket->app->queue;
        ticket->slot.connection = link_free(ticket->slot.connection);
        if (ticket->state != TICKET_GRANTED)
                return;

        Error reason;
        int r = queue_note_miss(ticket->instance, error, &reason);
        if (r == -EAGAIN && !ticket->slot.is_probe) {
                ticket_retry(ticket);
                return;
        }
        if (r != -EAGAIN)
                queue_note_unreachable(queue, ticket->instance, &ticket->slot, reason.text);
        ticket->error = r;
        queue_turn_away(queue, ticket, TICKET_REFUSED);
}

bool ticket_note_hangup(Ticket *ticket) {
        return queue_note_hangup(ticket->instance, &ticket->slot);
}

void ticket_note_output(Ticket *ticket, bool is_head) {
        if (ticket->woke && is_head)
                wake_log_end(TAKE(ticket->woke), true);
        if (ticket->state == TICKET_GRANTED)
                queue_note_output(ticket->instance, &ticket->slot, is_head);
}

void ticket_set_kind(Ticket *ticket, TicketKind kind) {
        ticket->kind = kind;
        if (ticket->app && kind >= TICKET_STREAM)
                task_post(&ticket->app->review);
}

/* Whether those in its queue wait for a start, and not for their turn. */
static bool app_is_coming(const App *app) {
        if (!companions_are_settled())
                return true;
        INSTANCES_FOREACH (instance, &app->queue)
                if (instance_is_open(instance) && instance->state != INSTANCE_STARTING)
                        return app_is_holding_back(app);
        return true;
}

Usec ticket_time_out(Ticket *ticket) {
        if (ticket->state == TICKET_GRANTED)
                return queue_time_out(ticket->instance, &ticket->slot);
        if (ticket->app->suspended)
                return 0;
        const Instance *first = ticket->app->queue.instances;
        bool coming = app_is_coming(ticket->app) || (first->was_absent && loop_now() < first->awaited_until);
        return coming ? ticket->app->config->response_timeout : 0;
}

void ticket_take_back(Ticket *ticket) {
        if (ticket->state == TICKET_GRANTED && queue_take_back(ticket->instance, &ticket->slot))
                queue_remove(&ticket->app->queue, ticket, TICKET_CUT);
}

bool ticket_leads_to(const Ticket *ticket, const App *app) {
        const App *last = ticket->app;
        while (last && last->successor)
                last = last->successor;
        return last == app;
}

bool ticket_app_is_suspended(const Ticket *ticket) {
        return ticket->app->suspended;
}

bool ticket_instance_is_running(const Ticket *ticket) {
        return ticket->instance->state == INSTANCE_RUNNING;
}

bool ticket_instance_is_frozen(const Ticket *ticket) {
        return ticket->instance->child && process_is_frozen(&ticket->instance->child->process);
}

unsigned ticket_retry_after(const Ticket *ticket) {
        const Instance *first = ticket->app ? ticket->app->queue.instances : NULL;
        Usec wait = first && first->state == INSTANCE_BACKING_OFF ? timer_remaining(&first->timer) : 0;
        return (unsigned) (wait / SECOND) + 1;
}

void ticket_log_output(Ticket *ticket, Buffer *text, bool all) {
        /* php-fpm repeats all of it on its own output. That may be too late for a failed probe to quote. */
        if (ticket->app && ticket->app->children.config->is_own_fpm && !ticket->slot.is_probe)
                buffer_release(text);
        else if (ticket->app)
                output_take_lines(&ticket->app->children.output, text, all);
}

void ticket_park_connection(Ticket *ticket, uint32_t reply_kind) {
        if (ticket->state == TICKET_GRANTED && ticket_instance_is_running(ticket))
                link_park(TAKE(ticket->slot.connection), &ticket->instance->pool, reply_kind);
}

bool ticket_ask_for_worker(const Ticket *ticket) {
        bool waits = link_is_unread(ticket->slot.connection);
        /* One that is still starting will find the first request by itself. */
        const Slot *first = LIST_FIRST(Slot, &ticket->instance->slots, link);
        bool is_starting = instance_is_starting(ticket->instance) && link_is_unread(first->connection);
        if (waits && !is_starting)
                php_fpm_ask_for_worker(&ticket->instance->endpoint);
        return waits;
}

void ticket_release(Ticket *ticket) {
        if (!ticket->app)
                return;
        App *app = TAKE(ticket->app);
        queue_remove(&app->queue, ticket, TICKET_NONE);
        ticket->slot.connection = link_free(ticket->slot.connection);
        if (ticket->woke)
                wake_log_end(TAKE(ticket->woke), false);

        /* A probe does not restart the idle timer, or retries would keep a broken app awake for ever. */
        if (ticket->passive)
                app->last_passive_at = loop_now();
        else if (!ticket->slot.is_probe)
                app_note_work(app);
        app_unref(app);
}
