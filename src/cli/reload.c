/* lull reload: asks a server to switch to its new configuration and code, and waits for the verdict. */
#include "cli/choice.h"
#include "cli/client.h"
#include "cli/exec/timers.h"
#include "cli/service.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "config/environment-file.h"

/* A server that is on its way out leaves the reload to the next one, which a restart brings
 * within moments. */
#define SUCCESSOR_PAUSE (20 * MSEC)
#define SUCCESSOR_TRIES 100

/* A short idle timeout can end a woken server before it is asked. */
#define WAKES_MAX 5

static const char help[] =
        "Usage: lull reload [NAME | --control PATH] [--keep-apps]\n\n"
        "Reads the configuration again, starts the new code beside the old, and switches once it\n"
        "answers. If anything fails, the old code serves on and the exit status is 1.\n"
        "A sleeping service is woken for this, and its jobs become timers. NAME is app unless given.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --keep-apps           Keep running each app whose [App] section is unchanged\n"
        "  --user                NAME is a service of your own systemd\n";

static bool server_has_left(int outcome) {
        return outcome == CONTROL_STOPPING || outcome == -ECONNRESET;
}

/* `outcome` is from client_ask(). */
static int report(int outcome, const Buffer *answer, const Error *error) {
        if (outcome < 0)
                return report_failure("%s", error->text);
        if (outcome == CONTROL_STOPPING)
                return report_failure(
                        "nothing was reloaded, because the server is stopping; its next start reads the configuration");
        if (outcome != CONTROL_OK)
                return report_failure("%s",
                                      buffer_size(answer) > 0 ? buffer_data(answer) : "the reload failed");
        print_lines(stdout, 0, buffer_size(answer) > 0 ? buffer_data(answer) : "reloaded");
        return EXIT_SUCCESS;
}

static int reload_at(const char *path, ControlRequest request) {
        CLEANUP(buffer_release) Buffer answer = { 0 };
        Error error;
        int outcome = client_ask(path, request, FOREVER, &answer, &error);
        for (int i = 0; server_has_left(outcome) && i < SUCCESSOR_TRIES; i++) {
                Error absent;
                usleep(SUCCESSOR_PAUSE);
                int next = client_ask(path, request, FOREVER, &answer, &absent);
                if (next != -ESRCH) {
                        outcome = next;
                        error = absent;
                }
        }
        return report(outcome, &answer, &error);
}

/* Starting with a bad configuration would leave the unit restarting, and the reason in the journal. */
static int check_before_waking(const Choice *choice, Error *error) {
        CLEANUP(freep) char *path = NULL;
        CLEANUP(config_unrefp) Config *config = NULL;
        int r = service_config_path(choice->name, choice->user, &path, error);
        if (r >= 0 && config_load(path, &config, error) == -EINVAL)
                return error_set(error, -EINVAL, "%s was not woken, because its configuration is wrong:\n%s",
                                 choice->name, error->text);
        return r;
}

static int wake(const Choice *choice, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        const char *name = choice->name;
        UnitState socket;
        int r = manager_connect(choice->user, &bus, error);
        if (r >= 0)
                r = unit_get_state(bus, name, "socket", &socket, error);
        if (r < 0)
                return r;
        if (streq(socket.load, "not-found"))
                return service_refuse_unknown(name, choice->user, error);

        /* Starting the service would also start a socket that someone has stopped on purpose. */
        if (!streq(socket.active, "active"))
                return error_set(
                        error, -ENOTCONN,
                        "nothing was reloaded, because %s.socket is %s; `systemctl %sstart %s.socket` starts it",
                        name, socket.active, choice->user ? "--user " : "", name);
        r = check_before_waking(choice, error);
        return r < 0 ? r : unit_run_job(bus, "StartUnit", name, "service", error);
}

static int reload_named(const Choice *choice, ControlRequest request) {
        CLEANUP(buffer_release) Buffer answer = { 0 };
        CLEANUP(freep) char *path = NULL;
        Error error;
        if (service_control_path(choice->name, choice->user, &path, &error) < 0 ||
            service_refresh_secrets(choice->name, choice->user, &error) < 0)
                return report_failure("%s", error.text);

        int outcome = client_ask(path, request, FOREVER, &answer, &error);
        for (int i = 0; (outcome == -ESRCH || server_has_left(outcome)) && i < WAKES_MAX; i++) {
                if (wake(choice, &error) < 0)
                        return report_failure("%s", error.text);
                outcome = client_ask(path, request, FOREVER, &answer, &error);
        }
        return report(outcome, &answer, &error);
}

/* The server judges the configuration but cannot write units, so the timers follow once it has agreed. */
static int reload_service(const Choice *choice, ControlRequest request) {
        CLEANUP(freep) char *path = NULL;
        CLEANUP(config_unrefp) Config *config = NULL;
        Error error;
        if (service_config_path(choice->name, choice->user, &path, &error) < 0 ||
            config_load(path, &config, &error) < 0)
                return reload_named(choice, request);
        if (timers_check(config, &error) < 0)
                return report_failure("nothing was reloaded: %s", error.text);

        CLEANUP(buffer_release) Buffer warnings = { 0 };
        int status = reload_named(choice, request);
        environment_collect_warnings(config, &warnings);
        if (buffer_size(&warnings) > 0)
                print_lines(stderr, 0, buffer_data(&warnings));
        if (status != EXIT_SUCCESS)
                return status;

        CLEANUP(buffer_release) Buffer changes = { 0 };
        int r = timers_update(choice->name, choice->user, config, &changes, &error);
        status = print_buffer(&changes);
        return r < 0 ? report_failure("the service is reloaded, but not its jobs: %s", error.text) : status;
}

int verb_reload(int argc, char **argv) {
        static const ChoiceFlags flags = { .path = "control", .toggle = "keep-apps", .help = help };
        Choice choice = { 0 };
        bool keep_apps = false;
        int status = choice_parse(&choice, &keep_apps, &flags, argc, argv);
        if (status >= 0)
                return status;

        ControlRequest request = keep_apps ? CONTROL_RELOAD_KEEP_APPS : CONTROL_RELOAD;
        CLEANUP(freep) char *own_control = choice_take_own_control(&choice);
        if (own_control || choice.path)
                return reload_at(choice.path, request);
        if (!choice.name)
                choice.name = SERVICE_DEFAULT;
        return reload_service(&choice, request);
}
