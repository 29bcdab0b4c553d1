/* Takes requests from an app's queue to its instances, and watches what becomes of them there. */
#include "apps/queue.h"

#include <assert.h>
#include <limits.h>

#include "base/log.h"

/* The kernel does not announce room in a listener's queue. Each reply is a reason to try again, and for an
 * app that accepts without replying there is a timer, for the first in line alone. */
#define FULL_PAUSE_FIRST MSEC
#define FULL_PAUSE_MAX (500 * MSEC)
#define OVERDUE_POLL (250 * MSEC)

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
                list_remove(&ticket->slot.link);
                if (!ticket->slot.is_probe)
                        ticket->instance->n_requests--;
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

static const Address *instance_address(const Instance *instance) {
        return instance->config->connect.length > 0 ? &instance->config->connect
                                                    : &instance->endpoint.address;
}

/* Whether it is open, below Concurrency=, and not known to have a full listener. */
static bool instance_has_room(const Instance *instance) {
        return instance_is_open(instance) && instance->n_requests < instance->config->concurrency &&
               timer_remaining(&instance->full) == FOREVER;
}

static int try_again_later(Instance *instance) {
        instance->full_span = MIN(MAX(2 * instance->full_span, FULL_PAUSE_FIRST), FULL_PAUSE_MAX);
        timer_start(&instance->full, instance->full_span);
        return -EAGAIN;
}

int queue_note_miss(Instance *instance, int code, Error *error) {
        bool absent = code == -ECONNREFUSED || code == -ENOENT;
        instance->was_absent = absent;
        if (code == -EAGAIN || code == -EMFILE || code == -ENFILE ||
            (absent && loop_now() < instance->awaited_until))
                return try_again_later(instance);
        if (absent && instance->child && instance->endpoint.listener < 0) {
                instance_handle(instance, INSTANCE_REFUSED);
                return -EAGAIN;
        }

        error_format(error, code, "cannot be reached: %s: %m",
                     address_format(instance_address(instance)).text);
        bool is_down = absent || code == -EHOSTUNREACH || code == -ENETUNREACH || code == -ETIMEDOUT;
        if (instance_connects(instance) && is_down && app_config_has_start(instance->config)) {
                instance_note_absence(instance, error->text);
                return -EAGAIN;
        }
        return code;
}

void queue_note_unreachable(Queue *queue, Instance *instance, const Slot *slot, const char *problem) {
        if (!slot->is_probe || instance->failed_starts == 0 || !app_config_is_unmanaged(instance->config))
                queue->unreachable(queue, problem);
        if (app_config_is_unmanaged(instance->config))
                instance_note_absence(instance, NULL);
}

/* A container's published port takes connections and closes them while nothing listens behind it. One closed
 * connection may be a worker's crash, so a probe has the last word. */
bool queue_note_hangup(Instance *instance, const Slot *slot) {
        if (!instance_connects(instance))
                return false;
        if (!slot->is_probe) {
                instance_handle(instance, INSTANCE_SILENT);
                return false;
        }
        bool was_open = instance_is_open(instance);
        instance_note_absence(instance, "closes every connection without an answer");
        return was_open || app_config_has_start(instance->config);
}

static int slot_connect(Instance *instance, Slot *slot, bool may_reuse, Task *wake) {
        const Address *address = instance_address(instance);
        if (slot->has_effects && !instance->config->keep_post_connections)
                may_reuse = false;
        int r = link_connect(&instance->pool, address, may_reuse, wake, &slot->connection);
        if (r < 0 || address->any.sa_family == AF_UNIX || slot->connection->reused)
                return r;

        /* On loopback the handshake is over when the first connect() returns, and a second one reports it. If
         * it is not, the app's queue is full, and the kernel would repeat the SYN only after a second. */
        if (connect(slot->connection->out, &address->any, address->length) == 0 || errno == EISCONN ||
            (errno == EALREADY && !instance->child))
                return 0;
        r = errno == EALREADY ? -EAGAIN : negative_errno();
        slot->connection = link_free(slot->connection);
        return r;
}

static bool instance_is_watched(const Instance *instance) {
        return instance->child || (instance_connects(instance) && instance_is_open(instance));
}

/* Connects the slot and adds it to the instance; a CGI's gets no connection. -EAGAIN: it has to wait, and the
 * instance reports when to try again. */
