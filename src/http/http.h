/* The HTTP server: client connections, their deadlines, and the delivery of responses. One in a process.
 *
 * This is all that the rest of lull sees of the folder. It turns each request into an Exchange, and asks its
 * hooks who answers. */
#pragma once

#include "backend/exchange.h"
#include "sys/listener.h"

/* None of them may call back into this folder, except to read a count. */
typedef struct HttpHooks {
        /* Sees every head, and sets the exchange's config. It may give a response, unless the head was
         * refused and has one already. */
        void (*screen)(Exchange *exchange);

        /* Gives the exchange a response or a back end. An error leaves it with neither: after -EAGAIN it is
         * asked again once it has woken the exchange, after -EMFILE or -ENFILE shortly. Any other is 503. */
        int (*dispatch)(Exchange *exchange);

        /* Once for each screened exchange, before its back end is released. */
        void (*finished)(Exchange *exchange, const Outcome *outcome);

        /* A connection has ended. */
        void (*changed)(void);
} HttpHooks;

/* Starts to accept. The listeners stay the caller's, and must outlive http_close(). */
int http_open(const Listener *listeners, size_t count, Config *config, const HttpHooks *hooks, Error *error);

/* Cuts the connections that are left, and leaves the listeners as they are. */
void http_close(void);

/* Applies another config's [Server], and forgets the responses that were cached under the last. */
void http_configure(Config *config);

/* The largest MaxHeaderSize= that can take effect in this process. */
uint64_t http_head_room(void);

/* Takes over a connection that is between two requests. */
void http_adopt(int fd);

/* Clients that are not accepted wait in the backlog. */
void http_set_accepting(bool accepting);
void http_stop_accepting_for_good(void);
bool http_has_backlog(void);

/* MaxConnections=, or fewer if descriptors are short. */
size_t http_connection_limit(void);
bool http_is_crowded(void); /* all are in use, and clients wait */

size_t http_count_connections(void);
uint64_t http_count_accepted(void);
bool http_has_open_request(void); /* other than a passive one */

/* A stop. docs/zero-downtime.md tells why no idle connection may simply be closed. */

typedef enum DrainState {
        DRAIN_WAITING,
        DRAIN_EARLIER_GONE, /* only connections that came since http_drain_mark_earlier() are left */
        DRAIN_DONE,         /* nothing is left but connections that can be handed over */
} DrainState;

/* From now on each response ends its connection. `store_size` idle ones can go to the descriptor store. */
void http_drain_begin(uint64_t store_size);
void http_drain_mark_earlier(void);
DrainState http_drain_assess(void);

/* After the deadline: cuts the requests that are older than `timeout`. True if nothing is left to wait for.
 */
bool http_drain_enforce(Usec timeout);

void http_drain_hand_over(void);
void http_drain_cut_all(void);
