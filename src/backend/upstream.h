/* The back end for apps, whether they speak HTTP, FastCGI or CGI. */
#pragma once

#include "apps/app.h"
#include "backend/exchange.h"

/* Where a request goes. */
typedef struct Destination {
        App *app;
        const RouteConfig *route; /* NULL for a probe of an HTTP app */
        Script script;            /* from files_serve(), or empty; upstream_attach() takes it over */
        Instance *probed;         /* if set, the request is a probe of this instance */
} Destination;

/* Returns 0 or -ENOMEM. */
int upstream_attach(Exchange *exchange, Destination *destination);

/* Whether the response of an attached exchange is lull's account of a failure, and not the app's own. */
bool upstream_has_failed(const Exchange *exchange);

/* Orphans are requests that were answered but that their apps have not finished. Closing cuts them. */
bool upstreams_have_orphans(void);
void upstreams_close(void);
