/* lull drill: shows whether a server loses requests when it restarts, reloads or exits for idleness.
 *
 * A drill learns the normal answer, and then runs its cycles. Each opens the slow transfers, acts, waits for
 * evidence and for answers to resume, ends the transfers, and lets the traffic settle. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/value.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/drill/detector.h"
#include "cli/drill/html-report.h"
#include "cli/drill/report.h"
#include "cli/drill/traffic.h"
#include "cli/host/paths.h"
#include "cli/systemd/bus.h"
#include "cli/verbs.h"
#include "proto/fields.h"

#define TICK (5 * MSEC)
#define EVIDENCE_INTERVAL (20 * MSEC)
#define PROGRESS_INTERVAL (100 * MSEC)

/* A scan lasts this long at least. It ends a moment after the last client has closed a connection, so that a
 * process which served only that connection is gone. */
#define SCAN_TIME (100 * MSEC)
#define SCAN_TAIL (30 * MSEC)

/* Failed requests show that something has happened. This is the wait for better evidence than that. */
#define EVIDENCE_AFTER_FAILURE SECOND

/* How long a part of the answer must stay the same to count as constant: before the first action, which
 * rules out a clock that shows seconds, and after each, while old and new workers may take turns. */
#define FIRST_CONSTANT_TIME (2 * SECOND)
#define CONSTANT_TIME (500 * MSEC)

enum {
        SCANS_MAX = 5,
        COMMAND_OUTPUT_SHOWN = 2000,
};

typedef struct Drill {
        const DrillOptions *options;
        Record *record;
        Error *error;
        sd_bus *bus; /* only for a service */
        Address listener;
        RestartDetector detector;
        Traffic *traffic;
        Usec progress_shown;

        /* Where the server's processes may be out of sight, a change in its answer is evidence. */
        bool watches_answer;
        PartSet varying;        /* the parts that have changed without an action */
        Usec at_rest_since;     /* the watch began, or the effect of the last action ended */
        Usec last_change;       /* when an action last changed the answer, or the watch began */
        Usec longest_unchanged; /* between two such times */
} Drill;

static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
        interrupted = true;
}

static Usec now(const Drill *drill) {
        return record_clock(drill->record);
}

static uint64_t count_failed(const Drill *drill) {
        return record_progress(drill->record).tally.failed;
}

/* Every wait goes through here, which is what bounds it. */
static int tick(Drill *drill, const char *activity) {
        if (interrupted)
                return error_set(drill->error, -EINTR, "interrupted while %s", activity);
        if (now(drill) >= drill->options->time_limit)
                return error_set(drill->error, -ETIME,
                                 "the time limit of %s ran out while %s; see --time-limit",
                                 format_span(drill->options->time_limit).text, activity);
        if (traffic_error(drill->traffic) < 0)
                return error_set(drill->error, traffic_error(drill->traffic), "cannot send requests: %m");

        if (now(drill) - drill->progress_shown >= PROGRESS_INTERVAL) {
                drill->progress_shown = now(drill);
                progress_show(drill->options, drill->record, activity);
        }
        usleep(TICK);
        return 0;
}

static int wait_until(Drill *drill, Usec time, const char *activity) {
        int r = 0;
        while (r >= 0 && now(drill) < time)
                r = tick(drill, activity);
        return r;
}

/* Waits until each client has finished a request that it sent from now on. */
static int wait_for_every_client(Drill *drill) {
        Usec since = now(drill);
        int r = 0;
        while (r >= 0 && !traffic_has_passed(drill->traffic, since))
                r = tick(drill, "sending traffic");
        return r;
}

/* Finding the server. */

/* The first ListenStream= of the socket unit. */
static int read_service_listener(Drill *drill) {
        const char *name = drill->options->name;
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        int r = unit_get_value(drill->bus, name, "socket", "Socket", "Listen", "a(ss)", &reply, drill->error);
        if (r < 0)
                return r;

        const char *kind, *address;
        r = sd_bus_message_enter_container(reply, 'a', "(ss)");
        while (r >= 0 && (r = sd_bus_message_read(reply, "(ss)", &kind, &address)) > 0)
                if (streq(kind, "Stream"))
                        return address_parse(address, &drill->listener, drill->error);
        if (r < 0)
                return error_set(drill->error, r, "cannot ask systemd where %s.socket listens: %m", name);
        return error_set(drill->error, -ENOENT,
                         "%s.socket has no ListenStream=, so it is no HTTP server's socket", name);
}

