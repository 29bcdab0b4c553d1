/* Asks a service for a page, and watches its unit meanwhile. */
#include "cli/service/probe.h"

#include <poll.h>

#include "apps/idleness.h"
#include "base/clock.h"
#include "cli/common/terminal.h"
#include "cli/host/hints.h"
#include "cli/service/client.h"
#include "cli/service/inspect.h"
#include "cli/systemd/journal.h"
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
        for (bool failed = false; clock_now(CLOCK_MONOTONIC) - probe->began < PROBE_TIMEOUT;
             failed = service_has_failed(probe)) {
                if (poll(&watched, 1, UNIT_CHECK_INTERVAL_MSEC) > 0)
                        return 0;
                int r = probe->watch ? probe->watch(probe->userdata, error) : 0;
                if (r < 0)
                        return r;
                if (failed)
                        return error_set(error, -EHOSTDOWN, "got no answer, because %s.service cannot start",
                                         probe->name);
        }
        return error_set(error, -ETIMEDOUT, "got no answer in %s", describe_span(PROBE_TIMEOUT).text);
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

/* The server knows best why an app failed, and otherwise the journal does. The last error of an app that runs
 * may be that of an earlier command. */
static const char *find_reason(ServiceProbe *probe) {
        CLEANUP(freep) char *control = NULL;
        CLEANUP(status_release) Status status = { 0 };
        Error ignored;
        if (service_control_path(probe->name, probe->user, &control, &ignored) >= 0 &&
            client_status(control, &status, &ignored) >= 0)
                for (size_t i = 0; i < status.n_apps; i++)
                        if (status.apps[i].last_error && streq(status.apps[i].state, "failed")) {
                                probe->app_failed = true;
                                return pool_printf(probe->pool, "\n%s",
                                                   text_keep_end(probe->pool, status.apps[i].last_error));
                        }
        const char *unit = pool_printf(probe->pool, "%s.service", probe->name);
        return text_keep_end(probe->pool,
                             journal_tail(probe->pool, unit, probe->user, journal_time_of(probe->began)));
}

static uint64_t get_number(const ServiceProbe *probe, const char *property, char type) {
        uint64_t number = 0;
        Error ignored;
        (void) unit_get_number(probe->bus, probe->name, "service", "Service", property, type, &number,
                               &ignored);
        return number;
}

static bool has_unit(const ServiceProbe *probe, const char *part, const char *suffix) {
        UnitState state;
        Error ignored;
        return unit_get_state(probe->bus, pool_printf(probe->pool, "%s.%s", probe->name, part), suffix,
                              &state, &ignored) >= 0 &&
               streq(state.load, "loaded");
}

int probe_explain(ServiceProbe *probe, int code, Error *error) {
        CLEANUP(freep) char *account = NULL;
        Error ignored;
        if (!probe->user)
                (void) unit_get_text(probe->bus, probe->name, "service", "Service", "User", &account,
                                     &ignored);
        HintContext context = {
                .account = account && account[0] ? account : NULL,
                .folder = probe->folder,
                .has_ip_sockets = !service_forbids_ip_sockets(probe->bus, probe->name),
                .has_network = !get_number(probe, "PrivateNetwork", 'b'),
                .has_memory_limit = get_number(probe, "MemoryMax", 't') != UINT64_MAX,
                .is_container = has_unit(probe, "container", "socket"),
        };
        if (context.is_container)
                context.has_network = has_unit(probe, "container-network", "service");
        const char *hint = sandbox_hint(probe->pool, &context, error->text);
        probe->hint = hint;
        return hint ? error_set(error, code, "%s\n%s", error->text, hint) : code;
}

int probe_ask(ServiceProbe *probe, const char *path, Error *error) {
        const char *request = pool_printf(
                probe->pool, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: " OWN_AGENT LULL_VERSION "\r\n\r\n",
                path, probe->host ? probe->host : "localhost");
        probe->path = path;
        int r = exchange(probe, request, error);
        probe->took = clock_now(CLOCK_MONOTONIC) - probe->began;
        if (r >= 0)
                return 0;
        error_format(error, r, "GET %s %s%s", path, error->text, find_reason(probe));
        return probe_explain(probe, r, error);
}

void probe_release(ServiceProbe *probe) {
        closep(&probe->fd);
}
