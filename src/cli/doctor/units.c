/* Checks what systemd has loaded, what state it is in, and whether that is what the files say. */
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "base/suggest.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/doctor/doctor.h"
#include "cli/systemd/journal.h"

#define BACKLOG_MIN 128

static const Part units[] = { SOCKET_UNIT, SERVICE_UNIT };

static const char *suggest_other_name(Doctor *doctor) {
        CLEANUP(strings_release) Strings names = { 0 };
        Suggestion suggestion = { .typed = doctor->name };
        Error ignored;
        (void) service_list(doctor->user, &names, &ignored);
        for (size_t i = 0; i < names.count; i++)
                suggestion_offer(&suggestion, names.items[i]);
        if (suggestion.best && !streq(suggestion.best, doctor->name))
                return doctor_text(doctor, "did you mean %s?", suggestion.best);
        return "make the service with `lull new`; `lull status` lists those that exist";
}

static bool check_loaded(Doctor *doctor, Part part) {
        const char *state = property_text(doctor, part, "LoadState");
        const char *unit = doctor_text(doctor, "%s.%s", doctor->name, part_suffix(part));
        if (streq(state, "loaded"))
                return true;
        if (streq(state, "not-found"))
                doctor_report(doctor, LEVEL_FAILURE, suggest_other_name(doctor), "there is no unit %s", unit);
        else if (streq(state, "masked"))
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "%s unmask %s", doctor->systemctl, unit), "%s is masked",
                              unit);
        else
                doctor_report(
                        doctor, LEVEL_FAILURE,
                        doctor_text(doctor, "correct the unit, then `%s daemon-reload`", doctor->systemctl),
                        "systemd cannot load %s (%s)%s", unit, state,
                        journal_tail(&doctor->pool, unit, doctor->user, journal_ago(JOURNAL_SPAN)));
        return false;
}

/* The name for a number, and for an empty setting the owner of the systemd that makes the socket. */
static void read_socket_owner(Doctor *doctor) {
        Pool *pool = &doctor->pool;
        const char *user = property_text(doctor, SOCKET, "SocketUser"),
                   *group = property_text(doctor, SOCKET, "SocketGroup");
        Account owner = { .name = user };
        Error ignored;
        (void) account_find(pool, user[0] ? user : doctor_text(doctor, "%u", doctor->user ? geteuid() : 0),
                            &owner, &ignored);
        doctor->socket_user = owner.name;
        doctor->socket_group =
                group[0] && group_find(group, &owner.gid) < 0 ? group : group_name(pool, owner.gid);
}

bool doctor_read_units(Doctor *doctor) {
        if (!check_loaded(doctor, SOCKET_UNIT) || !check_loaded(doctor, SERVICE_UNIT))
                return false;

        CLEANUP(strings_release) Strings listeners = { 0 }; /* kinds and addresses in turn */
        property_strings(doctor, SOCKET, "Listen", "a(ss)", &listeners);
        if (listeners.count < 2 || !streq(listeners.items[0], "Stream")) {
                doctor_report(doctor, LEVEL_FAILURE, "use ListenStream= for every listener",
                              "%s.socket does not listen for streams, which HTTP needs", doctor->name);
                return false;
        }
        if (property_number(doctor, SOCKET, "Accept", 'b')) {
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_suggest_edit(doctor, "socket", "Socket", "Accept=no"),
                              "%s.socket has Accept=yes, but lull takes the listener itself", doctor->name);
                return false;
        }
        doctor->socket = doctor_text(doctor, "%s", listeners.items[1]);
        doctor->socket_mode = (unsigned) property_number(doctor, SOCKET, "SocketMode", 'u');
        doctor->listening = streq(property_text(doctor, SOCKET_UNIT, "ActiveState"), "active");
        read_socket_owner(doctor);
        return true;
}

static void report_closed_socket(Doctor *doctor) {
        const char *name = doctor->name, *result = property_text(doctor, SOCKET, "Result");
        const char *start = doctor_text(doctor, "%s reset-failed %s.service %s.socket && %s start %s.socket",
                                        doctor->systemctl, name, name, doctor->systemctl, name);
        if (!streq(property_text(doctor, SOCKET_UNIT, "ActiveState"), "failed"))
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "%s enable --now %s.socket", doctor->systemctl, name),
                              "%s.socket is not started, so nothing listens", name);
        else if (strstr(result, "limit-hit"))
                doctor_report(
                        doctor, LEVEL_FAILURE, start,
                        "systemd closed %s.socket for good, because the service woke too often for its rate limit (%s)",
                        name, result);
        else
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "remove the cause, then `%s`",
                                          doctor_suggest_restart(doctor, "socket")),
                              "%s.socket has failed (%s)%s", name, result,
                              journal_tail(&doctor->pool, doctor_text(doctor, "%s.socket", name),
                                           doctor->user, journal_ago(JOURNAL_SPAN)));
}

