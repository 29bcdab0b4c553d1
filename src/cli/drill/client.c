/* Carries one request at a time to the server, and names the way in which it failed. */
#include "cli/drill/client.h"

#include <assert.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/value.h"

#define READ_SIZE (64 * KIB)
#define BODY_HASHED_MAX MIB

/* A slow download must leave most of the response with the server. On loopback the kernel would take
 * megabytes of it, as it sizes the server's buffer by the segment. */
#define SLOW_READ_SIZE (4 * KIB)
#define SLOW_RECEIVE_BUFFER (16 * KIB)
#define SLOW_SEGMENT_SIZE 1400

enum {
        STATUS_FIRST_REDIRECT = 300,
};

void http_client_hang_up(HttpClient *client) {
        watch_stop(&client->watch);
        timer_stop(&client->deadline);
        closep(&client->fd);
        client->busy = false;
}

void http_client_release(HttpClient *client) {
        http_client_hang_up(client);
        reply_release(&client->reply);
        buffer_release(&client->head);
}

static size_t unsent(const HttpClient *client) {
        return buffer_size(&client->head) + client->content.size;
}

static bool wants_to_send(const HttpClient *client) {
        return !client->cannot_send && unsent(client) > client->withheld;
}

static bool is_held_download(const HttpClient *client) {
        return client->holding && client->pace == PACE_SLOW_DOWNLOAD;
}

static bool wants_to_receive(const HttpClient *client) {
        return !client->reply.complete && !(is_held_download(client) && client->body_size >= SLOW_READ_SIZE);
}

static void finish(HttpClient *client, Outcome outcome) {
        Result *result = &client->result;
        result->outcome = outcome;
        result->status = client->reply.has_head ? client->reply.status : 0;
        if (!client->reply.complete)
                result->latency = record_clock(client->record) - result->started;

        /* A proxy that watches its idle connections still loses the request that crosses a close on the way.
         * Not watching them turns that rare race into a failure that shows every time. */
        watch_stop(&client->watch);
        timer_stop(&client->deadline);
        if (outcome != OUTCOME_ANSWERED || !client->keep || !client->reply.reusable || unsent(client) > 0)
                http_client_hang_up(client);
        client->busy = false;
        client->finished(client);
}

PRINTF(3, 4) static void fail(HttpClient *client, Outcome outcome, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(client->result.detail, sizeof(client->result.detail), format, arguments);
        va_end(arguments);
        finish(client, outcome);
}

/* `code` is a negative errno, or 0 for an orderly close. */
static void fail_connection(HttpClient *client, int code) {
        const char *cause = code < 0 ? strerror(-code) : "closed by the server";
        if (!client->connected && code == -EAGAIN)
                fail(client, OUTCOME_REFUSED, "the listener's backlog is full");
        else if (!client->connected)
                fail(client, OUTCOME_REFUSED, "cannot connect: %s", cause);
        else if (client->has_bytes)
                fail(client, OUTCOME_CUT, "in the %s: %s", client->reply.has_head ? "body" : "head", cause);
        else if (client->result.reused)
                fail(client, OUTCOME_RESET_ON_REUSE, "before any answer: %s", cause);
        else
                fail(client, OUTCOME_RESET, "before any answer: %s", cause);
}

static int send_some(HttpClient *client) {
        struct iovec pieces[] = {
                { (void *) buffer_data(&client->head), buffer_size(&client->head) },
                { (void *) client->content.data, client->content.size - client->withheld },
        };
        struct msghdr message = { .msg_iov = pieces, .msg_iovlen = ELEMENTS(pieces) };
        ssize_t length = sendmsg(client->fd, &message, MSG_NOSIGNAL);
        if (length < 0)
                return errno == EAGAIN ? 0 : negative_errno();

        size_t of_head = MIN((size_t) length, buffer_size(&client->head));
        buffer_consume(&client->head, of_head);
        slice_take(&client->content, (size_t) length - of_head);
        client->connected = true;
        return 0;
}

/* With SO_PASSCRED the kernel names the process that wrote the bytes. SO_PEERCRED would name the one that
 * made the listener, which may be systemd. */
static ssize_t receive(HttpClient *client, char *data, size_t size) {
        union {
                struct cmsghdr header;
                char bytes[CMSG_SPACE(sizeof(struct ucred))];
        } control;
        struct msghdr message = {
                .msg_iov = &(struct iovec){ .iov_base = data, .iov_len = size },
                .msg_iovlen = 1,
                .msg_control = &control,
                .msg_controllen = sizeof(control),
        };
        ssize_t length = recvmsg(client->fd, &message, MSG_CMSG_CLOEXEC);
        if (length < 0)
                return negative_errno();

        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        if (length > 0 && header && header->cmsg_level == SOL_SOCKET &&
            header->cmsg_type == SCM_CREDENTIALS) {
                struct ucred credentials;
                memcpy(&credentials, CMSG_DATA(header), sizeof(credentials));
                client->result.responder = credentials.pid;
        }
        return length;
}

static int take_bytes(HttpClient *client, const char *data, size_t size) {
        CLEANUP(buffer_release) Buffer body = { 0 };
        int r = reply_feed(&client->reply, data, size, &body, &body);
        if (client->body_size < BODY_HASHED_MAX)
                client->body_hash = hash_bytes(client->body_hash, buffer_data(&body),
                                               MIN(buffer_size(&body), BODY_HASHED_MAX - client->body_size));
        client->body_size += buffer_size(&body);
        client->has_bytes = true;
        return r;
}

