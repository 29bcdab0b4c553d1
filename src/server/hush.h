/* Keeps a connection between requests from waking the loop for nothing. */
#pragma once

#include "base/list.h"

/* Part of a Connection. */
typedef struct Hush {
        List link;
        bool on;     /* the library's epoll set does not report room to write */
        bool absent; /* the descriptor has left that set, and is back one run after the response */
} Hush;

struct Connection;
struct Daemon;

/* The connection has begun or ended a request. */
void hush_reconsider(struct Connection *connection);

/* After each run of the library. */
void hush_apply(struct Daemon *daemon, int epoll);
