/* Moves one request to an app and its reply back, in any protocol, with bounded memory. */
#pragma once

#include "apps/ticket.h"
#include "proto/reply.h"
#include "proto/websocket.h"
#include "sys/spool.h"

/* How far each direction may run ahead of its reader. */
#define PUMP_AHEAD_MAX (64 * KIB)

/* Embedded in its owner, who fills `out` and `upload` and takes from `reply` and `body`. */
typedef struct Pump {
        Task step; /* the owner's: it should call pump_advance() */

        Forward forward; /* its request is NULL once the client is gone */
        Ticket ticket;
        Child *script; /* of a CGI app */
        Timer deadline, delay;
        Usec worker_poll; /* for php-fpm: the last `delay`, after which a worker should have the request */
        uint32_t target_hash; /* for the pool, when the request's strings are gone */

        Buffer variables; /* the head, for CGI */
        Buffer out;       /* for the app */
        size_t sent;      /* of `out`, which is kept whole while the request may be sent again */
        Spool upload;     /* of the body, what came before the app took the request; it follows `out` */
        bool begun;       /* the head has been written to `out` */
        bool body_over;   /* the owner has given the whole body */
        bool uploading;   /* more of the body is to come from the client */
        bool input_ends;  /* the app should see the end of its input once `out` is empty */
        bool output_over; /* the app takes no more */

        Reply reply;
        Spool body;
        uint64_t body_max; /* what may pile up while the client is still uploading */
        Buffer diagnostics;
        Frames *frames; /* of a passive WebSocket; else NULL */
        bool heard;     /* the app has sent a byte */
        bool finished;  /* all is over; `body` may still hold bytes */

        int error;            /* the cause of a failure, as a negative errno */
        int failure;          /* 0, or the status that stands for what went wrong */
        const char *detail;   /* constant, for the client */
        unsigned retry_after; /* seconds */
} Pump;

void pump_init(Pump *pump, void (*step)(Task *task));
void pump_release(Pump *pump);

/* Joins the app's queue; or, with `probed`, goes to that instance at once. */
void pump_start(Pump *pump, App *app, Instance *probed);

/* There is no more of the request's body. */
void pump_end_body(Pump *pump);

/* Does all that can be done without waiting. */
void pump_advance(Pump *pump);

/* Gives up its place in the app, and takes no more of the body. */
void pump_finish(Pump *pump);

/* Ends it for -ENOMEM, or an error of a spool. If the client has the reply's head, its response is cut. */
void pump_fail_for_lack(Pump *pump, int error);

static inline bool pump_is_tunnel(const Pump *pump) {
        return pump->reply.has_head && pump->reply.status == 101;
}