/* Returns false if the request has failed. */
static bool receive_some(HttpClient *client) {
        char data[READ_SIZE];
        ssize_t length = receive(client, data, is_held_download(client) ? SLOW_READ_SIZE : sizeof(data));
        if (length == -EAGAIN)
                return true;
        if (length < 0 || (length == 0 && reply_end(&client->reply) < 0)) {
                fail_connection(client, (int) length);
                return false;
        }

        int r = take_bytes(client, data, (size_t) length);
        if (r < 0) {
                fail(client, OUTCOME_MALFORMED, "%s", r == -EBADMSG ? client->reply.problem : strerror(-r));
                return false;
        }
        if (client->reply.complete)
                client->result.latency = record_clock(client->record) - client->result.started;

        /* Its small window is the drill's doing, so a slow download only has to make progress. */
        if (client->pace == PACE_SLOW_DOWNLOAD)
                timer_start(&client->deadline, client->timeout);
        return true;
}

/* Finishes the request, or waits for whatever it needs next. */
static void advance(HttpClient *client) {
        /* A server that answers early still gets the rest of the content, unless it has turned that down. */
        if (client->reply.complete) {
                bool turned_down = client->reply.status >= STATUS_FIRST_REDIRECT && !client->reply.reusable;
                if (client->withheld > 0)
                        timer_start(&client->deadline, client->timeout);
                client->withheld = 0;
                if (turned_down || !wants_to_send(client)) {
                        finish(client, OUTCOME_ANSWERED);
                        return;
                }
        }

        uint32_t events = 0;
        if (wants_to_send(client))
                events |= EPOLLOUT;
        if (wants_to_receive(client))
                events |= EPOLLIN;

        bool upload_waits = client->withheld > 0 && !wants_to_send(client);
        if (events == 0 || upload_waits)
                timer_stop(&client->deadline);
        if (events == 0) {
                watch_stop(&client->watch);
                return;
        }
        int r = watch_start(&client->watch, client->fd, events);
        if (r < 0)
                fail_connection(client, r);
}

/* Returns false if the request has failed. */
static bool try_to_send(HttpClient *client) {
        int r = wants_to_send(client) ? send_some(client) : 0;
        if (r < 0 && !client->connected) {
                fail_connection(client, r);
                return false;
        }

        /* The server may have answered before it closed. Reading will tell. */
        if (r < 0)
                client->cannot_send = true;
        return true;
}

static void on_ready(Watch *watch, uint32_t events) {
        HttpClient *client = CONTAINER_OF(watch, HttpClient, watch);
        if (!try_to_send(client))
                return;
        if (client->connected && wants_to_receive(client) && !receive_some(client))
                return;
        advance(client);
}

static void on_deadline(Timer *timer) {
        HttpClient *client = CONTAINER_OF(timer, HttpClient, deadline);
        if (client->reply.complete)
                finish(client, OUTCOME_ANSWERED);
        else
                fail(client, OUTCOME_TIMEOUT, "%s after %s", client->has_bytes ? "unfinished" : "no answer",
                     format_span(client->timeout).text);
}

static void set_option(int fd, int level, int name, int value) {
        (void) setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_connection(HttpClient *client) {
        const Address *address = client->address;
        client->connected = false;
        client->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (client->fd < 0)
                return negative_errno();

        if (address->any.sa_family == AF_UNIX)
                set_option(client->fd, SOL_SOCKET, SO_PASSCRED, 1);
        else if (client->pace == PACE_SLOW_DOWNLOAD) {
                set_option(client->fd, SOL_SOCKET, SO_RCVBUF, SLOW_RECEIVE_BUFFER);
                set_option(client->fd, IPPROTO_TCP, TCP_MAXSEG, SLOW_SEGMENT_SIZE);
        }

        if (connect(client->fd, &address->any, address->length) < 0)
                return errno == EINPROGRESS ? 0 : negative_errno();
        client->connected = true;
        return 0;
}

static bool was_closed_while_idle(int fd) {
        char byte;
        return recv(fd, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

void http_client_send(HttpClient *client) {
        assert(!client->busy);
        reply_release(&client->reply);
        client->reply = (Reply){ .protocol = PROTOCOL_HTTP, .to_head = client->is_head };
        client->result = (Result){
                .pace = client->pace,
                .started = record_clock(client->record),
                .reused = client->fd >= 0,
        };
        client->busy = true;
        client->body_size = 0;
        client->body_hash = HASH_START;
        client->has_bytes = false;
        client->cannot_send = false;
        client->holding = client->pace != PACE_NORMAL;
        client->withheld = client->pace == PACE_SLOW_UPLOAD ? (client->content.size + 1) / 2 : 0;
        client->watch.ready = on_ready;
        client->deadline.expired = on_deadline;
        timer_start(&client->deadline, client->timeout);

        int r = buffer_error(&client->head);
        if (r == 0 && !client->result.reused)
                r = open_connection(client);
        if (r < 0)
                fail_connection(client, r);
        else if (client->result.reused && was_closed_while_idle(client->fd))
                fail(client, OUTCOME_RESET_ON_REUSE,
                     "closed while idle; the last response had promised to keep it");
        else if (try_to_send(client))
                advance(client);
}

void http_client_resume(HttpClient *client) {
        if (!client->busy || !client->holding)
                return;
        client->holding = false;
        client->withheld = 0;
        timer_start(&client->deadline, client->timeout);
        advance(client);
}
