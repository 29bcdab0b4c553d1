/* Asks the kernel who is at the other end of a connection. */
#pragma once

#include "config/config.h"

/* Fills in all of `peer`. One that the kernel does not know, because it has left, is nobody and
 * not trusted. */
void peer_identify(Peer *peer, int fd, bool local, const NetworkList *trusted_proxies);

/* Whether a local peer is one of the users, or was in one of the groups when it connected. */
bool peer_is_among(const Peer *peer, int fd, const IdList *users, const IdList *groups);
