/* One HTTP client of a drill, on the event loop. It sends each request once and reports how it went. */
#pragma once

#include "base/address.h"
#include "cli/drill/record.h"
#include "proto/reply.h"
#include "sys/loop.h"

typedef struct Caller {
        /* Set before the first call, with `fd` at -1 and everything else zero. */
        const Record *record; /* for its clock */
        const Address *address;
        Usec timeout;
        void (*finished)(struct Caller *caller, Result *result);

        Buffer request; /* the owner fills it before each call */

        int fd;
        bool keep, connected, has_bytes;
        Watch watch;
        Timer deadline;
        Reply reply;
        Result result;
} Caller;

/* Sends the request on the connection that was kept, or else on a new one. `keep` says whether to keep it
 * afterwards if the server agrees. `finished` may run before this returns. */
void caller_call(Caller *caller, bool is_head, bool keep);

/* Closes the connection, abandoning a request on it. */
void caller_hang_up(Caller *caller);
void caller_release(Caller *caller);