static int find_service(Drill *drill) {
        const DrillOptions *options = drill->options;
        const char *name = options->name;
        UnitState state;
        int r = manager_connect(options->user, &drill->bus, drill->error);
        if (r >= 0)
                r = unit_get_state(drill->bus, name, "socket", &state, drill->error);
        if (r < 0)
                return r;
        if (streq(state.load, "not-found"))
                return error_set(
                        drill->error, -ENOENT,
                        "there is no unit %s.socket; for a server without one, use --exec with --url or --socket",
                        name);
        if (!streq(state.active, "active"))
                return error_set(drill->error, -ENOTCONN,
                                 "%s.socket is %s; run `systemctl %sstart %s.socket` first", name,
                                 state.active, options->user ? "--user " : "", name);
        return read_service_listener(drill);
}

static int find_listener(Drill *drill) {
        const DrillOptions *options = drill->options;
        if (options->name)
                return find_service(drill);
        if (options->socket)
                return address_parse(options->socket, &drill->listener, drill->error);
        drill->listener = options->url_address;
        return 0;
}

/* What systemd says; 0 for a server that is no service. */
static pid_t main_process(const Drill *drill) {
        uint64_t pid = 0;
        Error ignored;
        if (drill->bus)
                (void) unit_get_number(drill->bus, drill->options->name, "service", "Service", "MainPID", 'u',
                                       &pid, &ignored);
        return (pid_t) pid;
}

static int learn_normal_status(Drill *drill) {
        const DrillOptions *options = drill->options;
        while (record_progress(drill->record).tally.requests == 0) {
                const char *why = traffic_why_unanswered(drill->traffic);
                if (why)
                        return error_set(
                                drill->error, -ETIMEDOUT,
                                "%s gave no answer within %s (%s); start the server, or raise --timeout",
                                options->url, format_span(options->timeout).text, why);
                int r = tick(drill, "waiting for the first answer");
                if (r < 0)
                        return r;
        }

        int status = record_progress(drill->record).normal_status;
        if (status == 0)
                return error_set(drill->error, -EIO,
                                 "the first request failed (%s), so there is no traffic to drill with",
                                 drill->record->failures[0].detail);
        if (status_means_broken(status))
                return error_set(
                        drill->error, -EIO,
                        "the server answers %d %s before any action; repair it, or choose another --path",
                        status, status_phrase(status));
        return 0;
}

/* Lets every client notice what the last action did, and meanwhile finds the processes for the next. */
static int scan_once(Drill *drill) {
        Progress progress = record_progress(drill->record);
        int r = detector_begin_scan(&drill->detector, main_process(drill), &progress);
        if (r < 0)
                return error_set(drill->error, r, "cannot list the processes in /proc: %m");

        Usec since = now(drill);
        r = wait_for_every_client(drill);
        Usec end = MAX(since + SCAN_TIME, now(drill) + SCAN_TAIL);
        if (r >= 0)
                r = wait_until(drill, end, "sending traffic");
        if (r >= 0)
                detector_end_scan(&drill->detector);
        return r;
}

/* A server that leaves by itself during the scan, as for a short idle timeout, has a successor to find. */
static int scan(Drill *drill) {
        int r = scan_once(drill);
        for (int i = 1; r >= 0 && i < SCANS_MAX && drill->detector.outdated; i++)
                r = scan_once(drill);
        return r;
}

static bool service_sleeps_on(const Drill *drill) {
        UnitState state;
        Error ignored;
        return drill->bus && drill->detector.server.count == 0 &&
               unit_get_state(drill->bus, drill->options->name, "service", &state, &ignored) >= 0 &&
               streq(state.active, "inactive");
}

static int check_traffic_arrives(Drill *drill) {
        const DrillOptions *options = drill->options;
        if (drill_has_proxy(options) &&
            (detector_saw_no_traffic(&drill->detector) || service_sleeps_on(drill)))
                return error_set(
                        drill->error, -ENXIO,
                        "no traffic reaches %s: something else answers %s; check the proxy's route and cache",
                        address_format(&drill->listener).text, options->url);
        return 0;
}

/* The answer as evidence. */

