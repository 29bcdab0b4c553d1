/* The back end for a route's Root= and File=: answers with a file, or finds the script that an app must run.
 */
#pragma once

#include "backend/file-response.h"

/* In the log, after the path of a request whose file cannot be read. */
#define FILES_FROM_ROOT " from Root="

typedef enum FilesOutcome {
        FILES_ANSWERED, /* the exchange has its response: a file, a redirect or an error */
        FILES_SCRIPT,   /* *script is filled in, for the route's FastCGI or CGI app */
        FILES_PASS,     /* nothing here is meant; the route's app gets the request */
} FilesOutcome;

/* What it takes to repeat an outcome without the search. */
typedef struct Findings {
        Trail trail;
        FileFacts facts; /* of the file that was answered with */
        Buffer file;     /* its root, a NUL, and its path beneath that; empty for any other answer */
} Findings;

void findings_release(Findings *findings);

/* Whether the request goes to the route's app or gets 404, whatever files there are for lull to send. */
bool files_are_skipped(const Request *request, const RouteConfig *route);

/* Returns an outcome, or a negative errno for a shortage (EMFILE, ENFILE, ENOMEM) that may pass. It keeps no
 * state: the root is opened anew, once, for each request. */
int files_serve(Exchange *exchange, const RouteConfig *route, Script *script);

/* The same. *findings must be zeroed. */
int files_search(Exchange *exchange, const RouteConfig *route, Script *script, Findings *findings);

/* Opens the file that Findings.file names. Returns -ESTALE if it no longer fits the facts. */
int files_reopen(const Request *request, const RouteConfig *route, const char *file, const FileFacts *facts,
                 Node *node);
