/* The peer of a connection, and how far its word about the client is believed. */
#pragma once

#include <sys/types.h>

#include "proto/request.h"
#include "proto/syntax.h"

/* Who is at the other end of a connection, as the kernel tells it. */
typedef struct Peer {
        bool local;   /* a Unix socket, so the credentials are set */
        bool trusted; /* its X-Forwarded-* fields are believed */
        uid_t uid;
        gid_t gid;
        pid_t pid;
        char address[46]; /* TCP only, like the ports */
        uint16_t port, server_port;
        char server_address[46]; /* lull's own end; 127.0.0.1 stands for a Unix socket */
} Peer;

/* The last entry of the last field of that name: the one that the peer itself wrote. It is empty if there is
 * none or the peer is not trusted. */
Slice trusted_entry(const Request *request, const Peer *peer, const char *name);

/* The client's address as far as it can be believed: from a trusted peer's X-Forwarded-For, else the TCP
 * peer's own, or 127.0.0.1 for a local one. It is 0.0.0.0 if that source names none. */
typedef struct ClientAddress {
        char text[46];
} ClientAddress;

ClientAddress peer_client_address(const Peer *peer, const Request *request);
