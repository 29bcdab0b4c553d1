/* The TCP sockets of this network namespace, from /proc: the sandbox allows no netlink socket to ask with. */
#pragma once

#include "base/address.h"

#define TCP_LISTENERS_MAX 256

/* One that 127.0.0.1 leads to for AF_INET, or ::1 for AF_INET6. */
typedef struct TcpSocket {
        uint16_t port, peer_port; /* the peer's is 0 for a listener */
        uint64_t unread;          /* bytes */
        uint64_t inode;
} TcpSocket;

/* Finds the listener on `port` if `peer_port` is 0, else that end of a connection. It reads the whole table,
 * which takes a few milliseconds. -ENOENT if there is none. */
int tcp_table_find(int family, uint16_t port, uint16_t peer_port, TcpSocket *found);

typedef struct TcpListeners {
        uint64_t inodes[TCP_LISTENERS_MAX];
        size_t count;
} TcpListeners;

/* Finds the listeners that a connection to the address may reach: several with SO_REUSEPORT, and none if the
 * table cannot be read. */
void tcp_table_find_listeners(const Address *address, TcpListeners *found);
