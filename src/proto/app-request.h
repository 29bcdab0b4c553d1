/* A checked request on its way to an app: all that the writers of the three protocols are told. */
#pragma once

#include "proto/peer.h"
#include "proto/script.h"

typedef enum Protocol {
        PROTOCOL_HTTP,
        PROTOCOL_FASTCGI,
        PROTOCOL_CGI,
} Protocol;

/* Borrows all that it points to. */
typedef struct Forward {
        Protocol protocol;
        const Request *request;
        const Peer *peer;
        const char *strip_prefix; /* the route's prefix under StripPrefix=yes, else NULL */
        const Script *script;     /* FastCGI and CGI */
        uint64_t length;          /* of the body; LENGTH_UNKNOWN, which sends chunks, only for HTTP */
        const char *apache_key;   /* for lull's own Apache, else NULL; see apache-fields.h */
        bool keep_connection;
        bool php; /* the app may be PHP */
} Forward;
