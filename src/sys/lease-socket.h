/* Either end of a connection to a lease socket. None of these waits. */
#pragma once

#include "base/error.h"
#include "proto/lease.h"

/* Connects and says the first word. Returns the descriptor. */
int lease_socket_connect(const char *path, LeaseWord word, Error *error);

int lease_socket_send(int fd, LeaseWord word, const char *text);

/* -EAGAIN if no message is there, -ECONNRESET at the end. */
int lease_socket_receive(int fd, LeaseMessage *message);
