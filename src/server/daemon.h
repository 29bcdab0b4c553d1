/* One libmicrohttpd daemon for each listener, run from the loop, behind a gate that lull opens and shuts. */
#pragma once

#include "server/connection.h"
#include "sys/listener.h"

typedef struct Daemon Daemon;

/* The listeners stay the caller's. The gates start open. */
int daemons_open(const Listener *listeners, size_t count, Error *error);

/* Closes the connections that are left, and leaves the listeners as they are. */
void daemons_close(void);

/* Clients that are not accepted wait in the backlog: by this order, or while MaxConnections are open. */
void daemons_set_accepting(bool accepting);
void daemons_update_gates(void);
bool daemons_have_backlog(void);

/* Descriptors have run out: accepts nobody for a moment. */
void daemons_pause(void);

/* Takes over a connection that is between two requests. */
void daemon_adopt(Daemon *daemon, int fd);
void daemons_adopt(int fd);

void daemon_run_soon(Daemon *daemon);
void daemons_run_soon(void);

/* Puts something that is no socket under a descriptor's number, which the library believes its own. */
void daemons_blank_descriptor(int fd);
