/* Carries one request at a time to the server, and names the way in which it failed. */
#include "cli/drill/caller.h"

#include <stdio.h>

#include "base/value.h"

#define READ_SIZE (64 * KIB)

void caller_hang_up(Caller *caller) {
        watch_stop(&caller->watch);
        timer_stop(&caller->deadline);
        closep(&caller->fd);
}

void caller_release(Caller *caller) {
        caller_hang_up(caller);
        reply_release(&caller->reply);
        buffer_release(&caller->request);
}

static void finish(Caller *caller, Outcome outcome) {
        Result *result = &caller->result;
        result->outcome = outcome;
        result->latency = record_clock(caller->record) - result->started;
        result->status = caller->reply.has_head ? caller->reply.status : 0;

        /* A proxy that watches its idle connections still loses the request that crosses a close on the way.
         * Not watching them turns that rare race into a failure that shows every time. */
        watch_stop(&caller->watch);
        timer_stop(&caller->deadline);
        if (outcome != OUTCOME_ANSWERED || !caller->keep || !caller->reply.reusable)
                caller_hang_up(caller);
        caller->finished(caller, result);
}

PRINTF(3, 4) static void fail(Caller *caller, Outcome outcome, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(caller->result.detail, sizeof(caller->result.detail), format, arguments);
        va_end(arguments);
        finish(caller, outcome);
}

/* `code` is a negative errno, or 0 for an orderly close. */
static void fail_connection(Caller *caller, int code) {
        const char *cause = code < 0 ? strerror(-code) : "closed by the server";
        if (!caller->connected && code == -EAGAIN)
                fail(caller, OUTCOME_REFUSED, "the listener's backlog is full");
        else if (!caller->connected)
                fail(caller, OUTCOME_REFUSED, "cannot connect: %s", cause);
        else if (caller->has_bytes)
                fail(caller, OUTCOME_CUT, "in the %s: %s", caller->reply.has_head ? "body" : "head", cause);
        else
                fail(caller, caller->result.reused ? OUTCOME_RESET_ON_REUSE : OUTCOME_RESET,
                     "before any answer: %s", cause);
}

/* With SO_PASSCRED the kernel names the process that wrote the bytes. SO_PEERCRED would name the one that
 * made the listener, which is systemd. */
static ssize_t receive(Caller *caller, char *data, size_t size) {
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
        ssize_t length = recvmsg(caller->fd, &message, MSG_CMSG_CLOEXEC);
        if (length < 0)
                return negative_errno();

        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        if (length > 0 && header && header->cmsg_level == SOL_SOCKET &&
            header->cmsg_type == SCM_CREDENTIALS) {
                struct ucred credentials;
                memcpy(&credentials, CMSG_DATA(header), sizeof(credentials));
                caller->result.answerer = credentials.pid;
        }
        return length;
}

static void read_response(Caller *caller) {
        char data[READ_SIZE];
        ssize_t length = receive(caller, data, sizeof(data));
        if (length == -EAGAIN)
                return;
        if (length < 0 || (length == 0 && reply_end(&caller->reply) < 0)) {
                fail_connection(caller, (int) length);
                return;
        }

        caller->has_bytes = true;
        CLEANUP(buffer_release) Buffer discarded = { 0 };
        int r = length > 0 ? reply_feed(&caller->reply, data, (size_t) length, &discarded, &discarded) : 0;
        if (r < 0)
                fail(caller, OUTCOME_MALFORMED, "%s", r == -EBADMSG ? caller->reply.problem : strerror(-r));
        else if (caller->reply.complete)
                finish(caller, OUTCOME_ANSWERED);
}

static void write_request(Caller *caller) {
        Buffer *request = &caller->request;
        ssize_t length = send(caller->fd, buffer_data(request), buffer_size(request), MSG_NOSIGNAL);
        int r = length < 0 && errno != EAGAIN ? negative_errno() : 0;
        if (length > 0) {
                caller->connected = true;
                buffer_consume(request, (size_t) length);
        }
        if (r == 0)
                r = watch_start(&caller->watch, caller->fd, buffer_size(request) > 0 ? EPOLLOUT : EPOLLIN);
        if (r < 0)
                fail_connection(caller, r);
}

static void on_ready(Watch *watch, uint32_t events) {
        Caller *caller = CONTAINER_OF(watch, Caller, watch);
        if (buffer_size(&caller->request) > 0)
                write_request(caller);
        else
                read_response(caller);
}

static void on_deadline(Timer *timer) {
        Caller *caller = CONTAINER_OF(timer, Caller, deadline);
        fail(caller, OUTCOME_TIMEOUT, "%s after %s", caller->has_bytes ? "unfinished" : "no answer",
             format_span(caller->timeout).text);
}

static int open_connection(Caller *caller) {
        const Address *address = caller->address;
        caller->connected = false;
        caller->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (caller->fd < 0)
                return negative_errno();
        if (address->any.sa_family == AF_UNIX)
                (void) setsockopt(caller->fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int));

        if (connect(caller->fd, &address->any, address->length) < 0)
                return errno == EINPROGRESS ? 0 : negative_errno();
        caller->connected = true;
        return 0;
}

static bool was_closed_while_idle(int fd) {
        char byte;
        return recv(fd, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

void caller_call(Caller *caller, bool is_head, bool keep) {
        reply_release(&caller->reply);
        caller->reply = (Reply){ .protocol = PROTOCOL_HTTP, .to_head = is_head };
        caller->result = (Result){ .started = record_clock(caller->record), .reused = caller->fd >= 0 };
        caller->keep = keep;
        caller->has_bytes = false;
        caller->watch.ready = on_ready;
        caller->deadline.expired = on_deadline;
        timer_start(&caller->deadline, caller->timeout);

        int r = buffer_error(&caller->request);
        if (r == 0 && !caller->result.reused)
                r = open_connection(caller);
        if (r < 0)
                fail_connection(caller, r);
        else if (caller->result.reused && was_closed_while_idle(caller->fd))
                fail(caller, OUTCOME_RESET_ON_REUSE,
                     "closed while idle; the last response had promised to keep it");
        else
                write_request(caller);
}
