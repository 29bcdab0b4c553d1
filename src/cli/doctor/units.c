/* Checks what systemd has loaded, what state it is in, and whether that is what the files say. */
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "base/suggest.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/doctor/checks.h"
#include "cli/systemd/journal.h"

#define BACKLOG_MIN 128

static const Part units[] = { SOCKET_UNIT, SERVICE_UNIT };

static const char *suggest_other_name(Exam *exam) {
        CLEANUP(strings_release) Strings names = { 0 };
        Suggestion suggestion = { .typed = exam->name };
        Error ignored;
        (void) service_list(exam->user, &names, &ignored);
        for (size_t i = 0; i < names.count; i++)
                suggestion_offer(&suggestion, names.items[i]);
        if (suggestion.best && !streq(suggestion.best, exam->name))
                return exam_text(exam, "did you mean %s?", suggestion.best);
        return "make the service with `lull new`; `lull status` lists those that exist";
}

static bool check_loaded(Exam *exam, Part part) {
        const char *state = property_text(exam, part, "LoadState");
        const char *unit = exam_text(exam, "%s.%s", exam->name, part_suffix(part));
        if (streq(state, "loaded"))
                return true;
        if (streq(state, "not-found"))
                exam_report(exam, LEVEL_FAILURE, suggest_other_name(exam), "there is no unit %s", unit);
        else if (streq(state, "masked"))
                exam_report(exam, LEVEL_FAILURE, exam_text(exam, "%s unmask %s", exam->systemctl, unit),
                            "%s is masked", unit);
        else
                exam_report(exam, LEVEL_FAILURE,
                            exam_text(exam, "correct the unit, then `%s daemon-reload`", exam->systemctl),
                            "systemd cannot load %s (%s)%s", unit, state,
                            journal_tail(&exam->pool, unit, exam->user, JOURNAL_SPAN));
        return false;
}

/* The name for a number, and for an empty setting the owner of the systemd that makes the socket. */
static void read_socket_owner(Exam *exam) {
        Pool *pool = &exam->pool;
        const char *user = property_text(exam, SOCKET, "SocketUser"),
                   *group = property_text(exam, SOCKET, "SocketGroup");
        Account owner = { .name = user };
        Error ignored;
        (void) account_find(pool, user[0] ? user : exam_text(exam, "%u", exam->user ? geteuid() : 0), &owner,
                            &ignored);
        exam->socket_user = owner.name;
        exam->socket_group =
                group[0] && group_find(group, &owner.gid) < 0 ? group : group_name(pool, owner.gid);
}

bool exam_read_units(Exam *exam) {
        if (!check_loaded(exam, SOCKET_UNIT) || !check_loaded(exam, SERVICE_UNIT))
                return false;

        CLEANUP(strings_release) Strings listeners = { 0 }; /* kinds and addresses in turn */
        property_strings(exam, SOCKET, "Listen", "a(ss)", &listeners);
        if (listeners.count < 2 || !streq(listeners.items[0], "Stream")) {
                exam_report(exam, LEVEL_FAILURE, "use ListenStream= for every listener",
                            "%s.socket does not listen for streams, which HTTP needs", exam->name);
                return false;
        }
        if (property_number(exam, SOCKET, "Accept", 'b')) {
                exam_report(exam, LEVEL_FAILURE, exam_suggest_edit(exam, "socket", "Socket", "Accept=no"),
                            "%s.socket has Accept=yes, but lull takes the listener itself", exam->name);
                return false;
        }
        exam->socket = exam_text(exam, "%s", listeners.items[1]);
        exam->socket_mode = (unsigned) property_number(exam, SOCKET, "SocketMode", 'u');
        exam->listening = streq(property_text(exam, SOCKET_UNIT, "ActiveState"), "active");
        read_socket_owner(exam);
        return true;
}

static void report_closed_socket(Exam *exam) {
        const char *name = exam->name, *result = property_text(exam, SOCKET, "Result");
        const char *start = exam_text(exam, "%s reset-failed %s.service %s.socket && %s start %s.socket",
                                      exam->systemctl, name, name, exam->systemctl, name);
        if (!streq(property_text(exam, SOCKET_UNIT, "ActiveState"), "failed"))
                exam_report(exam, LEVEL_FAILURE,
                            exam_text(exam, "%s enable --now %s.socket", exam->systemctl, name),
                            "%s.socket is not started, so nothing listens", name);
        else if (strstr(result, "limit-hit"))
                exam_report(
                        exam, LEVEL_FAILURE, start,
                        "systemd closed %s.socket for good, because the service woke too often for its rate limit (%s)",
                        name, result);
        else
                exam_report(
                        exam, LEVEL_FAILURE,
                        exam_text(exam, "remove the cause, then `%s`", exam_suggest_restart(exam, "socket")),
                        "%s.socket has failed (%s)%s", name, result,
                        journal_tail(&exam->pool, exam_text(exam, "%s.socket", name), exam->user,
                                     JOURNAL_SPAN));
}

