/* Lets a request wait a moment for its response without being suspended, which takes six system calls.
 *
 * Undocumented: the library keeps asking a request that has given it no response, once in every run, and
 * reads nothing more from its client. It then says that it must run again at once, which hides whether it has
 * real work left. So the parked requests are suspended after all whenever that is likely, and soon in any
 * case. */
#include "http/connection.h"

/* At worst, this is how long a pipelined request goes unnoticed. */
#define REST_MAX (10 * MSEC)

enum {
        VISITS_MAX = 64, /* so many cost about as much as a suspension */
};

static void parking_suspend(Connection *connection) {
        list_remove(&connection->parking_link);
        connection_suspend(connection);
}

static void parking_clear(Parking *parking) {
        LIST_FOREACH (Connection, connection, &parking->connections, parking_link) {
                parking_suspend(connection);
                daemon_run_soon(connection->daemon);
        }
}

static void parking_expired(Timer *timer) {
        parking_clear(CONTAINER_OF(timer, Parking, timer));
}

void parking_init(Parking *parking) {
        *parking = (Parking){ .timer.expired = parking_expired };
        list_init(&parking->connections);
}

void parking_enter(Connection *connection) {
        connection->visits = 0;
        list_append(&daemon_parking(connection->daemon)->connections, &connection->parking_link);
}

bool parking_note_visit(Connection *connection) {
        if (!list_is_linked(&connection->parking_link))
                return false;
        if (++connection->visits == VISITS_MAX)
                parking_suspend(connection);
        return true;
}

bool parking_leave(Connection *connection) {
        if (!list_is_linked(&connection->parking_link))
                return false;
        list_remove(&connection->parking_link);
        daemon_parking(connection->daemon)->has_woken = true;
        daemon_run_soon(connection->daemon);
        return true;
}

/* Undocumented: unless a response is sent as soon as its request is read, the library notices only in the
 * next run that all of it has gone. Until then it would pass for a long transfer. */
bool parking_wants_second_run(Parking *parking) {
        bool woken = parking->has_woken || parking->has_resumed;
        parking->has_woken = false;
        return woken && http.n_transferring > 0;
}

bool parking_lets_rest(Parking *parking) {
        bool resumed = parking->has_resumed;
        parking->has_resumed = false;
        if (http.n_transferring > 0)
                parking_clear(parking);
        if (list_is_empty(&parking->connections)) {
                timer_stop(&parking->timer);
                return false;
        }
        timer_start(&parking->timer, REST_MAX);
        return !resumed;
}