void check_units(Doctor *doctor) {
        const char *state = property_text(doctor, SERVICE_UNIT, "ActiveState"),
                   *result = property_text(doctor, SERVICE, "Result");
        if (!doctor->listening) {
                report_closed_socket(doctor);
                return;
        }
        if (streq(property_text(doctor, SOCKET_UNIT, "UnitFileState"), "disabled"))
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_text(doctor, "%s enable %s.socket", doctor->systemctl, doctor->name),
                              "%s.socket is not enabled, so it will be gone after the next boot",
                              doctor->name);

        /* Whether it fails again is for the request to show. */
        if (!streq(result, "success"))
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_text(doctor, "journalctl%s -u %s.service", doctor->user ? " --user" : "",
                                          doctor->name),
                              "the last run of %s.service failed (%s)", doctor->name, result);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "%s.socket listens, and %s.service is %s", doctor->name,
                              doctor->name, streq(state, "inactive") ? "asleep" : state);
}

static void check_rate(Doctor *doctor, Part part, const char *limit, const char *section,
                       const char *remedy) {
        Usec interval = property_number(doctor, part, doctor_text(doctor, "%sIntervalUSec", limit), 't');
        uint64_t burst = property_number(doctor, part, doctor_text(doctor, "%sBurst", limit), 'u');
        if (interval > 0 && burst > 0)
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_suggest_edit(doctor, part_suffix(part), section, remedy),
                              "more than %" PRIu64 " wakes in %s close the socket for good (%sBurst=)", burst,
                              format_span(interval).text, limit);
}

void check_limits(Doctor *doctor) {
        check_rate(doctor, SERVICE_UNIT, "StartLimit", "Unit", "StartLimitIntervalSec=0");
        check_rate(doctor, SOCKET, "TriggerLimit", "Socket", "TriggerLimitBurst=0");
        uint64_t backlog = property_number(doctor, SOCKET, "Backlog", 'u');
        if (backlog < BACKLOG_MIN)
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_suggest_edit(doctor, "socket", "Socket", "Backlog=4096"),
                              "only %" PRIu64
                              " clients can wait for a wake; the proxy answers the rest with 502",
                              backlog);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "no rate limit can close the socket");
}

static const char *find_file_newer_than_start(Doctor *doctor, Part part) {
        CLEANUP(strings_release) Strings files = { 0 };
        Usec started = property_number(doctor, part, "ActiveEnterTimestamp", 't');
        if (!streq(property_text(doctor, part, "ActiveState"), "active"))
                return NULL;
        unit_list_files(doctor, part, &files);
        for (size_t i = 0; i < files.count; i++) {
                struct stat status;
                if (stat(files.items[i], &status) == 0 && usec_from_timespec(status.st_mtim) > started)
                        return doctor_text(doctor, "%s", files.items[i]);
        }
        return NULL;
}

/* NeedDaemonReload overlooks a folder of drop-ins that is newer than the last daemon-reload. */
static bool has_unread_drop_in(Doctor *doctor, Part part) {
        CLEANUP(strings_release) Strings known = { 0 };
        unit_list_files(doctor, part, &known);
        const char *home = doctor->user
                                   ? pool_parent(&doctor->pool, property_text(doctor, part, "FragmentPath"))
                                   : "/etc/systemd/system";
        CLEANUP(closedirp)
        DIR *folder = opendir(doctor_text(doctor, "%s/%s.%s.d", home, doctor->name, part_suffix(part)));
        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
                bool unread = entry->d_type == DT_REG && fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
                for (size_t i = 0; i < known.count && unread; i++)
                        unread = !streq(filename_base(known.items[i]), entry->d_name);
                if (unread)
                        return true;
        }
        return false;
}

void check_edits(Doctor *doctor) {
        for (size_t i = 0; i < ELEMENTS(units); i++) {
                const char *suffix = part_suffix(units[i]), *restart = doctor_suggest_restart(doctor, suffix);
                const char *newer = find_file_newer_than_start(doctor, units[i]);
                if (property_number(doctor, units[i], "NeedDaemonReload", 'b') ||
                    has_unread_drop_in(doctor, units[i]))
                        doctor_report(
                                doctor, LEVEL_WARNING,
                                doctor_text(doctor, "%s daemon-reload && %s", doctor->systemctl, restart),
                                "%s.%s was edited, but systemd has not read it again, nor was it restarted",
                                doctor->name, suffix);
                else if (newer)
                        doctor_report(doctor, LEVEL_WARNING, restart,
                                      "%s was edited, but %s.%s was not restarted", newer, doctor->name,
                                      suffix);
        }
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "the units run as their files say");
}
