/* A named service: where its files are, and what systemd says about its units. */
#include "cli/service.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>

#include "base/filesystem.h"
#include "base/suggest.h"
#include "cli/host/systemd.h"

typedef struct UnitName {
        char text[256];
} UnitName;

bool service_name_is_valid(const char *name) {
        for (const char *letter = name; *letter; letter++)
                if (!isalnum((unsigned char) *letter) && !strchr("-_", *letter))
                        return false;
        return isalnum((unsigned char) name[0]) && strlen(name) <= SERVICE_NAME_MAX;
}

static PRINTF(3, 4) int make_path(char **path, Error *error, const char *format, ...) {
        Buffer text = { 0 };
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&text, format, arguments);
        va_end(arguments);
        *path = buffer_steal(&text);
        return *path ? 0 : error_set(error, -ENOMEM, "%m");
}

static const char *folder_from_environment(const char *variable) {
        const char *value = getenv(variable);
        return value && value[0] == '/' ? value : NULL;
}

int service_config_home(bool user, char **folder, Error *error) {
        const char *chosen = user ? folder_from_environment("XDG_CONFIG_HOME") : LULL_SYSCONFDIR;
        if (chosen)
                return make_path(folder, error, "%s", chosen);
        const char *home = folder_from_environment("HOME");
        if (!home)
                return error_set(error, -ENXIO, "--user needs $HOME or $XDG_CONFIG_HOME; set one of them");
        return make_path(folder, error, "%s/.config", home);
}

int service_runtime_home(bool user, char **folder, Error *error) {
        const char *chosen = user ? folder_from_environment("XDG_RUNTIME_DIR") : "/run";
        if (!chosen)
                return error_set(error, -ENXIO,
                                 "--user needs $XDG_RUNTIME_DIR; log in as that user, not by su");
        return make_path(folder, error, "%s", chosen);
}

int service_check_name(const char *name, Error *error) {
        if (service_name_is_valid(name))
                return 0;
        return error_set(error, -EINVAL,
                         "\"%s\" is not a service name, which has up to %d letters, digits, - and _", name,
                         SERVICE_NAME_MAX);
}

int service_config_path(const char *name, bool user, char **path, Error *error) {
        CLEANUP(freep) char *home = NULL;
        int r = service_check_name(name, error);
        if (r >= 0)
                r = service_config_home(user, &home, error);
        return r < 0 ? r : make_path(path, error, "%s/lull/%s.conf", home, name);
}

int service_control_path(const char *name, bool user, char **path, Error *error) {
        CLEANUP(freep) char *home = NULL;
        int r = service_check_name(name, error);
        if (r >= 0)
                r = service_runtime_home(user, &home, error);
        return r < 0 ? r : make_path(path, error, "%s/lull/%s/control", home, name);
}

int service_state_folder(const char *name, bool user, char **folder, Error *error) {
        if (!user)
                return make_path(folder, error, "/var/lib/lull/%s", name);

        /* Since version 254, systemd keeps a user's state apart from their configuration. */
        const char *home = folder_from_environment("HOME"),
                   *state_home = folder_from_environment("XDG_STATE_HOME");
        CLEANUP(freep) char *apart = NULL, *config_home = NULL;
        int r = state_home ? make_path(&apart, error, "%s/lull/%s", state_home, name)
                           : make_path(&apart, error, "%s/.local/state/lull/%s", home ? home : "", name);
        if (r >= 0 && folder_check(apart) == 0) {
                *folder = TAKE(apart);
                return 0;
        }
        if (r >= 0)
                r = service_config_home(user, &config_home, error);
        return r < 0 ? r : make_path(folder, error, "%s/lull/%s", config_home, name);
}

int service_list(bool user, Strings *names, Error *error) {
        CLEANUP(freep) char *home = NULL;
        CLEANUP(freep) char *folder = NULL;
        int r = service_config_home(user, &home, error);
        if (r >= 0)
                r = make_path(&folder, error, "%s/lull", home);
        if (r < 0)
                return r;

        struct dirent **entries = NULL;
        int count = scandir(folder, &entries, NULL, alphasort);
        if (count < 0)
                return errno == ENOENT ? 0 : error_set(error, negative_errno(), "cannot list %s: %m", folder);
        for (int i = 0; i < count; i++) {
                char *name = entries[i]->d_name;
                char *ending = strrchr(name, '.');
                if (r >= 0 && ending && streq(ending, ".conf")) {
                        *ending = '\0';
                        r = service_name_is_valid(name) ? strings_add(names, name) : 0;
                }
                free(entries[i]);
        }
        free(entries);
        return r < 0 ? error_set(error, r, "%m") : 0;
}

int service_refuse_unknown(const char *name, bool user, Error *error) {
        CLEANUP(strings_release) Strings names = { 0 };
        Suggestion suggestion = { .typed = name };
        (void) service_list(user, &names, error);
        for (size_t i = 0; i < names.count; i++)
                if (!streq(names.items[i], name))
                        suggestion_offer(&suggestion, names.items[i]);
        if (suggestion.best)
                return error_set(error, -ENOENT, "there is no service %s; did you mean %s?", name,
                                 suggestion.best);
        return error_set(error, -ENOENT,
                         "there is no service %s; `lull status` lists them and `lull new` makes one", name);
}

static int manager_connect_directly(bool user, sd_bus **bus) {
        const char *home = user ? folder_from_environment("XDG_RUNTIME_DIR") : "/run";
        if (!home || strpbrk(home, ",;%") || (!user && geteuid() != 0))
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
        (void) snprintf(unit.text, sizeof(unit.text), "%s.%s", name, suffix);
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

int unit_get_state(sd_bus *bus, const char *name, const char *suffix, UnitState *state, Error *error) {
        const struct {
                const char *interface, *property;
                char *text;
        } parts[] = {
                { "Unit", "LoadState", state->load },
                { "Unit", "ActiveState", state->active },
                { "Unit", "SubState", state->sub },
                { streq(suffix, "socket") ? "Socket" : "Service", "Result", state->result },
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

int unit_get_processes(sd_bus *bus, const char *name, sd_bus_message **reply, Error *error) {
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        UnitName unit = unit_name(name, "service");
        int r = sd_bus_call_method(bus, SYSTEMD, SYSTEMD_PATH, SYSTEMD_MANAGER, "GetUnitProcesses", &failure,
                                   reply, "s", unit.text);
        if (r >= 0)
                r = sd_bus_message_enter_container(*reply, 'a', "(sus)");
        return r < 0 ? bus_failure(r, &failure, &unit, error) : 0;
}

int service_refresh_secrets(const char *name, bool user, Error *error) {
        CLEANUP(freep) char *path = NULL;
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        int r = make_path(&path, error, "/etc/systemd/system/%s." SECRETS_SUFFIX, name);
        if (r < 0 || user || geteuid() != 0 || access(path, F_OK) < 0)
                return r;
        r = manager_connect(user, &bus, error);
        if (r >= 0)
                r = unit_run_job(bus, "StartUnit", name, SECRETS_SUFFIX, error);
        if (r == -EIO)
                return error_set(
                        error, r,
                        "an --env-file of %s is missing or cannot be read; `journalctl -u %s." SECRETS_SUFFIX
                        "` names it",
                        name, name);
        return r;
}
