/* The identity of a connection's peer. */
#include "sys/peer.h"

#include <arpa/inet.h>

static uint16_t address_port(const Address *address) {
        if (address->any.sa_family == AF_INET)
                return ntohs(((const struct sockaddr_in *) &address->storage)->sin_port);
        return ntohs(((const struct sockaddr_in6 *) &address->storage)->sin6_port);
}

static void address_write_host(const Address *address, char *text, socklen_t size) {
        const struct in6_addr *six = &((const struct sockaddr_in6 *) &address->storage)->sin6_addr;
        if (address->any.sa_family == AF_INET)
                inet_ntop(AF_INET, &((const struct sockaddr_in *) &address->storage)->sin_addr, text, size);
        else if (IN6_IS_ADDR_V4MAPPED(six))
                inet_ntop(AF_INET, six->s6_addr + sizeof(*six) - sizeof(struct in_addr), text, size);
        else
                inet_ntop(AF_INET6, six, text, size);
}

static void peer_identify_remote(Peer *peer, int fd, const NetworkList *trusted_proxies) {
        Address address = { .length = sizeof(address.storage) };
        if (getpeername(fd, &address.any, &address.length) < 0)
                return;
        address_write_host(&address, peer->address, sizeof(peer->address));
        peer->port = address_port(&address);
        for (size_t i = 0; i < trusted_proxies->count; i++)
                peer->trusted |= network_contains(&trusted_proxies->networks[i], &address);

        address.length = sizeof(address.storage);
        if (getsockname(fd, &address.any, &address.length) < 0)
                return;
        address_write_host(&address, peer->server_address, sizeof(peer->server_address));
        peer->server_port = address_port(&address);
}

void peer_identify(Peer *peer, int fd, bool local, const NetworkList *trusted_proxies) {
        *peer = (Peer){ .uid = (uid_t) -1, .gid = (gid_t) -1 };
        if (!local) {
                peer_identify_remote(peer, fd, trusted_proxies);
                return;
        }
        struct ucred credentials;
        socklen_t size = sizeof(credentials);
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
                return;
        *peer = (Peer){
                .local = true,
                .trusted = true,
                .uid = credentials.uid,
                .gid = credentials.gid,
                .pid = credentials.pid,
                .server_address = "127.0.0.1",
        };
}

static bool ids_contain(const IdList *list, uint32_t id) {
        for (size_t i = 0; i < list->count; i++)
                if (list->ids[i] == id)
                        return true;
        return false;
}

static bool peer_has_supplementary_group(int fd, const IdList *groups) {
        /* Given too little room, the kernel says how much it needs. */
        socklen_t size = 0;
        if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
                return false;
        CLEANUP(freep) gid_t *ids = malloc(size);
        if (!ids || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, ids, &size) < 0)
                return false;
        for (size_t i = 0; i < size / sizeof(gid_t); i++)
                if (ids_contain(groups, ids[i]))
                        return true;
        return false;
}

bool peer_is_among(const Peer *peer, int fd, const IdList *users, const IdList *groups) {
        return peer->local && (ids_contain(users, peer->uid) || ids_contain(groups, peer->gid) ||
                               (groups->count > 0 && peer_has_supplementary_group(fd, groups)));
}
