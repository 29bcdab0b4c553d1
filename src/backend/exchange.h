/* One request and its response: all that src/http, the router and a back end know of each other.
 *
 * A back end either fills in `response` at once, or attaches operations and is then driven in this order:
 * write() for each piece of the request body, respond() until it has a head, read() if the body is a stream,
 * release(). Any of them may say -EAGAIN, and then calls exchange_wake() when it is worth asking again. */
#pragma once

#include <sys/types.h>

#include "backend/stock.h"
#include "config/config.h"
#include "proto/fields.h"
#include "sys/loop.h"

typedef enum BodyKind {
        BODY_BYTES,
        BODY_FILE,
        BODY_STREAM,
} BodyKind;

/* src/http adds Date, Connection and the framing, and leaves the body out for HEAD, 204 and 304. */
typedef struct Response {
        int status;    /* 0 until there is a response */
        Buffer fields; /* see proto/fields.h */
        BodyKind kind;
        Buffer bytes;    /* BODY_BYTES */
        int fd;          /* BODY_FILE: a regular file, owned; else -1 */
        uint64_t offset; /* BODY_FILE */
        uint64_t length; /* BODY_FILE and BODY_STREAM; a stream's may be LENGTH_UNKNOWN */

        Stock *stock; /* a reference, in place of `fields` and `bytes`; only for a request without a body */
        bool closes;  /* the client's connection is to end with it */
        bool is_own;  /* it comes from exchange_answer(), so ErrorPage= may replace its body */
} Response;

/* How an exchange ended. */
typedef struct Outcome {
        int status;    /* 0 if it ended before it had one */
        uint64_t sent; /* bytes of the body */
        Usec duration;
        bool delivered; /* false if the client left or was cut off */
} Outcome;

typedef enum Admission {
        ADMISSION_NONE,
        ADMISSION_WAITING,
        ADMISSION_GRANTED,
        ADMISSION_REFUSED,
} Admission;

/* The router's notes, which others read only through exchange_is_admitted(). They start zeroed, and last as
 * long as the connection. */
typedef struct Routing {
        uint64_t identified_under; /* the config under which the peer and `allowed` were set */
        bool allowed;
        bool monitoring; /* the request is for health or metrics */
        bool passive;    /* it falls under Wake=no or NoWakeAgents= */
        Buffer log_entry;

        bool is_screened; /* by the [Server] of its config */
        bool has_looked;  /* for a change, on behalf of this request */
        Usec woke_at;     /* when it had a change proved for its app; or 0 */
        List held_link;   /* while it waits for the verdict on a change, or for `awaited` */

        /* A browser's request for a page stays out of the app's queue while it may yet get a waiting page. */
        struct App *awaited; /* a reference, or NULL */
        Usec came_at;
        Timer page_timer;

        Admission admission;
        size_t app; /* its index in the config */
        Usec waiting_since;
        List link;
} Routing;

typedef struct Exchange Exchange;

typedef struct BackendOps {
        /* Takes some of the request body, or of a tunnel's input after a 101, and returns how much. -EPIPE
         * says that it wants no more, because its answer is decided. Size 0 ends a tunnel's input. */
        ssize_t (*write)(Exchange *exchange, const char *data, size_t size);

        /* The request body is over. Returns 0 once `response` is filled in, or -EAGAIN. */
        int (*respond)(Exchange *exchange);

        /* Gives bytes of a BODY_STREAM: their number, 0 at the end, or an error that cuts the response. */
        ssize_t (*read)(Exchange *exchange, char *data, size_t size);

        /* Called exactly once, at any point. `delivered` is false if the client left or was cut off. */
        void (*release)(Exchange *exchange, bool delivered);
} BackendOps;

struct Exchange {
        /* The request's strings are valid until respond() has returned 0 or release() is called. Its target
         * lasts until the exchange is over. */
        Request request;
        int client_fd;  /* only for asking the kernel about the peer; valid as long as the request */
        bool local;     /* it is a Unix socket */
        Peer peer;      /* filled in by the router before a back end is attached */
        Config *config; /* a reference, held until the exchange is over */
        const RouteConfig *route; /* of `config`: whose Header= and ErrorPage= apply; or NULL */
        Routing routing;
        bool cut_by_stop; /* the server is ending the connection, so the client will take its request for
                             failed */

        Response response;

        const BackendOps *ops; /* NULL if the response was given at once */
        void *backend;

        Task wake;
};

/* Has src/http call the back end again, from the loop and never from inside this call. */
static inline void exchange_wake(Exchange *exchange) {
        task_post(&exchange->wake);
}

/* Whether it has, or waits for, one of the connections that are not kept in reserve. */
static inline bool exchange_is_admitted(const Exchange *exchange) {
        Admission admission = exchange->routing.admission;
        return admission == ADMISSION_GRANTED || admission == ADMISSION_WAITING;
}

void exchange_forget_response(Exchange *exchange);

/* Replaces the response with a short plain-text one. `detail` may be NULL; it is sent to the client. */
void exchange_answer(Exchange *exchange, int status, const char *detail);

/* The same with 503, and Retry-After in seconds. */
void exchange_answer_unavailable(Exchange *exchange, unsigned retry_after, const char *detail);

/* The same with 413, for a body above MaxBodySize=. */
void exchange_answer_too_large(Exchange *exchange);

/* Copies the stock, if there is one, into `fields` and `bytes`. */
void response_unpack(Response *response);

static inline uint64_t response_length(const Response *response) {
        return response->kind == BODY_BYTES ? buffer_size(&response->bytes) : response->length;
}

/* An event stream or a tunnel: waiting for its end is pointless. */
bool response_is_endless(const Response *response);

/* Reads the response's body, whatever its kind, with the results of BackendOps.read. */
ssize_t exchange_read(Exchange *exchange, char *data, size_t size);

/* Releases the back end alone, if there is one. */
void exchange_detach(Exchange *exchange, bool delivered);

/* Releases the back end, the response and the config, leaving the exchange ready for another request. */
void exchange_finish(Exchange *exchange, bool delivered);

/* Finishes the exchange and frees its buffers. */
void exchange_release(Exchange *exchange);
