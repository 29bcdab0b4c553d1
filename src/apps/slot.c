/* Asks the kernel whether an app has begun to read a request. */
#include "apps/slot.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "sys/tcp-table.h"

#define TCP_VERDICT_LASTS (100 * MSEC)

/* A look at the table is slow, and a stuck app has many requests that run out of time together. So for a
 * moment after one was found unread, the others are assumed to be, which is the safe error. */
static bool tcp_is_unread(int fd, uint64_t delivered) {
        static Usec assumed_until;
        if (loop_now() < assumed_until)
                return true;

        struct sockaddr_in own = { 0 };
        struct sockaddr_in peer = { 0 };
        TcpSocket far_end;
        if (getsockname(fd, (struct sockaddr *) &own, &(socklen_t){ sizeof(own) }) < 0 ||
            getpeername(fd, (struct sockaddr *) &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
            tcp_table_find(ntohs(peer.sin_port), ntohs(own.sin_port), &far_end) < 0 ||
            far_end.unread < delivered)
                return false;
        assumed_until = loop_now() + TCP_VERDICT_LASTS;
        return true;
}

bool slot_is_unread(const Slot *slot) {
        const Link *link = slot->connection;
        int family = 0;
        int queued = 0;
        if (!link || link->reused || link->written == 0 || ioctl(link->out, SIOCOUTQ, &queued) < 0 ||
            getsockopt(link->out, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) }) < 0)
                return false;

        /* A Unix socket is charged for what it has sent until the peer has read it; TCP, until it arrives. */
        if (family == AF_UNIX)
                return (uint64_t) queued >= link->written;
        return tcp_is_unread(link->out, link->written - MIN((uint64_t) queued, link->written));
}
