/* Responses that lull writes to the socket itself: streams, tunnels, and what libmicrohttpd cannot send. */
#pragma once

#include "server/connection.h"

typedef enum DirectEnding {
        DIRECT_KEEP, /* the connection returns to the library, if the client wants that */
        DIRECT_CLOSE,
        DIRECT_LINGER, /* the client may still be sending, and must not be reset before it has read */
} DirectEnding;

/* Both copy the descriptor. On success the caller has the library close its own. */
int direct_take_response(Connection *connection, DirectEnding ending);
int direct_take_tunnel(Connection *connection, const char *early_input, size_t size);

/* Both may free the connection. */
void direct_advance(Connection *connection);
void direct_close(Connection *connection);
