/* Finds a server for an order. */
#include "cli/service/ask.h"

#include <stdio.h>

#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/service/secrets.h"
#include "cli/systemd/bus.h"

/* A server that is on its way out leaves the order to the next one, which a restart brings
 * within moments. */
#define SUCCESSOR_PAUSE (20 * MSEC)
#define SUCCESSOR_TRIES 100

/* A short idle timeout can end a woken server before it is asked. */
#define WAKES_MAX 5

static bool is_for_successor(int outcome, const Conversation *conversation) {
        if (outcome == -ESRCH)
                return conversation->awaits_successor;
        return conversation->repeatable && (outcome == CONTROL_STOPPING || outcome == -ECONNRESET);
}

static int ask_at(const char *path, Conversation *conversation, Buffer *answer, Error *error) {
        int outcome = client_converse(path, conversation, answer, error);
        for (int i = 0; is_for_successor(outcome, conversation) && i < SUCCESSOR_TRIES; i++) {
                Error absent;
                usleep(SUCCESSOR_PAUSE);
                int next = client_converse(path, conversation, answer, &absent);
                if (next != -ESRCH) {
                        outcome = next;
                        *error = absent;
                }
        }
        return outcome;
}

/* A server that cannot start would leave the reason in the journal. */
static int check_before_waking(const Target *target, Error *error) {
        CLEANUP(freep) char *path = NULL;
        CLEANUP(config_unrefp) Config *config = NULL;
        int r = service_config_path(target->name, target->user, &path, error);
        if (r >= 0 && config_load(path, &config, error) == -EINVAL)
                return error_set(error, -EINVAL, "%s was not woken, because its configuration is wrong:\n%s",
                                 target->name, error->text);
        return r;
}

static int wake(const Target *target, ControlRequest request, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        const char *name = target->name;
        UnitState socket;
        int r = manager_connect(target->user, &bus, error);
        if (r >= 0)
                r = unit_get_state(bus, name, "socket", &socket, error);
        if (r < 0)
                return r;
        if (streq(socket.load, "not-found"))
                return service_refuse_unknown(name, target->user, error);

        /* Starting the service would also start a socket that someone has stopped on purpose. */
        if (!streq(socket.active, "active"))
                return error_set(
                        error, -ENOTCONN,
                        "nothing was done, because %s.socket is %s; `systemctl %sstart %s.socket` starts it",
                        name, socket.active, target->user ? "--user " : "", name);
        r = request == CONTROL_RELOAD || request == CONTROL_RELOAD_KEEP_APPS
                    ? check_before_waking(target, error)
                    : 0;
        return r < 0 ? r : unit_run_job(bus, "StartUnit", name, "service", error);
}

int ask_service(const Target *target, Conversation *conversation, Buffer *answer, Error *error) {
        if (target->path)
                return ask_at(target->path, conversation, answer, error);

        CLEANUP(freep) char *path = NULL;
        int r = service_control_path(target->name, target->user, &path, error);
        if (r >= 0)
                r = service_refresh_secrets(target->name, target->user, error);
        if (r < 0)
                return r;

        int outcome = client_converse(path, conversation, answer, error);
        for (int i = 0; (outcome == -ESRCH || is_for_successor(outcome, conversation)) && i < WAKES_MAX;
             i++) {
                r = wake(target, conversation->request, error);
                if (r < 0)
                        return r;
                outcome = client_converse(path, conversation, answer, error);
        }
        return outcome;
}

int report_answer(int outcome, const Buffer *answer, const Error *error) {
        if (outcome < 0)
                return report_failure("%s", error->text);
        if (outcome == CONTROL_STOPPING)
                return report_failure(
                        "nothing was switched, because the server is stopping; its next start reads the configuration");
        if (outcome != CONTROL_OK)
                return report_failure("%s", buffer_size(answer) > 0 ? buffer_data(answer) : "it failed");
        print_lines(stdout, 0, buffer_data(answer));
        return EXIT_SUCCESS;
}
