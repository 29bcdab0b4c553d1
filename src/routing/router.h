/* Decides who answers a request. It gets an Exchange, and never sees a connection. */
#pragma once

#include "apps/app.h"
#include "routing/admission.h"

enum {
        STATUS_CLASSES = 6, /* 1xx to 5xx by their first digit; 0 for a request that got no answer */
};

typedef struct RouterHooks {
        Capacity (*capacity)(void);
        void (*health)(Exchange *exchange);
        void (*metrics)(Exchange *exchange);

        /* A request is about to go to this app; or, with NULL, it is the one that
         * router_wake_at_next_request() has asked for. This may call router_use() and router_expect(). True
         * if it has looked for a change. */
        bool (*wake)(const App *app);

        /* A program's handlers, or NULL. True if it gave a response or attached a back end. */
        bool (*claim)(Exchange *exchange, void *userdata);
        void *userdata;
} RouterHooks;

/* Requests for health and metrics count only as `monitor_requests`. */
typedef struct RouterCounters {
        uint64_t requests, monitor_requests, responses[STATUS_CLASSES];
        Usec last_request; /* when it ended; 0 before the first */
} RouterCounters;

void router_open(const RouterHooks *hooks);
void router_close(void);

/* Sends new requests by this config to these apps, which are in the order of config->apps. Both are borrowed
 * until the next call. */
void router_use(Config *config, App *const *apps);

/* A wake is proving this config with these apps. A request that it would answer differently waits, and is
 * routed when NULL is expected again. While only `apps` is NULL, every request waits. Both are borrowed. */
void router_expect(const Config *config, App *const *apps);

/* To be called when an app may have answered or failed. */
void router_review(void);

/* A change is waiting for a request that may wake an app. */
void router_wake_at_next_request(void);

/* A client has started this server at that time, and there is no app to start: the next request is logged as
 * the wake. */
void router_log_next_as_wake(Usec started_at);

/* From now on every request gets 503. */
void router_refuse_all(void);

/* The three steps of a request, with the contracts of HttpHooks. Finishing returns whether the request counts
 * as use of the service. */
void router_screen(Exchange *exchange);
int router_dispatch(Exchange *exchange);
bool router_finish(Exchange *exchange, const Outcome *outcome);

const RouterCounters *router_counters(void);
