/* The private folder that holds the apps' sockets and hold files, and the listeners made in it. */
#pragma once

#include "config/config.h"

/* A path that nothing has yet, short enough for a socket. The folder is made on first use. */
int private_new_path(const char *suffix, Address *address, Error *error);

/* Removes the folder, which is empty by now. */
void private_remove_folder(void);

/* Where one instance listens. Apps change and unlink what they are given, so no two share one. */
typedef struct Endpoint {
        Address address; /* its length is 0 while the endpoint is closed */
        int listener;    /* -1 if the app binds the address by itself */
} Endpoint;

/* Prepares the endpoint for a start. A listener that is still open is kept, and its queue with it. */
int endpoint_open(Endpoint *endpoint, ListenMode mode, Error *error);
void endpoint_close(Endpoint *endpoint);

/* For an open endpoint of Listen=port. */
uint16_t endpoint_port(const Endpoint *endpoint);

/* Whether the app is seen to take connections: it has bound the address, or has emptied the queue. */
bool endpoint_is_accepting(const Endpoint *endpoint);
