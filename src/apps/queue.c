/* Chooses an instance for the first ticket in line, and connects the two. */
#include "apps/queue.h"

#include <assert.h>
#include <limits.h>

#include "apps/traffic.h"

static void queue_count_in(Queue *queue, Ticket *ticket) {
        assert(!list_is_linked(&ticket->slot.link) && !ticket->slot.connection);
        ticket->state = TICKET_WAITING;
        queue->n_waiting++;
}

void queue_append(Queue *queue, Ticket *ticket) {
        queue_count_in(queue, ticket);
        list_append(&queue->waiting, &ticket->slot.link);
}

void queue_prepend(Queue *queue, Ticket *ticket) {
        queue_count_in(queue, ticket);
        assert(queue->waiting.next->previous == &queue->waiting);
        list_prepend(&queue->waiting, &ticket->slot.link);
}

void queue_remove(Queue *queue, Ticket *ticket, TicketState state) {
        if (ticket->state == TICKET_GRANTED) {
                traffic_dismiss(ticket->instance, &ticket->slot);
        } else if (ticket->state == TICKET_WAITING) {
                list_remove(&ticket->slot.link);
                queue->n_waiting--;
        }
        ticket->state = state;
}

void queue_turn_away(Queue *queue, Ticket *ticket, TicketState state) {
        queue_remove(queue, ticket, state);
        task_post(ticket->wake);
}

/* 0 for one that is well, and more for worse. */
static unsigned instance_rank(const Instance *instance) {
        return instance_is_sick(instance) ? 2 : instance_is_suspect(instance);
}

/* The least busy instance with room. One that hangs or is recovering gets nothing while another is better. */
static Instance *queue_pick_instance(Queue *queue) {
        unsigned best_rank = UINT_MAX;
        INSTANCES_FOREACH (instance, queue)
                best_rank = MIN(best_rank, instance_rank(instance));

        Instance *best = NULL;
        for (unsigned i = 0; i < queue->n_instances; i++) {
                Instance *instance = &queue->instances[(queue->turn + i) % queue->n_instances];
                if (traffic_has_room(instance) && instance_rank(instance) == best_rank &&
                    (!best || instance->n_requests < best->n_requests))
                        best = instance;
        }
        if (best)
                queue->turn = (unsigned) (best - queue->instances) + 1;
        return best;
}

static bool queue_is_refusing(const Queue *queue) {
        INSTANCES_FOREACH (instance, queue)
                if (!instance_is_refusing(instance))
                        return false;
        return true;
}

void queue_bypass(Queue *queue, Ticket *ticket, Instance *instance) {
        Error error;
        ticket->instance = instance;
        ticket->granted_at = loop_now();
        ticket->error = traffic_admit(instance, &ticket->slot, ticket->may_reuse, ticket->wake, &error);
        ticket->state = ticket->error < 0 ? TICKET_REFUSED : TICKET_GRANTED;
        if (ticket->error < 0 && ticket->error != -EAGAIN)
                queue->unreachable(queue, error.text);
        task_post(ticket->wake);
}

void queue_dispatch(Queue *queue) {
        while (queue->n_waiting > 0) {
                Ticket *ticket = LIST_FIRST(Ticket, &queue->waiting, slot.link);
                Instance *instance = queue_pick_instance(queue);
                if (!instance && !queue_is_refusing(queue))
                        return;
                queue_turn_away(queue, ticket, TICKET_REFUSED);
                if (instance)
                        queue_bypass(queue, ticket, instance);
                if (ticket->error == -EAGAIN) {
                        ticket->error = 0;
                        queue_prepend(queue, ticket);
                }
        }
}

size_t queue_count_granted(const Queue *queue) {
        size_t count = 0;
        INSTANCES_FOREACH (instance, queue)
                count += instance->n_requests;
        return count;
}
