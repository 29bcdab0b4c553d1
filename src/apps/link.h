/* A two-way byte stream to an app: a connection, which can wait in a pool, or a CGI's pair of pipes. */
#pragma once

#include "base/address.h"
#include "sys/loop.h"

/* How far a kept connection is known to be fit for the request that took it. */
typedef enum LinkTrial {
        TRIAL_PASSED, /* or it needs none */
        TRIAL_DUE,
        TRIAL_RUNNING, /* the app has the request's first byte, and has yet to read it */
        TRIAL_FAILED,
} LinkTrial;

typedef struct Link {
        Task *wake; /* posted when a call that said -EAGAIN may succeed; NULL in the pool */
        bool reused;
        uint64_t written; /* bytes of the present request */

        int in, out; /* the same descriptor for a connection */
        Watch in_watch, out_watch;
        bool readable, writable, hung_up, watching_output;
        List pool_link;
        Timer expiry; /* of the stay in the pool, or of the trial */
        bool is_tcp;
        LinkTrial trial;
        size_t awaited_head; /* its size, until the app is known to have read it; else 0 */
        uint32_t last_reply; /* its kind */
} Link;

/* `pool` is a list of idle connections to the address. With `may_reuse` one of them is taken; without, one is
 * closed instead, so that idle connections never pin the worker that the new one needs. -EAGAIN: the app's
 * queue is full. A TCP connection may still be on its way, and fail in the first write. */
int link_connect(List *pool, const Address *address, bool may_reuse, Task *wake, Link **link);

/* Returns the child's ends, for the caller to close. */
int link_open_pipes(Task *wake, Link **link, int *child_input, int *child_output);

/* For a request that must not be sent twice, on a kept Unix connection that it has just been given: nothing
 * passes in either direction until the app has read the whole head. */
void link_await_receipt(Link *link, size_t head_size);

/* Like read() and write(), with a negative errno. Both give -ESTALE if a kept connection turns out to be
 * unfit; the app then cannot have seen a request on it. */
ssize_t link_read(Link *link, char *data, size_t size);
ssize_t link_write(Link *link, const char *data, size_t size);
void link_end_output(Link *link);

/* Whether the request is held back so far that the app could not run it. Accepts NULL. */
bool link_is_withheld(const Link *link);

/* Whether the request still lies in the kernel. The app must be on this host. On a kept connection, this is
 * known only while a receipt is awaited. Accepts NULL. */
bool link_is_unread(const Link *link);

#define REPLY_KIND_UNTRUSTED 0

/* Gives the link to the pool, which closes it when the app does or after a second. `reply_kind` is a hash
 * that is equal for replies after which the app should behave alike. */
void link_park(Link *link, List *pool, uint32_t reply_kind);

/* An app has written after its reply. Every connection is tried again, whatever earlier trials have shown. */
void links_distrust(void);

Link *link_free(Link *link); /* accepts NULL, returns NULL */
void links_free(List *pool);
