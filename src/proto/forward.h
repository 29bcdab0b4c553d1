/* Writes a checked request for an app: as HTTP/1.1, as FastCGI records, or as a CGI environment. */
#pragma once

#include <sys/types.h>

#include "proto/request.h"

typedef enum Protocol {
        PROTOCOL_HTTP,
        PROTOCOL_FASTCGI,
        PROTOCOL_CGI,
} Protocol;

/* Who is at the other end of a connection, as the kernel tells it. */
typedef struct Peer {
        bool local;   /* a Unix socket, so the credentials are set */
        bool trusted; /* its X-Forwarded-* fields are believed */
        uid_t uid;
        gid_t gid;
        pid_t pid;
        char address[46]; /* TCP only, like the ports */
        uint16_t port, server_port;
} Peer;

/* What FastCGI and CGI are asked to run. It owns its strings; a zeroed Script is empty. */
typedef struct Script {
        char *root;      /* DOCUMENT_ROOT, with links resolved; NULL on a route without Root */
        char *filename;  /* SCRIPT_FILENAME; NULL on a route without Root */
        char *name;      /* SCRIPT_NAME, decoded; may be empty */
        char *path_info; /* decoded; NULL or empty if there is none */
} Script;

/* Takes over four strings that were just allocated. If one is NULL, it frees the rest and fails. */
int script_adopt(Script *script, Script made);
int script_copy(Script *copy, const Script *script); /* needs all four strings */
void script_release(Script *script);

typedef struct Forward {
        Protocol protocol;
        const Request *request;
        const Peer *peer;
        const char *strip_prefix; /* the route's prefix under StripPrefix=yes, else NULL */
        const Script *script;     /* FastCGI and CGI */
        uint64_t length;          /* of the body; LENGTH_UNKNOWN, which sends chunks, only for HTTP */
        bool keep_connection;
} Forward;

/* For CGI the head is the request's variables: "NAME=value", each ended by a NUL. Only this call reads the
 * request, the peer and the script. */
void forward_head(const Forward *forward, Buffer *out);
void forward_body(const Forward *forward, const char *data, size_t size, Buffer *out);
void forward_end(const Forward *forward, Buffer *out);

/* The client's address as far as it can be believed: from a trusted peer's X-Forwarded-For, else the TCP
 * peer's own, else 127.0.0.1. */
typedef struct ClientAddress {
        char text[46];
} ClientAddress;

ClientAddress forward_client_address(const Request *request, const Peer *peer);
