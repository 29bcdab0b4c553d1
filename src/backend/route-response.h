/* What a route does to its responses, whichever back end gave them: ErrorPage= and Header=. */
#pragma once

#include "backend/exchange.h"

/* Call it once, when the response's head is about to be sent. A lack of memory shows in its buffers. */
void route_response_apply(Exchange *exchange);

/* Header= alone. */
void route_fields_apply(const RouteConfig *route, Buffer *fields);

/* Replaces every field of that name. */
void response_set_field(Response *response, const char *name, const char *value);

/* Takes the body and its type from the file that `key` names. If that fails, it warns and changes nothing. */
bool response_use_file(Response *response, const char *key, const char *file);
