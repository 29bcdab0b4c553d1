/* Calls to systemd: the properties of units, and their jobs. */
#include "cli/systemd/bus.h"

#include <stdio.h>

#include "base/buffer.h"
#include "cli/host/paths.h"

typedef struct UnitName {
        char text[256];
} UnitName;

static int manager_connect_directly(bool user, sd_bus **bus) {
        CLEANUP(freep) char *home = NULL;
        Error ignored;
        if (service_runtime_home(user, &home, &ignored) < 0 || strpbrk(home, ",;%") ||
            (!user && geteuid() != 0))
                return -EACCES;

        CLEANUP(buffer_release) Buffer address = { 0 };
        CLEANUP(sd_bus_close_unrefp) sd_bus *direct = NULL;
        buffer_printf(&address, "unix:path=%s/systemd/private", home);
        int r = sd_bus_new(&direct);
        if (r >= 0)
                r = sd_bus_set_address(direct, buffer_data(&address));
        if (r >= 0)
                r = sd_bus_start(direct);
        if (r >= 0)
                *bus = TAKE(direct);
        return r;
}

int manager_connect(bool user, sd_bus **bus, Error *error) {
        if (manager_connect_directly(user, bus) >= 0)
                return 0;
        int r = user ? sd_bus_open_user(bus) : sd_bus_open_system(bus);
        if (r < 0)
                return error_set(error, r, "cannot reach %s: %m; is it running?",
                                 user ? "the user's systemd" : "systemd");
        return 0;
}

static UnitName unit_name(const char *name, const char *suffix) {
        UnitName unit;
        (void) snprintf(unit.text, sizeof(unit.text), "%s%s%s", name, suffix ? "." : "",
                        suffix ? suffix : "");
        return unit;
}

static int bus_failure(int code, const sd_bus_error *failure, const UnitName *unit, Error *error) {
        return error_set(error, code, "systemd, on %s: %s", unit->text,
                         failure->message ? failure->message : strerror(-code));
}

int manager_call(sd_bus *bus, Error *error, const char *method, const char *signature, ...) {
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        va_list arguments;
        va_start(arguments, signature);
        int r = sd_bus_call_methodv(bus, SYSTEMD, SYSTEMD_PATH, SYSTEMD_MANAGER, method, &failure, NULL,
                                    signature, arguments);
        va_end(arguments);
        if (r < 0)
                return error_set(error, r, "systemd, on %s: %s", method,
                                 failure.message ? failure.message : strerror(-r));
        return 0;
}

int unit_get_value(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                   const char *property, const char *signature, sd_bus_message **reply, Error *error) {
        UnitName unit = unit_name(name, suffix);
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        CLEANUP(freep) char *path = NULL;
        char full_interface[64];
        (void) snprintf(full_interface, sizeof(full_interface), SYSTEMD ".%s", interface);

        int r = sd_bus_path_encode(SYSTEMD_PATH "/unit", unit.text, &path);
        if (r >= 0)
                r = sd_bus_get_property(bus, SYSTEMD, path, full_interface, property, &failure, reply,
                                        signature);
        return r < 0 ? bus_failure(r, &failure, &unit, error) : 0;
}

static int collect(sd_bus_message *message, Strings *strings, int *count) {
        char type;
        const char *contents;
        int r;
        while ((r = sd_bus_message_peek_type(message, &type, &contents)) > 0) {
                union {
                        const char *text;
                        uint64_t number;
                } value;
                if (contents) {
                        r = sd_bus_message_enter_container(message, type, contents);
                        if (r >= 0)
                                r = collect(message, strings, count);
                        if (r >= 0)
                                r = sd_bus_message_exit_container(message);
                } else {
                        r = sd_bus_message_read_basic(message, type, &value);
                        if (r >= 0 && type == 's' && strings)
                                r = strings_add(strings, value.text);
                        ++*count;
                }
                if (r < 0)
                        break;
        }
        return r;
}

int unit_get_strings(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                     const char *property, const char *signature, Strings *strings, Error *error) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        int r = unit_get_value(bus, name, suffix, interface, property, signature, &reply, error);
        if (r < 0)
                return r;
        int count = 0;
        r = collect(reply, strings, &count);
        return r < 0 ? error_set(error, r, "cannot read %s from systemd: %m", property) : count;
}

