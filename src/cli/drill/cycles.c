/* The steps of a drill in their order: learn, then for each cycle act, confirm, recover and settle. */
#include "cli/drill/cycles.h"

#include <signal.h>
#include <stdio.h>

#include "base/value.h"
#include "cli/drill/command.h"
#include "cli/drill/output.h"
#include "cli/drill/traffic.h"
#include "cli/drill/witness.h"
#include "proto/fields.h"

#define TICK (5 * MSEC)
#define PROGRESS_INTERVAL (100 * MSEC)
#define SETTLING_TIME (100 * MSEC)

/* Failed requests show that something has happened. This is the wait for better proof than that. */
#define PROOF_AFTER_FAILURE SECOND

enum {
        SURVEYS_MAX = 5,
};

typedef struct Drill {
        const DrillOptions *options;
        Record *record;
        Error *error;
        Subject subject;
        Witness witness;
        Traffic *traffic;
        Usec progress_shown;
} Drill;

static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
        interrupted = true;
}

static Usec now(const Drill *drill) {
        return record_clock(drill->record);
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

/* An app that is broken already would fail every request alike, and so pass. */
static bool is_sign_of_trouble(int status) {
        return status == 500 || (status >= 502 && status <= 504);
}

static int learn_normal_status(Drill *drill) {
        while (record_progress(drill->record).tally.requests == 0) {
                int r = tick(drill, "waiting for the first answer");
                if (r < 0)
                        return r;
        }
        int status = record_progress(drill->record).normal_status;
        if (status == 0)
                return error_set(drill->error, -EIO,
                                 "the first request failed (%s), so there is no traffic to drill with",
                                 drill->record->failures[0].detail);
        if (is_sign_of_trouble(status))
                return error_set(
                        drill->error, -EIO,
                        "the server answers %d %s before any action; repair it, or choose another --path",
                        status, status_phrase(status));
        return 0;
}

/* Lets every client notice what the last action did, and meanwhile surveys the server for the next. */
static int settle_once(Drill *drill) {
        Progress progress = record_progress(drill->record);
        int r = witness_survey(&drill->witness, &progress);
        if (r < 0)
                return error_set(drill->error, r, "cannot list the processes in /proc: %m");

        Usec since = now(drill);
        while (now(drill) < since + SETTLING_TIME || !traffic_has_passed(drill->traffic, since)) {
                r = tick(drill, "sending traffic");
                if (r < 0)
                        return r;
        }
        witness_survey_again(&drill->witness);
        return 0;
}

/* A server that leaves by itself during the survey, as for a short idle timeout, has a successor to find. */
static int settle(Drill *drill) {
        int r = settle_once(drill);
        for (int i = 1; r >= 0 && i < SURVEYS_MAX && drill->witness.outdated; i++)
                r = settle_once(drill);
        return r;
}

static int check_view(Drill *drill) {
        const Witness *witness = &drill->witness;
        const char *url = drill->options->url;
        AddressText listener = address_format(&drill->subject.listener);
        if (witness->server.count == 0 && !drill->options->trust_action)
                return error_set(drill->error, -ESRCH,
                                 "no process can be seen serving %s, so an action could not be observed; %s"
                                 "run as root or as the server's user, or add --trust-action",
                                 listener.text, url ? "check that --url leads there, " : "");
        if (url && witness->server.count > 0 && !witness->server_worked)
                return error_set(
                        drill->error, -ENXIO,
                        "no traffic reaches %s: something else answers %s; check the proxy's route and cache",
                        listener.text, url);
        return 0;
}

static int run_command(Drill *drill) {
        CLEANUP(command_release) Command command;
        int r = command_start(&command, drill->options, drill->error);
        while (r == 0 && (r = tick(drill, "waiting for the command")) == 0)
                r = command_check(&command, drill->error);
        return r;
}

/* Traffic returns at the first sign of the exit, so that it meets the server on its way out. */
static int await_idle_exit(Drill *drill) {
        pid_t main_process = subject_main_process(&drill->subject);
        traffic_pause(drill->traffic, true);
        int r = 0;
        while (r == 0 && (r = tick(drill, "waiting for the idle exit")) == 0)
                r = subject_is_leaving(&drill->subject, main_process, drill->error);
        if (r == -ETIME)
                return error_set(drill->error, r, "%s, or lower IdleTimeoutSec= for the drill",
                                 drill->error->text);
        traffic_pause(drill->traffic, false);
        return r;
}

static int report_no_change(Drill *drill) {
        ValueText waited = format_span(drill->options->timeout);
        if (drill->witness.control.name[0] != '\0')
                return error_set(
                        drill->error, -ESRCH,
                        "the action changed nothing: %s later, lull has the same process and generation; see its log",
                        waited.text);
        return error_set(
                drill->error, -ESRCH,
                "the action changed nothing that can be seen: %s later, the server has the same processes; "
                "if it reloads within them, add --trust-action, or start lull with --control",
                waited.text);
}

static int confirm(Drill *drill, Cycle *cycle, uint64_t failed_before) {
        Usec since = now(drill);
        while (!witness_saw_change(&drill->witness, cycle->evidence)) {
                bool harmed = record_progress(drill->record).tally.failed > failed_before;
                Usec waited = now(drill) - since;
                if (drill->options->trust_action ||
                    (harmed && waited >= MIN(PROOF_AFTER_FAILURE, drill->options->timeout))) {
                        snprintf(cycle->evidence, sizeof(cycle->evidence), "%s",
                                 drill->options->trust_action ? "taken on trust"
                                                              : "only the failed requests");
                        return 0;
                }
                int r = waited < drill->options->timeout ? tick(drill, "waiting for the action to show")
                                                         : report_no_change(drill);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int recover(Drill *drill) {
        Usec since = now(drill);
        while (record_progress(drill->record).last_answered <= since) {
                if (now(drill) - since >= drill->options->timeout)
                        return error_set(
                                drill->error, -ETIMEDOUT,
                                "no traffic got across action %zu: for %s after it, no request was answered normally",
                                drill->record->n_cycles, format_span(drill->options->timeout).text);
                int r = tick(drill, "waiting for answers to resume");
                if (r < 0)
                        return r;
        }
        return 0;
}

static int run_cycle(Drill *drill) {
        int r = check_view(drill);
        if (r < 0)
                return r;

        uint64_t failed_before = record_progress(drill->record).tally.failed;
        Cycle *cycle = record_begin_cycle(drill->record);
        r = drill->options->action == ACTION_IDLE ? await_idle_exit(drill) : run_command(drill);
        if (r >= 0)
                r = confirm(drill, cycle, failed_before);
        cycle->duration = now(drill) - cycle->started;
        if (r >= 0)
                r = recover(drill);
        if (r >= 0)
                r = settle(drill);

        drill->record->n_rebinds += witness_take_rebind(&drill->witness);
        drill->record->n_completed += r >= 0;
        return r;
}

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
        int r = traffic_start(&drill->traffic, options,
                              options->url ? &options->proxy : &drill->subject.listener, drill->record);
        if (r < 0) {
                error_format(drill->error, r, "cannot start the clients: %m");
                return;
        }

        r = learn_normal_status(drill);
        if (r >= 0)
                r = settle(drill);
        for (size_t i = 0; r >= 0 && i < options->cycles; i++)
                r = run_cycle(drill);
        finish_requests(drill);
        traffic_stop(TAKE(drill->traffic));
}

void cycles_run(const DrillOptions *options, Record *record) {
        /* A second signal ends the program without a result. */
        struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        signal(SIGCHLD, SIG_DFL);

        Drill drill = { .options = options, .record = record, .error = &record->error };
        if (subject_open(&drill.subject, options, drill.error) >= 0) {
                if (witness_open(&drill.witness, &drill.subject, drill.error) >= 0)
                        run_with_traffic(&drill);
                witness_close(&drill.witness);
        }
        subject_close(&drill.subject);
        record->duration = now(&drill);
        progress_erase();
}
