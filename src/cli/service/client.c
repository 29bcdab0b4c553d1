/* The asking side of a control socket. */
#include "cli/service/client.h"

#include <poll.h>
#include <sys/time.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/value.h"
#include "cli/host/untrusted.h"

#define STATUS_TIMEOUT (5 * SECOND)

static int client_connect(const char *path, Usec timeout, Error *error) {
        Address address;
        int r = address_parse(path, &address, error);
        if (r < 0)
                return r;
        if (address.any.sa_family != AF_UNIX)
                return error_set(error, -EINVAL, "%s is no path; a control socket is a Unix socket", path);

        struct timeval limit = { 0 };
        if (timeout != FOREVER)
                limit = (struct timeval){ (time_t) (timeout / SECOND), (suseconds_t) (timeout % SECOND) };
        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
            setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
                return error_set(error, negative_errno(), "cannot create a socket: %m");
        r = untrusted_connect(fd, path);
        if (r >= 0)
                return take_fd(&fd);

        if (r == -ELOOP)
                return error_set(error, r,
                                 "%s is a link that another account can change, so root does not follow it",
                                 path);
        if (r == -ENOENT || r == -ECONNREFUSED)
                return error_set(error, -ESRCH, "no server is listening at %s", path);
        if (r == -EACCES)
                return error_set(error, r, "cannot connect to %s: %m; only root and the server's user may",
                                 path);
        if (r == -EPROTOTYPE)
                return error_set(error, r, "%s is not a control socket; give the path from --control", path);
        return error_set(error, r, "cannot connect to %s: %m", path);
}

/* With a NULL request it only listens. */
static int client_exchange(int fd, const char *request, Buffer *message) {
        char *room = buffer_reserve(message, CONTROL_MESSAGE_MAX);
        if (!room)
                return -ENOMEM;

        /* A server that refuses us may answer and close before the request is sent or read. The kernel then
         * reports a reset once, ahead of the answer. */
        if (request && send(fd, request, strlen(request), MSG_NOSIGNAL) < 0 && errno != EPIPE &&
            errno != ECONNRESET)
                return negative_errno();
        ssize_t n = 0;
        do
                n = recv(fd, room, CONTROL_MESSAGE_MAX, 0);
        while (n < 0 && (errno == EINTR || errno == ECONNRESET));
        if (n <= 0)
                return n < 0 ? negative_errno() : -ECONNRESET;
        buffer_commit(message, (size_t) n);
        return 0;
}

static int describe_silence(const char *path, Usec timeout, Error *error) {
        return error_set(error, -ETIMEDOUT, "the server at %s did not answer within %s", path,
                         format_span(timeout).text);
}

int client_describe_silence(const char *path, Error *error) {
        return describe_silence(path, STATUS_TIMEOUT, error);
}

void client_find_silent(char *const *paths, size_t count, bool *silent) {
        CLEANUP(freep) int *fds = calloc(count, sizeof(int));
        const char *request = control_request_text(CONTROL_STATUS);
        for (size_t i = 0; fds && i < count; i++) {
                /* A connection waits only if the backlog is full, as that of a frozen server comes to be. */
                Error unused;
                fds[i] = client_connect(paths[i], MSEC, &unused);
                silent[i] = fds[i] == -EAGAIN;
                if (fds[i] >= 0)
                        (void) send(fds[i], request, strlen(request), MSG_NOSIGNAL);
        }

        Usec deadline = clock_now(CLOCK_MONOTONIC) + STATUS_TIMEOUT;
        for (size_t i = 0; fds && i < count; i++) {
                if (fds[i] < 0)
                        continue;
                Usec left = deadline - MIN(deadline, clock_now(CLOCK_MONOTONIC));
                silent[i] = poll(&(struct pollfd){ fds[i], POLLIN, 0 }, 1, (int) (left / MSEC)) == 0;
                close(fds[i]);
        }
}

static int client_hear(int fd, const char *path, const char *request, Usec timeout, Buffer *text,
                       Error *error) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        int r = client_exchange(fd, request, &message);
        if (r == -EAGAIN)
                return describe_silence(path, timeout, error);
        if (r == -ECONNRESET)
                return error_set(error, r, "the server at %s left without an answer; see its log", path);
        if (r < 0)
                return error_set(error, r, "cannot ask the server at %s: %m", path);

        ControlVerdict verdict = CONTROL_FAILED;
        const char *answer = NULL;
        if (control_answer_parse(&message, &verdict, &answer) < 0)
                return error_set(error, -EBADMSG, "%s does not answer as a lull control socket does", path);
        buffer_clear(text);
        buffer_append_text(text, answer);
        return buffer_error(text) < 0 ? error_set(error, -ENOMEM, "%m") : (int) verdict;
}

static int conversation_hear(Conversation *conversation, int fd, const char *path, const char *request,
                             Buffer *text, Error *error) {
        int verdict = client_hear(fd, path, request, conversation->timeout, text, error);
        while (verdict == -ETIMEDOUT && conversation->watch) {
                int r = conversation->watch(conversation, error);
                if (r < 0)
                        return r;
                if (conversation->gives_up)
                        (void) shutdown(fd, SHUT_WR);
                verdict = client_hear(fd, path, NULL, conversation->timeout, text, error);
        }
        return verdict;
}

int client_converse(const char *path, Conversation *conversation, Buffer *text, Error *error) {
        Usec timeout = conversation->timeout > 0 ? conversation->timeout : FOREVER;
        CLEANUP(closep) int fd = client_connect(path, timeout, error);
        if (fd < 0)
                return fd;
        CLEANUP(buffer_release) Buffer request = { 0 };
        buffer_printf(&request, "%s%s", control_request_text(conversation->request),
                      conversation->folder ? conversation->folder : "");
        if (buffer_error(&request) < 0)
                return error_set(error, -ENOMEM, "%m");

        int verdict = conversation_hear(conversation, fd, path, buffer_data(&request), text, error);
        while (conversation->hear && (verdict == CONTROL_STEP || verdict == CONTROL_PROVED)) {
                int r = conversation->hear(conversation, verdict, buffer_data(text), error);
                if (r < 0)
                        return r;
                verdict = conversation_hear(conversation, fd, path,
                                            verdict == CONTROL_PROVED ? "switched" : NULL, text, error);
        }
        return verdict;
}

int client_status(const char *path, Status *status, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Conversation question = { CONTROL_STATUS, .timeout = STATUS_TIMEOUT };
        int r = client_converse(path, &question, &text, error);
        /* A server that was exiting may have left the socket to `lull run` or to its successor. */
        if (r == -ECONNRESET || r == CONTROL_STOPPING)
                r = client_converse(path, &question, &text, error);
        if (r == -ECONNRESET || r == CONTROL_STOPPING)
                return error_set(error, -ESRCH, "the server at %s has left", path);
        if (r < 0)
                return r;
        if (r != CONTROL_OK)
                return error_set(error, -EPERM, "%s: %s", path, buffer_data(&text));
        r = status_parse(buffer_data(&text), status);
        return r < 0 ? error_set(error, r, "cannot read the status from %s: %m", path) : 0;
}
