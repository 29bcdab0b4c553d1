/* The response for a file that has been chosen: validators, conditions, ranges and the body. */
#pragma once

#include "backend/exchange.h"
#include "proto/coding.h"
#include "proto/conditional.h"
#include "sys/beneath.h"

/* All that a response's head needs to know. Its strings are constants. */
typedef struct FileFacts {
        Representation representation;
        const char *type;
        const char *coding; /* or NULL */
        bool varies;        /* another Accept-Encoding could get another file */
} FileFacts;

/* `coding` is that of a compressed sibling, or NULL. */
Representation file_represent(const struct stat *status, const Coding *coding);

/* Returns whether the response lacks a body, which is then the file's *range. */
bool file_response_begin(Exchange *exchange, const RouteConfig *route, const FileFacts *facts, Range *range);

/* It may take the file's descriptor. */
int file_response_attach(Response *response, Node *file, Range range);
