/* A call: one request on its way through a handler. To the server it is a back end like any other.
 *
 * A call starts out private to the loop, and most end that way, with no lock, allocation or system call. It
 * becomes shared when it is deferred or goes to a worker. Other threads then change its `state` under its
 * lock and post its `update`; only the loop touches the exchange, runs callbacks and frees the call.
 *
 * Lock order: a call, then the mailbox. No code of the program runs under either. */
#pragma once

#include "api/holds.h"
#include "api/input.h"
#include "api/pool.h"

#define STREAM_UNSENT_MAX (64 * KIB)

/* What the calls of a server have in common. */
typedef struct Dispatcher {
        Mailbox mailbox;
        Holds holds;
        ThreadPool pool;
        Usec response_timeout;
        bool under_lull, draining;
        List shared_calls;
        lull_request *spare; /* an ended call, kept for its memory */
} Dispatcher;

typedef enum Answer {
        ANSWER_NONE,
        ANSWER_STREAMING, /* the program may write more */
        ANSWER_COMPLETE,
} Answer;

typedef struct CallState {
        bool running; /* the handler has not returned, or waits for a worker */
        bool deferred, finished;
        bool gone; /* nothing that the program says can reach the client now */
        Answer answer;
        int refusal;     /* the status that lull answers with in the program's place, or 0 */
        bool wants_room; /* a write got -EAGAIN */
        int stream_end;  /* 0, or the error that cuts the stream after its last byte */
        lull_callback callback;
        void *userdata;
} CallState;

struct lull_request {
        Dispatcher *dispatcher;
        const HandlerRoute *route;
        bool shared;

        /* Under the lock, once the call is shared. A copied head and the body need none. */
        CallState state;
        Input input;
        Response response; /* until it is swapped into the exchange */
        Buffer unsent;     /* of a stream */
        int source_fd;     /* the pipe or socket that is the body, or -1 */
        int client_fd;     /* borrowed; usable while there is no answer and the call is not gone */
        pthread_t worker;  /* runs a blocking handler; set before that can pass the call on */

        /* For the loop alone. */
        Exchange *exchange; /* NULL once released */
        bool dispatched;
        bool awaited; /* the exchange got -EAGAIN */
        bool holding, overdue;
        bool told_drain, told_gone;
        Watch source_watch;

        /* Only for a shared call. */
        pthread_mutex_t lock;
        pthread_cond_t room; /* for a worker that waits in lull_stream_write() */
        Task update;
        Timer timer;
        List link;
        Job job;
        int job_result;
};

static inline lull_request *call_lock(lull_request *call) {
        if (call->shared)
                pthread_mutex_lock(&call->lock);
        return call;
}

static inline void call_unlockp(lull_request **call) {
        if ((*call)->shared)
                pthread_mutex_unlock(&(*call)->lock);
}

/* Locks the call until the end of the block, within which it must not become shared. */
#define CALL_GUARD(call) CLEANUP(call_unlockp) __attribute__((unused)) lull_request *guard = call_lock(call)

/* 0 while an answer is wanted, else the error that the public functions give. Needs the lock. */
static inline int call_check_unanswered(const lull_request *call) {
        if (call->state.answer != ANSWER_NONE)
                return -EALREADY;
        return call->state.gone ? -ECONNRESET : 0;
}

/* Returns NULL without memory. */
lull_request *call_new(Dispatcher *dispatcher, const HandlerRoute *route, Exchange *exchange);
void call_recycle(lull_request *call); /* ends one that was never shared */
void call_drop_output(lull_request *call);
void call_free(lull_request *call);

/* The input, with its head. */
Input *call_input(lull_request *call);

/* These need the lock. */
void call_log(lull_request *call, int level, int code, const char *problem);
void call_changed(lull_request *call);              /* has the loop look at the state */
void call_refuse(lull_request *call, int status);   /* answers in the program's place */
void call_conclude(lull_request *call, int result); /* the program has had its say */

/* Runs the handler; then takes what it returned. Both on the loop or on a worker, without the lock. */
int call_run_handler(lull_request *call);
void call_handler_returned(lull_request *call, int result);

/* Wakes the exchange if it is waiting. On the loop. */
void call_wake(lull_request *call);
