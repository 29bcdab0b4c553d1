/* The least that a server can do: on the listener at descriptor 3, it answers each request head with 1 KiB.
 * /unchanged gets 304, /page 30 KiB in chunks, and /stream an event stream that falls silent. It takes a
 * body only if that is small, has a length and holds no NUL, and no pipelined requests. */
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
        REQUEST_MAX = 4096,
        PIECES_MAX = 8,
};

typedef struct Connection {
        int fd;
        size_t filled;
        char head[REQUEST_MAX];
} Connection;

#define OK "HTTP/1.1 200 OK\r\nContent-Type: "
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define CHUNK                           \
        "c00\r\n" BODY BODY BODY "\r\n" \
        "c00\r\n" BODY BODY BODY "\r\n"

/* Each piece is one write. The last entry fits any request. */
static const struct {
        const char *request;
        const char *pieces[PIECES_MAX];
} answers[] = {
        { "GET /unchanged ", { "HTTP/1.1 304 Not Modified\r\nETag: \"1\"\r\n\r\n" } },
        { "GET /page ", { OK "text/plain\r\n" CHUNKED CHUNK, CHUNK, CHUNK, CHUNK, CHUNK "0\r\n\r\n" } },
        { "GET /stream ", { OK "text/event-stream\r\n" CHUNKED "c\r\ndata: open\n\n\r\n" } },
        { "", { OK "text/plain\r\nContent-Length: 1024\r\n\r\n" BODY } },
};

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

static bool request_is_whole(const char *request) {
        static const char label[] = "Content-Length:";
        const char *end = strstr(request, "\r\n\r\n");
        if (!end || request[0] == 'G')
                return end != NULL;
        const char *length = strcasestr(request, label);
        return !length || strlen(end + strlen("\r\n\r\n")) >= strtoul(length + strlen(label), NULL, 10);
}

/* Returns whether the connection stays open. */
static bool connection_serve(Connection *connection) {
        char *head = connection->head;
        ssize_t got =
                recv(connection->fd, head + connection->filled, REQUEST_MAX - 1 - connection->filled, 0);
        if (got <= 0)
                return false;
        connection->filled += (size_t) got;
        head[connection->filled] = '\0';
        if (!request_is_whole(head))
                return true;

        connection->filled = 0;
        size_t i = 0;
        while (strncmp(head, answers[i].request, strlen(answers[i].request)) != 0)
                i++;
        for (const char *const *piece = answers[i].pieces; *piece; piece++)
                if (send(connection->fd, *piece, strlen(*piece), MSG_NOSIGNAL) != (ssize_t) strlen(*piece))
                        return false;
        return !strstr(head, "Connection: close");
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
