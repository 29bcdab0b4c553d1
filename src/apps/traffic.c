/* Connects requests to an instance, and watches what becomes of them. */
#include "apps/traffic.h"

/* The kernel does not announce room in a listener's queue. Each reply is a reason to try again, and for an
 * app that accepts without replying there is a timer, for the first in line alone. */
#define FULL_PAUSE_FIRST MSEC
#define FULL_PAUSE_MAX (500 * MSEC)
#define OVERDUE_POLL (250 * MSEC)

static const Address *instance_address(const Instance *instance) {
        return instance->config->connect.length > 0 ? &instance->config->connect
                                                    : &instance->endpoint.address;
}

bool traffic_has_room(const Instance *instance) {
        return instance_is_open(instance) && instance->n_requests < instance->config->concurrency &&
               timer_remaining(&instance->full) == FOREVER;
}

static int try_again_later(Instance *instance) {
        instance->full_span = MIN(MAX(2 * instance->full_span, FULL_PAUSE_FIRST), FULL_PAUSE_MAX);
        timer_start(&instance->full, instance->full_span);
        return -EAGAIN;
}

int traffic_note_miss(Instance *instance, int code, Error *error) {
        bool absent = code == -ECONNREFUSED || code == -ENOENT;
        instance->was_absent = absent;
        if (code == -EAGAIN || code == -EMFILE || code == -ENFILE ||
            (absent && loop_now() < instance->awaited_until))
                return try_again_later(instance);
        if (absent && instance->child && instance->endpoint.listener < 0) {
                instance_handle(instance, INSTANCE_REFUSED);
                return -EAGAIN;
        }
        return error_set(error, code, "%s: %m", address_format(instance_address(instance)).text);
}

static int slot_connect(Instance *instance, Slot *slot, bool may_reuse, Task *wake) {
        const Address *address = instance_address(instance);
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

int traffic_admit(Instance *instance, Slot *slot, bool may_reuse, Task *wake, Error *error) {
        int r = instance->config->protocol == PROTOCOL_CGI ? 0
                                                           : slot_connect(instance, slot, may_reuse, wake);

        /* A full queue counts too: one that hangs may have it filled by clients that have left. */
        if ((r >= 0 || r == -EAGAIN) && instance->child && timer_remaining(&instance->silence) == FOREVER)
                timer_start(&instance->silence, instance->config->response_timeout);
        if (r < 0)
                return traffic_note_miss(instance, r, error);

        list_append(&instance->slots, &slot->link);
        instance->n_requests += !slot->is_probe;
        instance->full_span = 0;
        instance->was_absent = false;
        if (instance->state == INSTANCE_STARTING && timer_remaining(&instance->watch) == FOREVER)
                timer_start(&instance->watch, 0);
        return 0;
}

void traffic_dismiss(Instance *instance, Slot *slot) {
        list_remove(&slot->link);
        instance->n_requests -= !slot->is_probe;
}

void traffic_note_output(Instance *instance, const Slot *slot, bool is_head) {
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
        while (endpoint_drop_oldest(&instance->endpoint))
                if (!slot_is_unread(slot))
                        return true;
        return false;
}

/* A client that is told of a failure will try again, so its request must not run afterwards. Closing the
 * connection does not see to that: the app can still read what was sent. If the request cannot be taken back,
 * its client waits until the app has read it after all, or has been killed for hanging. */
Usec traffic_time_out(Instance *instance, Slot *slot) {
        Usec timeout = instance->config->response_timeout;
        if (!app_config_is_child_server(instance->config))
                return 0;
        /* It waits in the listener for the next process, or the one that had it has left. */
        if (!instance->child)
                return slot_is_unread(slot) ? timeout : 0;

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
        if (!slot_is_unread(slot) || slot_withdraw(instance, slot) || !slot->has_effects)
                return 0;
        return loop_now() - slot->overdue_at < instance_hang_patience(instance) ? OVERDUE_POLL : 0;
}
