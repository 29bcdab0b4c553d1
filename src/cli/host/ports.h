/* Keeps the ports of a service to that service, although it has the host's network.
 *
 * Two programs on a unit's cgroup do that. One tags what the unit sends over loopback. The other drops what
 * arrives without that tag at a socket that listens, or at a UDP socket that has not written to the sender.
 * Connections that the unit makes are not touched, so it reaches all that the host does.
 *
 * Unlike a firewall's rules, they need no package, end with the unit, and survive `nft flush ruleset`. */
#pragma once

#include "base/error.h"

/* For root. The cgroup is an open folder; all that are closed under one name reach each other's ports.
 * -EOPNOTSUPP if this host lets not even root filter a cgroup, as in an unprivileged container. */
int ports_close(int cgroup, const char *service, Error *error);

bool ports_are_closed(int cgroup);

/* Why ports_close() cannot work for such a service on this host, or NULL. Only root can find out all. */
const char *ports_find_obstacle(bool user);

/* For the cgroup of a container: a TCP connection to 127.0.0.1 goes to the IPv4 address `host` instead,
 * unless something in the container's network listens on that port, or it is `own_port`. */
int ports_fall_back_to_host(int cgroup, const char *host, uint16_t own_port, Error *error);
