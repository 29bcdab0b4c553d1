/* Finds the listener of the server under a drill, and asks systemd about a service. */
#include "cli/drill/subject.h"

#include <stdio.h>

#include "cli/host/paths.h"
#include "cli/systemd/bus.h"

/* The first ListenStream= of the socket unit. */
static int read_listener(Subject *subject, Error *error) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        CLEANUP(freep) char *object = NULL;
        char unit[SERVICE_NAME_MAX + sizeof(".socket")];
        snprintf(unit, sizeof(unit), "%s.socket", subject->name);

        int r = sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &object);
        if (r >= 0)
                r = sd_bus_get_property(subject->bus, "org.freedesktop.systemd1", object,
                                        "org.freedesktop.systemd1.Socket", "Listen", NULL, &reply, "a(ss)");
        if (r >= 0)
                r = sd_bus_message_enter_container(reply, 'a', "(ss)");
        const char *kind, *address;
        while (r >= 0 && (r = sd_bus_message_read(reply, "(ss)", &kind, &address)) > 0)
                if (streq(kind, "Stream"))
                        return address_parse(address, &subject->listener, error);
        if (r < 0)
                return error_set(error, r, "cannot ask systemd where %s listens: %m", unit);
        return error_set(error, -ENOENT, "%s has no ListenStream=, so it is no HTTP server's socket", unit);
}

static int open_service(Subject *subject, bool user, Error *error) {
        const char *name = subject->name;
        UnitState state;
        int r = manager_connect(user, &subject->bus, error);
        if (r >= 0)
                r = unit_get_state(subject->bus, name, "socket", &state, error);
        if (r < 0)
                return r;
        if (streq(state.load, "not-found"))
                return error_set(
                        error, -ENOENT,
                        "there is no unit %s.socket; for a server without one, use --socket and --exec",
                        name);
        if (!streq(state.active, "active"))
                return error_set(error, -ENOTCONN, "%s.socket is %s; run `systemctl %sstart %s.socket` first",
                                 name, state.active, user ? "--user " : "", name);
        return read_listener(subject, error);
}

int subject_open(Subject *subject, const DrillOptions *options, Error *error) {
        subject->name = options->name;
        if (options->name)
                return open_service(subject, options->user, error);
        return address_parse(options->socket, &subject->listener, error);
}

void subject_close(Subject *subject) {
        subject->bus = sd_bus_flush_close_unref(subject->bus);
}

pid_t subject_main_process(const Subject *subject) {
        uint64_t pid = 0;
        Error ignored;
        if (subject->bus)
                (void) unit_get_number(subject->bus, subject->name, "service", "Service", "MainPID", 'u',
                                       &pid, &ignored);
        return (pid_t) pid;
}

int subject_is_leaving(const Subject *subject, pid_t main_process, Error *error) {
        CLEANUP(freep) char *state = NULL;
        int r = unit_get_text(subject->bus, subject->name, "service", "Unit", "ActiveState", &state, error);
        if (r < 0)
                return r;
        return main_process == 0 || streq(state, "deactivating") ||
               subject_main_process(subject) != main_process;
}
