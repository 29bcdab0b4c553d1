/* Gathers a service's state from its server, systemd and /proc. */
#include "cli/service/state.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/closed-folders.h"
#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/host/procfs.h"
#include "cli/host/untrusted.h"
#include "cli/service/client.h"
#include "cli/service/image.h"
#include "cli/service/leases.h"
#include "records/comparison.h"
#include "sys/loop.h"

#define ROLLUP_MAX (64 * KIB)

/* The proportional set size, which counts a shared page once across its users. */
static uint64_t process_memory(pid_t pid) {
        CLEANUP(buffer_release) Buffer rollup = { 0 };
        char path[64];
        Error unused;
        (void) snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", pid);
        const char *line = file_read(path, ROLLUP_MAX, &rollup, &unused) < 0
                                   ? NULL
                                   : strstr(buffer_data(&rollup), "\nPss:");
        return line ? strtoull(line + strlen("\nPss:"), NULL, 10) * KIB : 0;
}

static void mark_process(const Processes *all, pid_t pid) {
        ProcessInfo *process = processes_find(all, pid);
        if (process)
                process->marked = true;
}

/* Of the marked processes and their descendants. */
static uint64_t marked_memory(const Processes *all) {
        for (bool grown = true; grown;) {
                grown = false;
                for (ProcessInfo *process = all->items; process < all->items + all->count; process++) {
                        const ProcessInfo *parent = processes_find(all, process->parent);
                        if (!process->marked && parent && parent->marked)
                                process->marked = grown = true;
                }
        }
        uint64_t total = 0;
        for (const ProcessInfo *process = all->items; process < all->items + all->count; process++)
                if (process->marked)
                        total += process_memory(process->pid);
        return total;
}

static uint64_t family_memory(pid_t ancestor) {
        CLEANUP(processes_release) Processes all = { 0 };
        if (processes_read(&all) < 0)
                return MEMORY_UNKNOWN;
        mark_process(&all, ancestor);
        uint64_t total = marked_memory(&all);
        return total > 0 ? total : MEMORY_UNKNOWN;
}

/* A container may have a cgroup of its own, but it descends from a process of the unit. */
static uint64_t app_unit_memory(sd_bus *bus, const char *name, bool user) {
        CLEANUP(strings_release) Strings units = { 0 };
        CLEANUP(processes_release) Processes all = { 0 };
        CLEANUP(pool_release) Pool pool = { 0 };
        leases_find_units(bus, name, user, NULL, &units);
        if (!user && access(image_socket_path(&pool, name), F_OK) == 0)
                (void) strings_add(&units, image_slice(&pool, name));
        if (units.count == 0 || processes_read(&all) < 0)
                return 0;
        for (size_t i = 0; i < units.count; i++) {
                CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
                Error ignored;
                if (unit_get_processes(bus, units.items[i], &reply, &ignored) < 0)
                        continue;
                for (uint32_t pid; sd_bus_message_read(reply, "(sus)", NULL, &pid, NULL) > 0;)
                        mark_process(&all, (pid_t) pid);
        }
        return marked_memory(&all);
}

bool survey_is_awake(const Survey *survey) {
        return survey->status.pid > 0;
}

static int survey_ask(Survey *survey, const char *path, Error *error) {
        survey->asleep_for = FOREVER;
        int r = survey->silent ? client_describe_silence(path, error)
                               : client_status(path, &survey->status, error);
        survey->memory = r >= 0 && survey_is_awake(survey) ? family_memory(survey->status.pid) : 0;
        return r;
}

/* Returns what record_read() does, or another error. The result needs status_release() all the same. */
static int read_status(const char *records, const RecordKind *kind, Status *status) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error unused;
        int r = records ? record_read(records, kind, &text, &unused) : -ENOENT;
        return r < 0 ? r : status_parse(buffer_data(&text), status);
}

static void add_early_rests(Status *status, const Status *rests) {
        for (size_t i = 0; i < status->n_apps; i++)
                for (size_t k = 0; k < rests->n_apps; k++)
                        if (streq(rests->apps[k].name, status->apps[i].name))
                                status->apps[i].rests_because = rests->apps[k].rests_because;
}

typedef struct RulesCheck {
        const Config *config;
        Error *error;
} RulesCheck;

static int rules_check_run(const void *userdata) {
        const RulesCheck *check = userdata;
        return folders_check_all(check->config, check->error) < 0;
}

