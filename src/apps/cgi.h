/* One run of a CGI program. */
#pragma once

#include "apps/children.h"
#include "apps/link.h"

/* `variables` are the request's, each ended by a NUL. The link leads to the program's input and output. Both
 * results post `wake`. */
int cgi_start(Children *children, const Buffer *variables, Task *wake, Child **child, Link **link,
              Error *error);
