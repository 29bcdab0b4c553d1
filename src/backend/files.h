/* The back end for a route's Root= and File=: answers with a file, or finds the script that an app must run.
 */
#pragma once

#include "backend/exchange.h"

typedef enum FilesOutcome {
        FILES_ANSWERED, /* the exchange has its response: a file, a redirect or an error */
        FILES_SCRIPT,   /* *script is filled in, for the route's FastCGI or CGI app */
        FILES_PASS,     /* nothing here is meant; the route's app gets the request */
} FilesOutcome;

/* Returns an outcome, or a negative errno for a shortage (EMFILE, ENFILE, ENOMEM) that may pass. It keeps no
 * state: the root is opened anew, once, for each request. */
int files_serve(Exchange *exchange, const RouteConfig *route, Script *script);