static PartSet constant_parts_changed_since(Drill *drill, Usec time) {
        if (!drill->watches_answer)
                return 0;
        return record_parts_changed_since(drill->record, time) & ~drill->varying;
}

static void note_varying_parts(Drill *drill) {
        drill->varying |= constant_parts_changed_since(drill, drill->at_rest_since);
}

static int watch_answer_if_needed(Drill *drill) {
        bool sees_server = drill->detector.server.count > 0 && !drill_has_only_url(drill->options);
        if (sees_server || drill->watches_answer || drill->options->trust_action)
                return 0;

        drill->watches_answer = true;
        drill->at_rest_since = drill->last_change = now(drill);
        int r = wait_until(drill, now(drill) + FIRST_CONSTANT_TIME,
                           "learning what is constant in the answer");
        return r < 0 ? r : scan(drill);
}

/* Otherwise the tail of one change would pass for the next. A part that never comes to rest is given up. */
static int wait_for_constant_answer(Drill *drill, const Cycle *cycle) {
        if (constant_parts_changed_since(drill, cycle->started) == 0)
                return 0;

        int r = wait_for_every_client(drill);
        Usec deadline = usec_add(now(drill), MAX(drill->options->timeout, CONSTANT_TIME));
        while (r >= 0) {
                PartSet restless = constant_parts_changed_since(drill, now(drill) - CONSTANT_TIME);
                if (restless == 0)
                        break;
                if (now(drill) > deadline)
                        drill->varying |= restless;
                r = tick(drill, "waiting for the answer to stop changing");
        }
        return r;
}

static void describe_changed_parts(Drill *drill, Cycle *cycle, PartSet parts) {
        snprintf(cycle->evidence, sizeof(cycle->evidence), "%s changed",
                 record_name_part(drill->record, parts).text);
}

/* A slow clock is constant for a while too. So the last step is a control without an action, twice as long as
 * the answer ever stayed the same. A part that changes then was no evidence. */
static int verify_changed_answers(Drill *drill) {
        Record *record = drill->record;
        PartSet relied_on = 0;
        for (size_t i = 0; i < record->n_cycles; i++)
                relied_on |= record->cycles[i].changed_parts;
        if (relied_on == 0)
                return 0;

        int r = wait_until(drill, drill->last_change + 2 * drill->longest_unchanged,
                           "checking that the answer stays the same without an action");
        if (r < 0)
                return r;
        note_varying_parts(drill);

        for (Cycle *cycle = record->cycles; cycle < record->cycles + record->n_cycles; cycle++) {
                if (cycle->changed_parts == 0)
                        continue;
                PartSet trusted = cycle->changed_parts & ~drill->varying;
                if (trusted != 0) {
                        describe_changed_parts(drill, cycle, trusted);
                        continue;
                }
                cycle->evidence[0] = '\0';
                cycle->complete = false;
                record->n_completed--;
                r = error_set(drill->error, -ESRCH,
                              "the action changed nothing that can be seen: %s also changes without it; "
                              "let the server name its release in a field, or add --trust-action",
                              record_name_part(record, cycle->changed_parts).text);
        }
        return r;
}

/* The actions. */

typedef struct Command {
        pid_t pid; /* 0 once it has ended */
        bool leads_group;
        int output;
        char label[256];
} Command;

/* Kills it if it still runs. What a command that has ended left in the background stays. */
static void command_release(Command *command) {
        if (command->pid > 0 && kill(command->leads_group ? -command->pid : command->pid, SIGKILL) == 0)
                (void) waitpid(command->pid, NULL, 0);
        closep(&command->output);
}

static int command_spawn(Command *command, const char *const *arguments) {
        /* Not a pipe: a server that the command leaves running inherits this, and would die of SIGPIPE. */
        command->output = memfd_create("drill-output", MFD_CLOEXEC);
        CLEANUP(closep) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (command->output < 0 || nothing < 0)
                return negative_errno();

        /* In a group of its own it can be killed whole, but could not ask the terminal for a password. */
        command->leads_group = !isatty(STDIN_FILENO);
        const Tool tool = { arguments,
                            { nothing, command->output, command->output },
                            AT_FDCWD,
                            .leads_group = command->leads_group };
        Error ignored;
        return tool_start(&tool, &command->pid, &ignored);
}

