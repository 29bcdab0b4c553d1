/* The connections during a stop: which ones it waits for, which it cuts, and which the next instance gets. */
#include "base/log.h"
#include "http/connection.h"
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

void http_drain_begin(uint64_t store_size) {
        http.draining = true;
        drain.began = loop_now();
        drain.capacity = store_size;
        daemons_run_soon();
}

void http_drain_mark_earlier(void) {
        LIST_FOREACH (Connection, connection, &http.connections, link)
                connection->earlier = true;
}

static bool connection_is_storable(const Connection *connection) {
        return drain.capacity > 0 && connection->phase == PHASE_IDLE && connection->mhd &&
               read_ahead_check(&connection->read_ahead, connection->fd) == READ_AHEAD_NONE;
}

static bool idle_ones_are_storable(size_t count) {
        if (count > drain.capacity || (count > 0 && loop_now() - drain.began < GRACE))
                return false;
        LIST_FOREACH (Connection, connection, &http.connections, link)
                if (connection->phase == PHASE_IDLE && !connection_is_storable(connection))
                        return false;
        return true;
}

/* A request on a stored connection waits for the next instance, so they are stored only at the very end. */
DrainState http_drain_assess(void) {
        size_t idle = 0;
        bool busy = false;
        bool earlier_idle = false;
        LIST_FOREACH (Connection, connection, &http.connections, link) {
                if (connection->phase != PHASE_IDLE && connection->earlier)
                        return DRAIN_WAITING;
                busy |= connection->phase != PHASE_IDLE;
                idle += connection->phase == PHASE_IDLE;
                earlier_idle |= connection->earlier;
        }
        if (idle_ones_are_storable(idle))
                return busy ? DRAIN_EARLIER_GONE : DRAIN_DONE;
        return earlier_idle ? DRAIN_WAITING : DRAIN_EARLIER_GONE;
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
        else
                log_warning("%s: closing a connection that has no request", reason);
        connection->exchange.cut_by_stop = true;
        connection_cut(connection);
}

bool http_drain_enforce(Usec timeout) {
        bool done = true;
        LIST_FOREACH (Connection, connection, &http.connections, link) {
                if (connection_is_storable(connection))
                        continue;
                if (loop_now() - connection->since >= connection_allowance(connection, timeout))
                        cut_and_log(connection, "DrainTimeoutSec is over");
                else
                        done = false;
        }
        return done;
}

/* Returns how many were stored. */
static size_t store_batch(void) {
        Connection *batch[DESCRIPTORS_PER_MESSAGE];
        int fds[DESCRIPTORS_PER_MESSAGE];
        size_t count = 0;
        LIST_FOREACH (Connection, connection, &http.connections, link)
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

void http_drain_hand_over(void) {
        size_t total = 0;
        for (size_t count = 0; (count = store_batch()) > 0;)
                total += count;
        if (total > 0)
                log_info("handed %zu idle connection(s) over to the next instance", total);
}

void http_drain_cut_all(void) {
        LIST_FOREACH (Connection, connection, &http.connections, link)
                cut_and_log(connection, "stopping now");
}
