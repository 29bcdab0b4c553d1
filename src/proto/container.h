/* What a stand-in and the keeper of its container say to each other, without I/O.
 *
 * The stand-in sends one request, with its three standard streams attached, and then a byte for each signal.
 * The keeper answers with one byte, the exit status, once the container is gone.
 *
 * A request is a row of fields, each a letter and a text that ends in NUL. The first is "lull-container 1",
 * and the last is empty. Root reads it, and trusts nothing in it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define CONTAINER_REQUEST_MAX (2 * MIB)
#define CONTAINER_STREAMS 3

/* The strings are borrowed. The lists end in NULL. */
typedef struct ContainerRequest {
        bool is_server;
        const char *app;     /* a plain name, as the next is */
        const char *release; /* of a folder among the service's own */
        const char **words;
        const char **variables; /* NAME=value */
} ContainerRequest;

void container_request_write(const ContainerRequest *request, Buffer *out);

/* Returns the request's size, or 0 if more must come. The strings then point into `data`, and the lists need
 * container_request_release(). */
int container_request_parse(const char *data, size_t size, ContainerRequest *request, Error *error);

void container_request_release(ContainerRequest *request);