static int command_start(Command *command, const DrillOptions *options) {
        if (options->command) {
                snprintf(command->label, sizeof(command->label), "%s", options->command);
                return command_spawn(command, (const char *[]){ "/bin/sh", "-c", options->command, NULL });
        }

        const char *verb = action_name(options->action);
        const char *scope = options->user ? "--user" : "--system";
        char unit[SERVICE_NAME_MAX + sizeof(".service")];
        snprintf(unit, sizeof(unit), "%s.service", options->name);
        snprintf(command->label, sizeof(command->label), "systemctl %s%s %s", options->user ? "--user " : "",
                 verb, unit);
        return command_spawn(command, (const char *[]){ "systemctl", scope, verb, unit, NULL });
}

static int command_describe_failure(const Command *command, int status, Error *error) {
        char output[COMMAND_OUTPUT_SHOWN + 1] = "";
        off_t size = lseek(command->output, 0, SEEK_END);
        ssize_t length =
                pread(command->output, output, COMMAND_OUTPUT_SHOWN, MAX(size - COMMAND_OUTPUT_SHOWN, 0));
        while (length > 0 && output[length - 1] == '\n')
                output[--length] = '\0';

        const char *separator = length > 0 ? ":\n" : "";
        if (WIFEXITED(status))
                return error_set(error, -EIO, "the command `%s` failed with exit status %d%s%s",
                                 command->label, WEXITSTATUS(status), separator, output);
        return error_set(error, -EIO, "the command `%s` was killed by signal %d%s%s", command->label,
                         WTERMSIG(status), separator, output);
}

static int run_command(Drill *drill) {
        CLEANUP(command_release) Command command = { .output = -1 };
        int r = command_start(&command, drill->options);
        if (r < 0)
                return error_set(drill->error, r, "cannot run `%s`: %m", command.label);

        int status = 0;
        pid_t ended;
        while ((ended = waitpid(command.pid, &status, WNOHANG)) == 0) {
                r = tick(drill, "waiting for the command");
                if (r < 0)
                        return r;
        }
        command.pid = 0;
        if (ended < 0)
                return error_set(drill->error, negative_errno(), "cannot wait for `%s`: %m", command.label);
        return status == 0 ? 0 : command_describe_failure(&command, status, drill->error);
}

/* Traffic returns at the first sign of the exit, so that it meets the server on its way out. */
static int wait_for_idle_exit(Drill *drill) {
        pid_t server = main_process(drill);
        traffic_pause(drill->traffic, true);
        for (bool leaving = false; !leaving;) {
                CLEANUP(freep) char *state = NULL;
                int r = tick(drill, "waiting for the idle exit");
                if (r == -ETIME)
                        return error_set(drill->error, r, "%s, or lower IdleTimeoutSec= for the drill",
                                         drill->error->text);
                if (r >= 0)
                        r = unit_get_text(drill->bus, drill->options->name, "service", "Unit", "ActiveState",
                                          &state, drill->error);
                if (r < 0)
                        return r;
                leaving = server == 0 || streq(state, "deactivating") || main_process(drill) != server;
        }
        traffic_pause(drill->traffic, false);
        return 0;
}

/* One cycle. */

static int set_slow_transfers(Drill *drill, bool wanted) {
        if (drill->options->hold == 0)
                return 0;
        traffic_want_slow_transfers(drill->traffic, wanted);
        int r = 0;
        while (r >= 0 && traffic_has_slow_transfers(drill->traffic) != wanted)
                r = tick(drill, "waiting for the slow upload and download");
        return r;
}

/* An error page in place of the large file would be held in vain. */
static int check_download(Drill *drill) {
        const char *path = drill->options->download;
        int status = traffic_download_status(drill->traffic);
        if (!path || status / 100 == 2)
                return 0;
        if (status == 0)
                return error_set(drill->error, -EIO, "--download %s got no answer before any action", path);
        return error_set(drill->error, -EIO, "--download %s is answered with %d %s; name a large file", path,
                         status, status_phrase(status));
}

