/* The sockets that a server starts with: inherited from a service manager, or bound for --listen. */
#pragma once

#include "base/address.h"

/* Names in LISTEN_FDNAMES with a meaning to lull; any other descriptor must be a listener. The number is the
 * format of a hand-off: a connected stream socket, between two requests, with nothing read of the next. */
#define FDNAME_CONNECTION_ANY "lull-connection-"
#define FDNAME_CONNECTION FDNAME_CONNECTION_ANY "1"
#define FDNAME_FAILED "lull-failed"                 /* only a mark: the last server had a wrong config */
#define FDNAME_CONTROL "lull-control"               /* from `lull run`: the control listener */
#define FDNAME_CONTROL_CLIENT "lull-control-client" /* from `lull run`: a client with an unread request */

#define LISTENERS_MAX 64

typedef struct Listener {
        int fd; /* non-blocking and close-on-exec */
        Address address;
        bool bound_here;
        uint64_t inode; /* of the socket file, if it was bound here */
} Listener;

/* Binds a listener of type SOCK_STREAM or SOCK_SEQPACKET. A socket file is private until it is bound and then
 * gets `mode`; a dead one is replaced; a live one, or a file that is no socket, is refused. */
int listener_bind(Listener *listener, const char *address, int type, unsigned mode, Error *error);

/* Closes the descriptor. It removes a socket file only if it was bound here and is still the same file. */
void listener_close(Listener *listener);

/* Owns its descriptors; take_fd() moves one out. */
typedef struct Sockets {
        Listener listeners[LISTENERS_MAX];
        size_t n_listeners;
        int *connections; /* handed over by the previous instance */
        size_t n_connections;
        int control, control_client; /* or -1 */
        bool follows_failure;
} Sockets;

/* Takes LISTEN_FDS, or else a listener on fd 0, and binds each of `addresses`, which ends in NULL. It unsets
 * LISTEN_*, and moves a listener off fds 0 to 2. No listener at all is an error. Needs sockets_release() even
 * after a failure. */
int sockets_acquire(Sockets *sockets, char *const *addresses, Error *error);
void sockets_release(Sockets *sockets);

/* $RUNTIME_DIRECTORY/control, for free(). It is NULL without that variable, and inside an app of another
 * lull, whose folder that is. Fails only with -ENOMEM. */
int control_default_path(char **path);
