/* The CGI variables of a request, for forward.c. */
#pragma once

#include "proto/app-request.h"

/* Appends them as an environment for CGI, and as the records that begin a request for FastCGI. */
void variables_append(const Forward *forward, Buffer *out);