static int slot_admit(Instance *instance, Slot *slot, bool may_reuse, Task *wake, Error *error) {
        int r = instance->config->protocol == PROTOCOL_CGI ? 0
                                                           : slot_connect(instance, slot, may_reuse, wake);

        /* A full queue counts too: one that hangs may have it filled by clients that have left. */
        if ((r >= 0 || r == -EAGAIN) && instance_is_watched(instance) &&
            timer_remaining(&instance->silence) == FOREVER)
                timer_start(&instance->silence, instance->config->response_timeout);
        if (r < 0)
                return queue_note_miss(instance, r, error);

        list_append(&instance->slots, &slot->link);
        instance->n_requests += !slot->is_probe;
        instance->full_span = 0;
        instance->was_absent = false;
        if (instance->state == INSTANCE_STARTING && timer_remaining(&instance->watch) == FOREVER)
                timer_start(&instance->watch, 0);
        if (instance->state == INSTANCE_WARMING && instance_connects(instance) &&
            app_config_has_start(instance->config))
                instance_watch_probe(instance);
        return 0;
}

/* 0 for one that is well, and more for worse. */
static unsigned instance_rank(const Instance *instance) {
        if (instance_is_sick(instance))
                return 2;
        if (instance_is_suspect(instance))
                return 1;
        return 0;
}

/* The least busy instance with room. One that hangs or is recovering gets nothing while another is better. */
static Instance *queue_pick_instance(Queue *queue) {
        unsigned best_rank = UINT_MAX;
        INSTANCES_FOREACH (instance, queue)
                best_rank = MIN(best_rank, instance_rank(instance));

        Instance *best = NULL;
        for (unsigned i = 0; i < queue->n_instances; i++) {
                Instance *instance = &queue->instances[(queue->turn + i) % queue->n_instances];
                if (instance_has_room(instance) && instance_rank(instance) == best_rank &&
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
        ticket->error = slot_admit(instance, &ticket->slot, ticket->may_reuse, ticket->wake, &error);
        ticket->state = ticket->error < 0 ? TICKET_REFUSED : TICKET_GRANTED;
        if (ticket->error < 0 && ticket->error != -EAGAIN)
                queue_note_unreachable(queue, instance, &ticket->slot, error.text);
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

void queue_note_output(Instance *instance, const Slot *slot, bool is_head) {
        timer_stop(&instance->silence);
        instance->awaited_until = 0;
        if (instance->accepting_since == 0)
                instance->accepting_since = loop_now();
        if (is_head && timer_remaining(&instance->full) != FOREVER)
                timer_start(&instance->full, 0);

        /* Whether a probe's answer makes it ready is for readiness_take_result() to say. */
        bool proves = is_head &&
                      (instance_is_open(instance) || (!slot->is_probe && instance_is_starting(instance)));
        if (proves) {
                instance->failed_starts = 0;
                instance->served += !slot->is_probe;
        }
        if (proves || instance_is_suspect(instance))
                instance_handle(instance, INSTANCE_ANSWERED);
}

/* What waits before it in the queue goes too, and fails as unread: it has waited longer still. */
static bool slot_withdraw(Instance *instance, const Slot *slot) {
        if (slot->connection->reused)
                return false;
        while (endpoint_drop_oldest(&instance->endpoint))
                if (!link_is_unread(slot->connection))
                        return true;
        return false;
}

static bool instance_can_be_killed(const Instance *instance) {
        return app_config_is_child_server(instance->config) ||
               (instance->config->lease && instance_has_answered(instance));
}

bool queue_take_back(Instance *instance, const Slot *slot) {
        if (link_is_withheld(slot->connection))
                return true;
        if (!instance_can_be_killed(instance) || !slot->has_effects || !link_is_unread(slot->connection))
                return false;
        if (!slot_withdraw(instance, slot) && instance_kill(instance))
                log_warning("killing app %s, so that it cannot run a request that was cut before it read it",
                            instance->config->name);
        return true;
}

/* A client that is told of a failure will try again, so its request must not run afterwards. Closing the
 * connection does not see to that: the app can still read what was sent. If the request cannot be taken back,
 * its client waits until the app has read it after all, or has been killed for hanging. */
Usec queue_time_out(Instance *instance, Slot *slot) {
        Usec timeout = instance->config->response_timeout;
        if (!instance_can_be_killed(instance))
                return 0;
        /* It waits in the listener for the next process, or the one that had it has left. */
        if (!instance->child && !instance->config->lease)
                return link_is_unread(slot->connection) ? timeout : 0;

        /* The time of a start is not the app's to answer in. */
        if (instance->accepting_since == 0 && instance_is_starting(instance))
                return timeout;
        Usec due = usec_add(instance->accepting_since, timeout);
        if (due > loop_now())
                return due - loop_now();

        if (instance_is_suspect(instance) && (slot->is_probe || slot->overdue_at != 0))
                return OVERDUE_POLL;
        if (slot->overdue_at == 0) {
                slot->overdue_at = loop_now();
                instance_handle(instance, INSTANCE_SILENT);
        }
        if (!link_is_unread(slot->connection) || slot_withdraw(instance, slot) || !slot->has_effects)
                return 0;
        return loop_now() - slot->overdue_at < instance_hang_patience(instance) ? OVERDUE_POLL : 0;
}
