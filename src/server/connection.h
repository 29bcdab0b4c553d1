/* A client's connection: which phase it is in, and how long each may last. */
#pragma once

#include "backend/exchange.h"
#include "sys/ledger.h"

typedef enum Phase {
        PHASE_IDLE, /* no byte of a request has been noticed */
        PHASE_HEAD,
        PHASE_BODY,
        PHASE_WAITING, /* for the response */
        PHASE_SENDING,
        PHASE_DIRECT, /* direct.c has the socket */
        PHASE_OVER,
} Phase;

/* What is known of the present request, beyond its exchange. */
typedef struct Progress {
        bool begun;      /* its head is whole, and it has not ended */
        bool routed;     /* it has a response or a back end */
        bool discarding; /* the rest of its body is not wanted */
        bool closes;     /* the response ends the connection */
        bool monitoring; /* for health or metrics */
        bool mhd_timeout;
        uint64_t head_size, received, discarded, sent;
        int file_fd; /* of a BODY_FILE that is being sent; the library owns it */
} Progress;

/* Lives until it is over and libmicrohttpd has let go of it. */
typedef struct Connection {
        Exchange exchange;
        Progress progress;
        Phase phase;
        int fd;
        bool local;
        List link;

        struct Daemon *daemon;
        struct MHD_Connection *mhd; /* NULL before the library has it, and afterwards */
        struct Direct *direct;
        bool suspended;

        Timer timer;    /* of the phase */
        bool reprieved; /* the timer has run out once, while input was waiting to be read */
        Watch hangup;
        Task settle;     /* what the end of a request asks of the library, once that has returned */
        Usec since;      /* the start of its latest request, or its own */
        Usec idle_until; /* 0 for a new connection, whose time for a head runs from its start */
        bool earlier;    /* a stop waits for it before it lets new clients wait */
        Ledger ledger;

        Peer peer;
        uint64_t identified_in; /* the generation under which `peer` and `allowed` were set */
        bool allowed;

        Buffer target, fields, storage; /* behind exchange.request; `fields` is an array of Field */
        Buffer record;                  /* for the access log */
} Connection;

/* All that are not over, oldest first. */
extern List connections;
size_t connections_count(void);

/* `adopted`: it has served requests before, in this process or another. Returns NULL without memory. */
Connection *connection_new(struct Daemon *daemon, int fd, bool local, bool adopted);

/* Ends its request and marks it as over. It is freed, unless libmicrohttpd still has it. */
void connection_close(Connection *connection);

void connection_begin_head(Connection *connection);
void connection_enter(Connection *connection, Phase phase);
void connection_end_request(Connection *connection, bool delivered);

/* Only from a callback of libmicrohttpd. exchange_wake() ends the suspension. */
void connection_suspend(Connection *connection);
void connection_visit_first(Connection *connection, bool first);

/* Disconnects the client, whatever the phase. The connection may be freed. */
void connection_cut(Connection *connection);

/* Lets go of an idle connection without disturbing it, after its descriptor was passed to someone else. */
void connection_abandon(Connection *connection);

/* The last resort when not even an error response can be made: sends a 503 that needs no memory. */
void socket_send_apology(int fd);

/* After libmicrohttpd has read: sees to it that no client's close goes unnoticed. */
void connections_sweep_later(void);

/* Cuts them all, and leaves no timer running. */
void connections_close(void);
