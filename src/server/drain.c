/* Lame ducks and the hand-over. docs/zero-downtime.md tells why no idle connection may simply be closed. */
#include "server/drain.h"

#include "backend/upstream.h"
#include "base/log.h"
#include "base/value.h"
#include "server/daemon.h"
#include "server/state.h"
#include "sys/notify.h"

/* Under traffic, every kept connection gets its last answer within this time. */
#define GRACE (100 * MSEC)

enum {
        DESCRIPTORS_PER_MESSAGE = 64,
};

static struct {
        Usec began;
        uint64_t capacity; /* of the descriptor store, which silently drops what does not fit */
} drain;

void drain_inherit(Sockets *sockets) {
        if (sockets->n_connections == 0)
                return;
        for (size_t i = 0; i < sockets->n_connections; i++)
                daemons_adopt(take_fd(&sockets->connections[i]));
        /* The store's copies would keep them open after lull has closed them. */
        (void) notify("FDSTOREREMOVE=1\nFDNAME=" FDNAME_CONNECTION);
        log_info("adopted %zu connection(s) from the previous instance", sockets->n_connections);
}

void drain_begin(bool manager_listens) {
        const char *store = getenv("FDSTORE");
        drain.began = loop_now();
        if (server.broken || !manager_listens || !store || parse_number(store, &drain.capacity) < 0)
                drain.capacity = 0;
}

void drain_mark_earlier(void) {
        LIST_FOREACH (Connection, connection, &connections, link)
                connection->earlier = true;
}

static bool connection_is_storable(const Connection *connection) {
        return drain.capacity > 0 && connection->phase == PHASE_IDLE && connection->mhd &&
               ledger_balance(&connection->ledger, connection->fd) == BALANCE_CLEAN;
}

static bool idle_ones_are_storable(size_t count) {
        if (count > drain.capacity || (count > 0 && loop_now() - drain.began < GRACE))
                return false;
        LIST_FOREACH (Connection, connection, &connections, link)
                if (connection->phase == PHASE_IDLE && !connection_is_storable(connection))
                        return false;
        return true;
}

static bool background_work_remains(void) {
        return server.holds > 0 || upstreams_have_orphans() || apps_are_held() ||
               (server.broken && daemons_have_backlog());
}

/* A request on a stored connection waits for the next instance, so they are stored only at the very end. */
Cue drain_assess(void) {
        size_t idle = 0;
        bool busy = false;
        bool earlier_idle = false;
        LIST_FOREACH (Connection, connection, &connections, link) {
                if (connection->phase != PHASE_IDLE && connection->earlier)
                        return CUES;
                busy |= connection->phase != PHASE_IDLE;
                idle += connection->phase == PHASE_IDLE;
                earlier_idle |= connection->earlier;
        }
        if (background_work_remains())
                return CUES;
        if (idle_ones_are_storable(idle))
                return busy ? CUE_EARLIER_GONE : CUE_DRAINED;
        return earlier_idle ? CUES : CUE_EARLIER_GONE;
}

/* A request that came just before the deadline still gets its time, unless it has no end. */
static Usec connection_allowance(const Connection *connection, Usec timeout) {
        if (connection->phase == PHASE_IDLE)
                return MIN(GRACE, timeout);
        return connection->phase > PHASE_WAITING && response_is_endless(&connection->exchange.response)
                       ? 0
                       : timeout;
}

static void cut_and_log(Connection *connection, const char *reason) {
        if (connection->progress.begun)
                log_warning("%s: cutting the request for %s", reason, buffer_data(&connection->target));
        else if (!server.broken)
                log_warning("%s: closing a connection that has no request", reason);
        connection_cut(connection);
}

Cue drain_enforce(Usec timeout) {
        Cue cue = CUE_DRAINED;
        LIST_FOREACH (Connection, connection, &connections, link) {
                if (connection_is_storable(connection))
                        continue;
                if (loop_now() - connection->since >= connection_allowance(connection, timeout))
                        cut_and_log(connection, "DrainTimeoutSec is over");
                else
                        cue = CUES;
        }
        if (cue == CUE_DRAINED && !server.broken && background_work_remains())
                log_warning("DrainTimeoutSec is over: cutting background work that holds the service");
        return cue;
}

/* Returns how many were stored. */
static size_t store_batch(void) {
        Connection *batch[DESCRIPTORS_PER_MESSAGE];
        int fds[DESCRIPTORS_PER_MESSAGE];
        size_t count = 0;
        LIST_FOREACH (Connection, connection, &connections, link)
                if (count < MIN(drain.capacity, ELEMENTS(batch)) && connection_is_storable(connection)) {
                        batch[count] = connection;
                        fds[count++] = connection->fd;
                }
        if (count == 0)
                return 0;

        int r = notify_with_fds("FDSTORE=1\nFDNAME=" FDNAME_CONNECTION, fds, count);
        if (r < 0) {
                log_errno(r, "cannot hand connections over: %m");
                return 0;
        }
        for (size_t i = 0; i < count; i++)
                connection_abandon(batch[i]);
        drain.capacity -= count;
        return count;
}

void drain_hand_over(void) {
        size_t total = 0;
        for (size_t count = 0; (count = store_batch()) > 0;)
                total += count;
        if (total > 0)
                log_info("handed %zu idle connection(s) over to the next instance", total);
}

void drain_cut_all(void) {
        LIST_FOREACH (Connection, connection, &connections, link)
                cut_and_log(connection, "stopping now");
}