void check_units(Exam *exam) {
        const char *state = property_text(exam, SERVICE_UNIT, "ActiveState"),
                   *result = property_text(exam, SERVICE, "Result");
        if (!exam->listening) {
                report_closed_socket(exam);
                return;
        }
        if (streq(property_text(exam, SOCKET_UNIT, "UnitFileState"), "disabled"))
                exam_report(exam, LEVEL_WARNING,
                            exam_text(exam, "%s enable %s.socket", exam->systemctl, exam->name),
                            "%s.socket is not enabled, so it will be gone after the next boot", exam->name);

        /* Whether it fails again is for the request to show. */
        if (!streq(result, "success"))
                exam_report(exam, LEVEL_WARNING,
                            exam_text(exam, "journalctl%s -u %s.service", exam->user ? " --user" : "",
                                      exam->name),
                            "the last run of %s.service failed (%s)", exam->name, result);
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "%s.socket listens, and %s.service is %s", exam->name,
                            exam->name, streq(state, "inactive") ? "asleep" : state);
}

static void check_rate(Exam *exam, Part part, const char *limit, const char *section, const char *remedy) {
        Usec interval = property_number(exam, part, exam_text(exam, "%sIntervalUSec", limit), 't');
        uint64_t burst = property_number(exam, part, exam_text(exam, "%sBurst", limit), 'u');
        if (interval > 0 && burst > 0)
                exam_report(exam, LEVEL_WARNING, exam_suggest_edit(exam, part_suffix(part), section, remedy),
                            "more than %" PRIu64 " wakes in %s close the socket for good (%sBurst=)", burst,
                            format_span(interval).text, limit);
}

void check_limits(Exam *exam) {
        check_rate(exam, SERVICE_UNIT, "StartLimit", "Unit", "StartLimitIntervalSec=0");
        check_rate(exam, SOCKET, "TriggerLimit", "Socket", "TriggerLimitBurst=0");
        uint64_t backlog = property_number(exam, SOCKET, "Backlog", 'u');
        if (backlog < BACKLOG_MIN)
                exam_report(exam, LEVEL_WARNING, exam_suggest_edit(exam, "socket", "Socket", "Backlog=4096"),
                            "only %" PRIu64
                            " clients can wait for a wake; the proxy answers the rest with 502",
                            backlog);
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "no rate limit can close the socket");
}

static const char *find_file_newer_than_start(Exam *exam, Part part) {
        CLEANUP(strings_release) Strings files = { 0 };
        Usec started = property_number(exam, part, "ActiveEnterTimestamp", 't');
        if (!streq(property_text(exam, part, "ActiveState"), "active"))
                return NULL;
        unit_list_files(exam, part, &files);
        for (size_t i = 0; i < files.count; i++) {
                struct stat status;
                if (stat(files.items[i], &status) == 0 && usec_from_timespec(status.st_mtim) > started)
                        return exam_text(exam, "%s", files.items[i]);
        }
        return NULL;
}

/* NeedDaemonReload overlooks a folder of drop-ins that is newer than the last daemon-reload. */
static bool has_unread_drop_in(Exam *exam, Part part) {
        CLEANUP(strings_release) Strings known = { 0 };
        unit_list_files(exam, part, &known);
        const char *home = exam->user ? pool_parent(&exam->pool, property_text(exam, part, "FragmentPath"))
                                      : "/etc/systemd/system";
        CLEANUP(closedirp)
        DIR *folder = opendir(exam_text(exam, "%s/%s.%s.d", home, exam->name, part_suffix(part)));
        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
                bool unread = entry->d_type == DT_REG && fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
                for (size_t i = 0; i < known.count && unread; i++)
                        unread = !streq(filename_base(known.items[i]), entry->d_name);
                if (unread)
                        return true;
        }
        return false;
}

void check_edits(Exam *exam) {
        for (size_t i = 0; i < ELEMENTS(units); i++) {
                const char *suffix = part_suffix(units[i]), *restart = exam_suggest_restart(exam, suffix);
                const char *newer = find_file_newer_than_start(exam, units[i]);
                if (property_number(exam, units[i], "NeedDaemonReload", 'b') ||
                    has_unread_drop_in(exam, units[i]))
                        exam_report(
                                exam, LEVEL_WARNING,
                                exam_text(exam, "%s daemon-reload && %s", exam->systemctl, restart),
                                "%s.%s was edited, but systemd has not read it again, nor was it restarted",
                                exam->name, suffix);
                else if (newer)
                        exam_report(exam, LEVEL_WARNING, restart,
                                    "%s was edited, but %s.%s was not restarted", newer, exam->name, suffix);
        }
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "the units run as their files say");
}
