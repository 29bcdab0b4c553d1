/* The content codings that a file may be stored in, and a client's choice among them. */
#pragma once

#include "base/macro.h"

#define CODINGS 3

typedef struct Coding {
        const char *name;   /* "gzip" */
        const char *suffix; /* ".gz" */
} Coding;

/* The one that usually compresses best comes first. */
extern const Coding codings[CODINGS];

/* Orders all codings by an Accept-Encoding value, which may be NULL. Returns how many of them, from the
 * front, the client would take in place of the plain file. */
size_t codings_rank(const char *accept_encoding, const Coding *ranked[CODINGS]);
