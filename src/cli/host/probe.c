/* Asks a service for a page, and watches its unit meanwhile. */
#include "cli/host/probe.h"

#include <poll.h>

#include "base/clock.h"
#include "cli/client.h"
#include "cli/host/journal.h"
#include "cli/terminal.h"
#include "proto/reply.h"

enum {
        UNIT_CHECK_INTERVAL_MSEC = 250,
};

static int connect_now(const void *userdata) {
        const ServiceProbe *probe = userdata;
        int r = connect(probe->fd, &probe->address.any, probe->address.length);
        return r < 0 && errno != EINPROGRESS ? negative_errno() : 0;
}

int probe_connect(ServiceProbe *probe, const Account *account) {
        closep(&probe->fd);
        probe->began = clock_now(CLOCK_MONOTONIC);
        probe->fd = socket(probe->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (probe->fd < 0)
                return negative_errno();
        return account ? account_act(account, connect_now, probe) : connect_now(probe);
}

/* Nobody accepts for a service that cannot start, so its clients would wait for good. */
static bool service_has_failed(const ServiceProbe *probe) {
        Error ignored;
        UnitState state;
        Usec changed;
        return unit_get_number(probe->bus, probe->name, "service", "Unit", "StateChangeTimestampMonotonic",
                               't', &changed, &ignored) >= 0 &&
               changed > probe->began &&
               unit_get_state(probe->bus, probe->name, "service", &state, &ignored) >= 0 &&
               (streq(state.active, "failed") || after_prefix(state.sub, "auto-restart"));
}

static int wait_until_ready(const ServiceProbe *probe, short events, Error *error) {
        struct pollfd watched = { .fd = probe->fd, .events = events };
        for (bool failed = false; clock_now(CLOCK_MONOTONIC) - probe->began < PROBE_PATIENCE;
             failed = service_has_failed(probe)) {
                if (poll(&watched, 1, UNIT_CHECK_INTERVAL_MSEC) > 0)
                        return 0;
                if (failed)
                        return error_set(error, -EHOSTDOWN, "got no answer, because %s.service cannot start",
                                         probe->name);
        }
        return error_set(error, -ETIMEDOUT, "got no answer in %s", describe_span(PROBE_PATIENCE).text);
}

static int exchange(ServiceProbe *probe, const char *request, Error *error) {
        int r = wait_until_ready(probe, POLLOUT, error);
        if (r < 0)
                return r;
        if (send(probe->fd, request, strlen(request), MSG_NOSIGNAL) < 0)
                return error_set(error, negative_errno(), "could not be sent: %m");

        CLEANUP(reply_release) Reply reply = { .protocol = PROTOCOL_HTTP };
        CLEANUP(buffer_release) Buffer body = { 0 };
        while (!reply.has_head) {
                r = wait_until_ready(probe, POLLIN, error);
                if (r < 0)
                        return r;
                char data[4 * KIB];
                ssize_t length = recv(probe->fd, data, sizeof(data), 0);
                if (length <= 0)
                        return error_set(error, -ECONNRESET, "got its connection closed without an answer");
                r = reply_feed(&reply, data, (size_t) length, &body, &body);
                if (r < 0)
                        return error_set(error, r, "got %s", r == -EBADMSG ? reply.problem : strerror(-r));
        }
        probe->status = reply.status;
        return reply.status < 500 ? 0 : error_set(error, -EREMOTEIO, "was answered %d", reply.status);
}

/* The server knows best why an app failed. Without a server, the journal does. */
static const char *find_reason(const ServiceProbe *probe) {
        CLEANUP(freep) char *control = NULL;
        CLEANUP(status_release) Status status = { 0 };
        Error ignored;
        if (service_control_path(probe->name, probe->user, &control, &ignored) >= 0 &&
            client_status(control, &status, &ignored) >= 0)
                for (size_t i = 0; i < status.n_apps; i++)
                        if (status.apps[i].last_error)
                                return pool_printf(probe->pool, "\n%s", status.apps[i].last_error);
        return journal_tail(probe->pool, pool_printf(probe->pool, "%s.service", probe->name), probe->user,
                            clock_now(CLOCK_MONOTONIC) - probe->began);
}

/* An app that ignores the listener it is given meets the sandbox, in words that do not mention one. */
static const char *explain_sandbox(const char *reason) {
        if (!strcasestr(reason, "address family not supported"))
                return "";
        return "\nThe service's sandbox allows no IP socket. Let the app listen on $PORT, and make the service with\n"
               "--app-listen port if that must be a number. To call out, it needs --network outbound.";
}

int probe_ask(ServiceProbe *probe, const char *path, Error *error) {
        const char *request = pool_printf(
                probe->pool,
                "GET %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: lull/" LULL_VERSION "\r\n\r\n", path);
        int r = exchange(probe, request, error);
        probe->took = clock_now(CLOCK_MONOTONIC) - probe->began;
        if (r >= 0)
                return 0;
        const char *reason = find_reason(probe);
        return error_set(error, r, "GET %s %s%s%s", path, error->text, reason, explain_sandbox(reason));
}

void probe_release(ServiceProbe *probe) {
        closep(&probe->fd);
}