static int report_no_change(Drill *drill, Usec span) {
        const RestartDetector *detector = &drill->detector;
        ValueText waited = format_latency(span);
        if (detector_knows_generation(detector))
                return error_set(
                        drill->error, -ESRCH,
                        "the action changed nothing: %s later, lull has the same process and generation; see its log",
                        waited.text);
        if (detector->server.count == 0)
                return error_set(
                        drill->error, -ESRCH,
                        "the action changed nothing in the answer within %s, and no process can be seen "
                        "serving %s; run as root or as the server's user, let the server name its "
                        "release in a field, or add --trust-action",
                        waited.text, address_format(&drill->listener).text);
        if (drill->watches_answer)
                return error_set(
                        drill->error, -ESRCH,
                        "the action changed nothing that can be seen: %s later, the same processes give "
                        "the same answer; behind a proxy, let the server name its release in a field, or "
                        "add --socket or --trust-action",
                        waited.text);
        return error_set(
                drill->error, -ESRCH,
                "the action changed nothing that can be seen: %s later, the server has the same processes; "
                "if it reloads within them, add --trust-action, or start lull with --control",
                waited.text);
}

static int wait_for_evidence(Drill *drill, Cycle *cycle, uint64_t failed_before) {
        const DrillOptions *options = drill->options;
        Usec since = now(drill);

        /* A process that serves a slow transfer cannot end before it. */
        Usec limit = usec_add(options->timeout, options->hold);
        while (!detector_saw_change(&drill->detector, cycle->evidence)) {
                if (options->trust_action) {
                        snprintf(cycle->evidence, sizeof(cycle->evidence), "taken on trust");
                        return 0;
                }

                cycle->changed_parts = constant_parts_changed_since(drill, cycle->started);
                if (cycle->changed_parts != 0) {
                        describe_changed_parts(drill, cycle, cycle->changed_parts);
                        return 0;
                }

                Usec waited = now(drill) - since;
                if (count_failed(drill) > failed_before &&
                    waited >= MIN(EVIDENCE_AFTER_FAILURE, options->timeout)) {
                        snprintf(cycle->evidence, sizeof(cycle->evidence), "only the failed requests");
                        return 0;
                }
                if (waited >= limit)
                        return report_no_change(drill, limit);
                int r = wait_until(drill, now(drill) + EVIDENCE_INTERVAL, "waiting for the action to show");
                if (r < 0)
                        return r;
        }
        return 0;
}

static int wait_for_recovery(Drill *drill) {
        Usec since = now(drill);
        Usec limit = usec_add(drill->options->timeout, drill->options->hold);
        while (record_progress(drill->record).last_answered <= since) {
                if (now(drill) - since >= limit)
                        return error_set(
                                drill->error, -ETIMEDOUT,
                                "no traffic got across action %zu: for %s after it, no request was answered normally",
                                drill->record->n_cycles, format_latency(limit).text);
                int r = tick(drill, "waiting for answers to resume");
                if (r < 0)
                        return r;
        }
        return 0;
}

/* New workers answer before the old ones end, so by now the changed answer may not be the only evidence. */
static void review_evidence(Drill *drill, Cycle *cycle, uint64_t failed_before) {
        if (cycle->changed_parts == 0)
                return;
        if (detector_saw_change(&drill->detector, cycle->evidence) || count_failed(drill) > failed_before)
                cycle->changed_parts = 0;
        else
                cycle->changed_parts |= constant_parts_changed_since(drill, cycle->started);

        Usec seen = cycle->started + cycle->duration;
        drill->longest_unchanged = MAX(drill->longest_unchanged, seen - drill->last_change);
        drill->last_change = seen;
}

static int run_cycle(Drill *drill) {
        int r = watch_answer_if_needed(drill);
        if (r >= 0)
                r = check_traffic_arrives(drill);
        if (r >= 0)
                r = set_slow_transfers(drill, true);
        if (r >= 0)
                r = check_download(drill);
        if (r < 0)
                return r;

        note_varying_parts(drill);
        uint64_t failed_before = count_failed(drill);
        Cycle *cycle = record_begin_cycle(drill->record);
        r = drill->options->action == ACTION_IDLE ? wait_for_idle_exit(drill) : run_command(drill);
        if (r >= 0)
                r = wait_for_evidence(drill, cycle, failed_before);
        cycle->duration = now(drill) - cycle->started;
        if (r >= 0)
                r = wait_for_recovery(drill);
        if (r >= 0)
                r = set_slow_transfers(drill, false);
        if (r >= 0)
                r = wait_for_constant_answer(drill, cycle);
        if (r >= 0) {
                review_evidence(drill, cycle, failed_before);
                drill->at_rest_since = now(drill);
                traffic_rotate_roles(drill->traffic);
                r = scan(drill);
        }

        cycle->rebound = detector_take_rebind(&drill->detector);
        cycle->complete = r >= 0;
        drill->record->n_rebinds += cycle->rebound;
        drill->record->n_completed += cycle->complete;
        return r;
}

