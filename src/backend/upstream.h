/* The back end for apps, whether they speak HTTP, FastCGI or CGI. */
#pragma once

#include "apps/app.h"
#include "backend/exchange.h"

/* Where a request goes. */
typedef struct Destination {
        App *app;
        const RouteConfig *route; /* NULL for a probe of an HTTP app */
        Script script;            /* from files_serve(), or empty; upstream_attach() takes it over */
        bool passive;             /* it must neither start the app nor keep it awake */
        Instance *probed;         /* if set, the request is a probe of this instance */

        /* Called if another release goes live before an app has the request. It must call upstream_attach()
         * again, or fill in the response. NULL for a probe. */
        void (*route_anew)(Exchange *exchange);
} Destination;

/* Returns 0 or -ENOMEM. */
int upstream_attach(Exchange *exchange, Destination *destination);
bool upstream_is_attached(const Exchange *exchange);

/* Another release is live: calls `route_anew` for each request that still waits. */
void upstreams_route_anew(void);

/* 0 if the response of an attached exchange is the app's own. Else it is lull's account of this failure:
 * -EAGAIN if the app could not take the request, -ETIMEDOUT, or another negative errno. */
int upstream_error(const Exchange *exchange);

/* Orphans are requests that have no client any more, but that their apps have not finished. */
bool upstreams_have_orphans(void);
void upstreams_mark_orphans(void); /* those that exist now are the earlier ones */
bool upstreams_have_earlier_orphans(void);
void upstreams_close(void); /* cuts them */
