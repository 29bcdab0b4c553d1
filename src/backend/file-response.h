/* The response for a file that has been chosen: validators, conditions, ranges and the body. */
#pragma once

#include "backend/exchange.h"
#include "proto/coding.h"
#include "proto/conditional.h"
#include "sys/beneath.h"

/* All that a response's head needs to know. Its strings are constants. */
typedef struct FileFacts {
        Representation representation;
        uint64_t version; /* by file_version() */
        const char *type;
        const char *coding; /* or NULL */
        bool varies;        /* another Accept-Encoding could get another file */
} FileFacts;

/* A number that changes whenever the file does. */
uint64_t file_version(const struct stat *status);

/* For an open file. `coding` is that of a compressed sibling, or NULL. */
int file_represent(const Node *file, const Coding *coding, Representation *representation);

/* Returns whether the response lacks a body, which is then the file's *range. */
bool file_response_begin(Exchange *exchange, const RouteConfig *route, const FileFacts *facts, Range *range);

/* It may take the file's descriptor. */
int file_response_attach(Response *response, Node *file, Range range);