/* Root reads a site as the owner of the service's records, or before the first wake as a stranger. */
static bool has_unheeded_rules(const Config *config, const char *records, Error *reason) {
        const RulesCheck check = { config, reason };
        if (geteuid() != 0)
                return rules_check_run(&check) > 0;

        CLEANUP(place_close) Place place = PLACE_CLOSED;
        Account account;
        Error unused;
        if (records && place_find(&place, records, &unused) >= 0)
                account = place.account;
        else
                account_stand_in("nobody", &account);
        return account_act(&account, rules_check_run, &check) > 0;
}

int status_pack_absent(const char *state, const char *last_error, const char *config_path,
                       const char *records, Buffer *text) {
        CLEANUP(status_release) Status failures = { 0 };
        CLEANUP(releases_clear) Releases releases = { .records = records, .config_path = config_path };
        CLEANUP(comparison_clear) Comparison comparison = { .degraded = NULL };
        CLEANUP(config_unrefp) Config *config = NULL;
        Error unused;
        CLEANUP(status_release) Status rests = { 0 };
        (void) read_status(records, &record_rests, &rests);
        int r = read_status(records, &record_failures, &failures);
        bool has_release = releases_read(&releases, &unused) >= 0;
        const char *degraded = releases.refusal.reason;
        if (config_path && has_release) {
                comparison_make_outside(&comparison, &releases);
                degraded = comparison.degraded;
                config = config_ref(releases.live.config);
        } else if (config_path)
                (void) config_load_without_roots(config_path, &config, &unused);
        if (records && streq(state, "asleep") && record_exists(records, &record_pause))
                state = "paused";

        /* A deploy goes by the config on disk. */
        const Config *next = comparison.disk.config ? comparison.disk.config : config;
        Error unheeded;
        if (!degraded && next && r != -EACCES && has_unheeded_rules(next, records, &unheeded))
                degraded = unheeded.text;

        AppStatus apps[CONFIG_APPS_MAX];
        Status status = { .state = state,
                          .last_error = last_error,
                          .degraded = degraded,
                          .release = releases.live.folder,
                          .previous_release = releases.live.previous,
                          .release_link = next ? next->server.release_link : NULL,
                          .last_request = FOREVER,
                          .sleeps_in = FOREVER,
                          .apps = config ? apps : failures.apps,
                          .n_apps = config ? config->n_apps : failures.n_apps };
        for (size_t i = 0; config && i < config->n_apps; i++) {
                apps[i] =
                        (AppStatus){ .name = config->apps[i].name, .state = "asleep", .sleeps_in = FOREVER };
                for (size_t k = 0; k < failures.n_apps; k++)
                        if (streq(failures.apps[k].name, apps[i].name))
                                apps[i] = failures.apps[k];
        }
        if (status.n_apps == 0 && !config) {
                status.apps = rests.apps;
                status.n_apps = rests.n_apps;
        }
        add_early_rests(&status, &rests);
        status_pack(&status, text);
        return buffer_error(text) < 0 ? -ENOMEM : r == -EACCES;
}

static int survey_set(Survey *survey, const char *state, const char *last_error, const char *config_path,
                      const char *records, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = status_pack_absent(state, last_error, config_path, records, &text);
        survey->barred = r > 0;
        if (r >= 0)
                r = status_parse(buffer_data(&text), &survey->status);
        return r < 0 ? error_set(error, r, "%m") : 0;
}

/* Whether a server could have had its control socket here. systemd removes a service's folder with it. */
static bool could_be_control(const char *path) {
        struct stat status;
        if (stat(path, &status) == 0)
                return S_ISSOCK(status.st_mode);
        CLEANUP(freep) char *folder = strndup(path, (size_t) (filename_base(path) - path));
        return (folder && (folder[0] == '\0' || folder_check(folder) == 0)) ||
               fnmatch("*/lull/*/control", path, 0) == 0;
}

int survey_control(Survey *survey, const char *path, Error *error) {
        int r = survey_ask(survey, path, error);
        if (r != -ESRCH || !could_be_control(path))
                return r;
        report_failure("%s, so the service is taken to be asleep", error->text);
        CLEANUP(freep) char *records = records_beside_control(path);
        return survey_set(survey, "asleep", NULL, NULL, records, error);
}

/* What systemd says. */
typedef struct Units {
        UnitState socket, service;
        uint64_t pid, inactive_since;
} Units;

static int units_read(Units *units, sd_bus *bus, const char *name, Error *error) {
        int r = unit_get_state(bus, name, "socket", &units->socket, error);
        if (r >= 0)
                r = unit_get_state(bus, name, "service", &units->service, error);
        if (r >= 0)
                r = unit_get_number(bus, name, "service", "Service", "MainPID", 'u', &units->pid, error);
        if (r >= 0)
                r = unit_get_number(bus, name, "service", "Unit", "InactiveEnterTimestampMonotonic", 't',
                                    &units->inactive_since, error);
        return r;
}

