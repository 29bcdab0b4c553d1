/* Where one instance listens. */
#pragma once

#include "config/config.h"

/* Apps change and unlink what they are given, so no two share one. */
typedef struct Endpoint {
        Address address; /* its length is 0 while the endpoint is closed */
        int listener;    /* -1 if the app binds the address by itself */
        Address config_file,
                pid_file; /* the paths of files that go with the app, if their lengths are not 0 */
} Endpoint;

/* Prepares the endpoint for a start. A listener that is still open is kept, and its queue with it. */
int endpoint_open(Endpoint *endpoint, ListenMode mode, Error *error);

/* The same for Port=. It fails if something listens there already. */
int endpoint_open_fixed(Endpoint *endpoint, uint16_t port, Error *error);
void endpoint_close(Endpoint *endpoint);

/* Writes config_file. */
int endpoint_store_config(Endpoint *endpoint, const Buffer *text, Error *error);

/* For an open endpoint of Listen=port. */
uint16_t endpoint_port(const Endpoint *endpoint);

/* For the same: changes its address from 127.0.0.1 to ::1, or back. */
void endpoint_switch_loopback(Endpoint *endpoint);

/* Whether the app is seen to take connections: it has bound the address, or has emptied the queue. */
bool endpoint_is_accepting(const Endpoint *endpoint);

/* Closes the first connection that the app has yet to accept. False if there is none, or if the listener is
 * the app's own. */
bool endpoint_drop_oldest(Endpoint *endpoint);
