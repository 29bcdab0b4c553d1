/* Writes a checked request for an app: as HTTP/1.1, as FastCGI records, or as a CGI environment. */
#pragma once

#include "proto/app-request.h"

/* For CGI the head is the request's variables: "NAME=value", each ended by a NUL. Only this call reads the
 * request, the peer and the script. */
void forward_head(const Forward *forward, Buffer *out);
void forward_body(const Forward *forward, const char *data, size_t size, Buffer *out);
void forward_end(const Forward *forward, Buffer *out);
