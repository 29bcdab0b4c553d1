/* The server's end of a lease: a connection for whose length someone else keeps units running. */
#pragma once

#include "base/error.h"
#include "proto/lease.h"
#include "sys/loop.h"

typedef enum LeaseState {
        LEASE_CLOSED,
        LEASE_ASKING,
        LEASE_GRANTED,
        LEASE_BROKEN, /* a unit is down */
        LEASE_ENDING, /* the units are stopping */
} LeaseState;

/* Embedded in its owner, who zeroes it and sets `changed`. */
typedef struct Lease {
        Task *changed; /* posted when the holder has spoken */
        LeaseState state;
        Buffer problem; /* why it is broken, or has closed without LEASE_ENDED; else empty */
        Buffer output;  /* the last lines of a unit that is down, each ended by a newline */
        Watch watch;
        Timer kill, deadline;
} Lease;

/* For a closed lease. A failure leaves it closed, with a problem. */
void lease_open(Lease *lease, LeaseWord word);

/* Says LEASE_RELEASE, LEASE_STOP or LEASE_KILL, unless it is closed. It closes when the units have stopped.
 */
void lease_end(Lease *lease, LeaseWord word);
void lease_kill_after(Lease *lease, Usec span);

/* Leaves without a word. It may be opened again. */
void lease_release(Lease *lease);

static inline const char *lease_problem(const Lease *lease) {
        return buffer_size(&lease->problem) > 0 ? buffer_data(&lease->problem) : NULL;
}