/* The whole drill. */

/* A request that hangs must get to count as a timeout, unless the drill has to end at once. */
static void finish_requests(Drill *drill) {
        traffic_pause(drill->traffic, true);
        Error first = *drill->error;
        while (!traffic_is_silent(drill->traffic))
                if (tick(drill, "waiting for the last answers") < 0)
                        break;
        if (first.text[0] != '\0')
                *drill->error = first;
}

static void run_with_traffic(Drill *drill) {
        const DrillOptions *options = drill->options;
        const Address *address = options->url ? &options->url_address : &drill->listener;
        if (drill_has_proxy(options))
                detector_note_request_count(&drill->detector, main_process(drill));
        int r = traffic_start(&drill->traffic, options, address, drill->record);
        if (r < 0) {
                error_format(drill->error, r, "cannot start the clients: %m");
                return;
        }

        r = learn_normal_status(drill);
        if (r >= 0)
                r = scan(drill);

        /* The server may have bound its listener only while the drill waited for it. */
        (void) detector_take_rebind(&drill->detector);
        for (size_t i = 0; r >= 0 && i < options->cycles; i++)
                r = run_cycle(drill);
        if (r >= 0)
                (void) verify_changed_answers(drill);
        finish_requests(drill);
        traffic_stop(TAKE(drill->traffic));
}

/* Everything that goes wrong is left in the record. */
static void run_drill(const DrillOptions *options, Record *record) {
        /* A second signal ends the program without a result. */
        struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        signal(SIGCHLD, SIG_DFL);

        Drill drill = { .options = options, .record = record, .error = &record->error };
        if (find_listener(&drill) >= 0) {
                if (detector_open(&drill.detector, &drill.listener, drill.error) >= 0)
                        run_with_traffic(&drill);
                detector_close(&drill.detector);
        }
        sd_bus_flush_close_unref(drill.bus);
        record->duration = now(&drill);
        progress_erase();
}

static bool is_same_file(const char *path, const char *other) {
        struct stat a, b;
        return path && other && stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
               a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* This and save_report() return an exit status, and do nothing for a report that was not asked for. */
static int open_report(const DrillOptions *options, const char *path, int *fd) {
        if (!path)
                return EXIT_SUCCESS;
        if (is_same_file(path, options->body_file))
                return report_failure("the report %s would overwrite --body-file; give it another name",
                                      path);
        *fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        return *fd < 0 ? report_failure("cannot write the report %s: %m", path) : EXIT_SUCCESS;
}

static int save_report(const Verdict *verdict, void (*compose)(const Verdict *, Buffer *), const char *path,
                       int fd) {
        if (!path)
                return EXIT_SUCCESS;
        CLEANUP(buffer_release) Buffer text = { 0 };
        compose(verdict, &text);
        int r = write_buffer(fd, &text);
        return r < 0 ? report_failure("cannot write the report %s: %s", path, strerror(-r)) : EXIT_SUCCESS;
}

int verb_drill(int argc, char **argv) {
        CLEANUP(drill_options_release) DrillOptions options = { 0 };
        int status = drill_options_parse(&options, argc, argv);
        if (status >= 0)
                return status;

        /* Opened first, so that a mistyped path does not cost a whole drill. */
        CLEANUP(closep) int html = -1;
        CLEANUP(closep) int junit = -1;
        if (open_report(&options, options.report, &html) != EXIT_SUCCESS ||
            open_report(&options, options.junit, &junit) != EXIT_SUCCESS)
                return EXIT_FAILURE;
        if (is_same_file(options.report, options.junit))
                return report_failure("--report and --junit are both %s; give each its own file",
                                      options.junit);
        CLEANUP(record_freep) Record *record = record_new(options.cycles);
        if (!record)
                return report_failure("out of memory");

        run_drill(&options, record);
        Verdict verdict;
        verdict_reach(&verdict, &options, record);
        status = save_report(&verdict, html_report_write, options.report, html);
        status |= save_report(&verdict, junit_report_write, options.junit, junit);
        return status | verdict_print(&verdict);
}