int unit_get_text(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                  const char *property, char **value, Error *error) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        int r = unit_get_value(bus, name, suffix, interface, property, "s", &reply, error);
        if (r < 0)
                return r;
        const char *text = "";
        r = sd_bus_message_read_basic(reply, 's', &text);
        if (r < 0)
                return error_set(error, r, "cannot read %s from systemd: %m", property);
        *value = strdup(text);
        return *value ? 0 : error_set(error, -ENOMEM, "%m");
}

int unit_get_number(sd_bus *bus, const char *name, const char *suffix, const char *interface,
                    const char *property, char type, uint64_t *value, Error *error) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        int r = unit_get_value(bus, name, suffix, interface, property, (const char[]){ type, '\0' }, &reply,
                               error);
        if (r < 0)
                return r;
        uint32_t narrow = 0;
        r = sd_bus_message_read_basic(reply, type, type == 't' ? (void *) value : &narrow);
        if (r < 0)
                return error_set(error, r, "cannot read %s from systemd: %m", property);
        if (type != 't')
                *value = narrow;
        return 0;
}

static const char *interface_of(const char *suffix) {
        const char *dot = strrchr(suffix, '.');
        const char *type = dot ? dot + 1 : suffix;
        return streq(type, "socket") ? "Socket" : "Service";
}

int unit_get_state(sd_bus *bus, const char *name, const char *suffix, UnitState *state, Error *error) {
        const struct {
                const char *interface, *property;
                char *text;
        } parts[] = {
                { "Unit", "LoadState", state->load },
                { "Unit", "ActiveState", state->active },
                { "Unit", "SubState", state->sub },
                { interface_of(suffix ? suffix : name), "Result", state->result },
        };
        for (size_t i = 0; i < ELEMENTS(parts); i++) {
                CLEANUP(freep) char *text = NULL;
                int r = unit_get_text(bus, name, suffix, parts[i].interface, parts[i].property, &text, error);
                if (r < 0)
                        return r;
                (void) snprintf(parts[i].text, sizeof(state->load), "%s", text);
        }
        return 0;
}

typedef struct UnitJob {
        const char *path;
        char result[32]; /* empty while it runs */
} UnitJob;

static int job_removed(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
        UnitJob *job = userdata;
        const char *path = NULL;
        const char *result = NULL;
        if (sd_bus_message_read(message, "uoss", NULL, &path, NULL, &result) > 0 && streq(path, job->path))
                (void) snprintf(job->result, sizeof(job->result), "%s", result);
        return 0;
}

int unit_run_job(sd_bus *bus, const char *method, const char *name, const char *suffix, Error *error) {
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        CLEANUP(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
        UnitName unit = unit_name(name, suffix);
        UnitJob job = { .path = "" };

        /* systemd signals the end of a job to whoever asked for it, without a subscription. */
        int r = sd_bus_match_signal(bus, &slot, NULL, SYSTEMD_PATH, SYSTEMD_MANAGER, "JobRemoved",
                                    job_removed, &job);
        if (r >= 0)
                r = sd_bus_call_method(bus, SYSTEMD, SYSTEMD_PATH, SYSTEMD_MANAGER, method, &failure, &reply,
                                       "ss", unit.text, "replace");
        if (r >= 0)
                r = sd_bus_message_read(reply, "o", &job.path);
        while (r >= 0 && job.result[0] == '\0') {
                r = sd_bus_process(bus, NULL);
                if (r == 0)
                        r = sd_bus_wait(bus, UINT64_MAX);
        }
        if (r < 0)
                return bus_failure(r, &failure, &unit, error);
        if (!streq(job.result, "done"))
                return error_set(error, -EIO,
                                 "%s for %s ended with the result \"%s\"; see `journalctl -u %s`", method,
                                 unit.text, job.result, unit.text);
        return 0;
}

int unit_get_processes(sd_bus *bus, const char *unit, sd_bus_message **reply, Error *error) {
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        int r = sd_bus_call_method(bus, SYSTEMD, SYSTEMD_PATH, SYSTEMD_MANAGER, "GetUnitProcesses", &failure,
                                   reply, "s", unit);
        if (r >= 0)
                r = sd_bus_message_enter_container(*reply, 'a', "(sus)");
        if (r < 0)
                return error_set(error, r, "systemd, on %s: %s", unit,
                                 failure.message ? failure.message : strerror(-r));
        return 0;
}
