/* Remembers what requests have led to beneath the roots: a file, a script, or nothing. */
#pragma once

#include "backend/files.h"

/* Like files_serve(), but the response may be a stock. */
int lookups_serve(Exchange *exchange, const RouteConfig *route, Script *script);

/* Must be called before a route that was given goes away. */
void lookups_forget(void);
