/* The least that a server can do: on the listener at descriptor 3, it answers each request head with 1 KiB,
 * and GET /stream with an event stream that falls silent. It takes no bodies and no pipelined requests. */
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "body.h"

enum {
        LISTENER = 3,
        EVENTS_MAX = 256,
        HEAD_MAX = 2048,
};

typedef struct Connection {
        int fd;
        size_t filled;
        char head[HEAD_MAX];
} Connection;

static const char plain[] =
        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 1024\r\n\r\n" BODY;
static const char stream[] = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                             "Transfer-Encoding: chunked\r\n\r\nc\r\ndata: open\n\n\r\n";
static const char stream_request[] = "GET /stream ";

static void watch(int epoll, int fd, Connection *connection) {
        struct epoll_event event = { .events = EPOLLIN, .data.ptr = connection };
        if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) < 0)
                err(1, "cannot watch descriptor %d", fd);
}

static void connection_accept(int epoll) {
        int fd = accept(LISTENER, NULL, NULL);
        if (fd < 0 && errno == EAGAIN)
                return;
        Connection *connection = fd < 0 ? NULL : calloc(1, sizeof(*connection));
        if (!connection)
                err(1, "cannot accept");
        connection->fd = fd;
        watch(epoll, fd, connection);
}

/* Returns whether the connection stays open. */
static bool connection_serve(Connection *connection) {
        char *head = connection->head;
        ssize_t got = recv(connection->fd, head + connection->filled, HEAD_MAX - 1 - connection->filled, 0);
        if (got <= 0)
                return false;
        connection->filled += (size_t) got;
        head[connection->filled] = '\0';
        if (!strstr(head, "\r\n\r\n"))
                return true;

        connection->filled = 0;
        const char *answer = strncmp(head, stream_request, strlen(stream_request)) == 0 ? stream : plain;
        size_t size = strlen(answer);
        return send(connection->fd, answer, size, MSG_NOSIGNAL) == (ssize_t) size &&
               !strstr(head, "Connection: close");
}

int main(void) {
        int epoll = epoll_create1(0);
        watch(epoll, LISTENER, NULL);
        for (;;) {
                struct epoll_event events[EVENTS_MAX];
                int count = epoll_wait(epoll, events, EVENTS_MAX, -1);
                for (int i = 0; i < count; i++) {
                        Connection *connection = events[i].data.ptr;
                        if (!connection) {
                                connection_accept(epoll);
                        } else if (!connection_serve(connection)) {
                                close(connection->fd);
                                free(connection);
                        }
                }
        }
}