/* Names the state of a service without a process. `reason` is left alone if nothing is wrong. */
static const char *units_judge(const Units *units, const char *name, bool user, Error *reason) {
        const char *scope = user ? "--user " : "";
        if (streq(units->socket.active, "failed")) {
                error_format(reason, 0, "%s.socket has failed (%s); try `lull doctor %s%s`", name,
                             units->socket.result, scope, name);
                return "failed";
        }
        if (!streq(units->socket.active, "active")) {
                error_format(reason, 0,
                             "%s.socket is not listening; `systemctl %senable --now %s.socket` starts it",
                             name, scope, name);
                return "stopped";
        }
        if (streq(units->service.active, "failed") || after_prefix(units->service.sub, "auto-restart")) {
                error_format(reason, 0, "the server has failed (%s); see `journalctl %s-u %s`",
                             units->service.result, scope, name);
                return "failed";
        }
        return "asleep";
}

static int find_records(const char *name, bool user, char **records, Error *error) {
        CLEANUP(freep) char *folder = NULL;
        int r = service_state_folder(name, user, &folder, error);
        if (r < 0)
                return r;
        *records = filename_absolute(folder, RECORDS_SUBFOLDER);
        return *records ? 0 : error_set(error, -ENOMEM, "%m");
}

static int survey_absent(Survey *survey, sd_bus *bus, const Units *units, bool user, Error *error) {
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(freep) char *path = NULL;
        CLEANUP(freep) char *records = NULL;
        int r = service_config_path(survey->name, user, &path, error);
        if (r >= 0)
                r = find_records(survey->name, user, &records, error);
        if (r < 0)
                return r;

        Error reason = { "" };
        const char *state = units_judge(units, survey->name, user, &reason);
        if (streq(state, "asleep") && units->inactive_since > 0)
                survey->asleep_for = loop_now() - MIN(units->inactive_since, loop_now());

        /* Another user may be unable to reach what the service can. */
        bool sees_all = user || geteuid() == 0;
        if (config_load(path, &config, error) == -EINVAL && sees_all && streq(units->socket.active, "active"))
                reason = *error;

        /* A server whose config is wrong ends its restarts by a clean exit, with the mistake as its last
         * word. */
        CLEANUP(freep) char *last_word = NULL;
        if (reason.text[0] &&
            unit_get_text(bus, survey->name, "service", "Service", "StatusText", &last_word, error) >= 0 &&
            last_word[0] && after_prefix(reason.text, last_word))
                state = "failed";
        return survey_set(survey, state, reason.text[0] ? reason.text : NULL, path, records, error);
}

int survey_service(Survey *survey, sd_bus *bus, const char *name, bool user, Error *error) {
        CLEANUP(freep) char *control = NULL;
        int r = service_control_path(name, user, &control, error);
        if (r < 0)
                return r;
        survey->name = name;
        Error silence;
        int asked = survey_ask(survey, control, &silence);
        if (survey->memory != MEMORY_UNKNOWN)
                survey->memory += app_unit_memory(bus, name, user);
        if (asked >= 0)
                return 0;

        Units units = { 0 };
        r = units_read(&units, bus, name, error);
        if (r < 0)
                return r;
        if (streq(units.socket.load, "not-found"))
                return service_refuse_unknown(name, user, error);
        if (units.pid == 0)
                return survey_absent(survey, bus, &units, user, error);

        /* It is coming, going, stuck, or not ours to ask. The records know its release, but not its apps. */
        CLEANUP(freep) char *records = NULL;
        r = find_records(name, user, &records, error);
        if (r < 0)
                return r;
        const char *state = streq(units.service.active, "deactivating") ? "draining" : "serving";
        r = survey_set(survey, asked == -ETIMEDOUT ? "failed" : state, asked == -ESRCH ? NULL : silence.text,
                       NULL, records, error);
        survey->status.n_apps = 0;
        survey->partial = true;
        survey->barred = asked == -EACCES || asked == -EPERM;
        survey->status.pid = (pid_t) units.pid;
        if (unit_get_number(bus, name, "service", "Service", "MemoryCurrent", 't', &survey->memory,
                            &silence) < 0)
                survey->memory = MEMORY_UNKNOWN;
        return r;
}

void survey_release(Survey *survey) {
        status_release(&survey->status);
}
