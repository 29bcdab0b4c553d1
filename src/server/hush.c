/* libmicrohttpd always asks epoll for room to write, so a client that reads its response wakes the loop. That
 * is as many wakes again as there are requests. lull takes the interest out of the library's epoll set while
 * a connection is idle, and puts it back for a request that is not over within one run. */
#include "server/hush.h"

#include "server/connection.h"

static List changed = { &changed, &changed };

void hush_reconsider(Connection *connection) {
        if (!list_is_linked(&connection->hush.link))
                list_append(&changed, &connection->hush.link);
}

static void hush_set(Connection *connection, int epoll, bool on) {
        struct epoll_event event = {
                .events = EPOLLIN | EPOLLPRI | EPOLLET | (on ? 0 : EPOLLOUT),
                .data.ptr = connection->mhd,
        };
        connection->hush.on = epoll_ctl(epoll, EPOLL_CTL_MOD, connection->fd, &event) == 0 && on;
}

void hush_apply(struct Daemon *daemon, int epoll) {
        LIST_FOREACH (Connection, connection, &changed, hush.link) {
                bool idle = connection->phase == PHASE_IDLE;
                if (connection->daemon != daemon)
                        continue;
                if (idle && connection->hush.absent) {
                        connection->hush.absent = false;
                        continue;
                }
                list_remove(&connection->hush.link);
                if (connection->hush.on != idle && connection->mhd)
                        hush_set(connection, epoll, idle);
        }
}
