/* Starts a transient unit beside a service, and stands in for it until it ends. */
#include "cli/systemd/transient.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <systemd/sd-id128.h>

#include "cli/common/pool.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/systemd/bus.h"
#include "cli/systemd/inherit.h"
#include "cli/systemd/lease-client.h"
#include "cli/systemd/streams.h"
#include "cli/systemd/unit-text.h"

/* systemd drops its connections when it executes itself anew, as it does for an upgrade. */
#define RECONNECT_PAUSE (100 * MSEC)
#define RECONNECT_TRIES 300

/* For the daemons that a build tool leaves running. */
#define LEFTOVERS_TIMEOUT (5 * SECOND)

enum {
        /* What systemd exits with when it cannot set a process up; see systemd.exec(5). */
        EXIT_SETUP_FIRST = 200,
        EXIT_SETUP_LAST = 245,
};

/* The unit is a oneshot, so its start job lasts as long as the command. After a success it disappears, and
 * after a failure it stays until its status has been read. */
typedef struct Session {
        const Transient *transient;
        Pool pool;
        sd_bus *bus;
        const char *stem, *unit; /* without and with ".service" */
        const char *job_result;  /* NULL while the job runs */
        int signals;
        int lease;       /* on the --with units, or -1 */
        int last_signal; /* that was passed on, or 0 */
} Session;

static void session_release(Session *session) {
        sd_bus_flush_close_unref(session->bus);
        closep(&session->signals);
        closep(&session->lease);
        pool_release(&session->pool);
}

static int session_job_removed(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
        Session *session = userdata;
        const char *unit = NULL;
        const char *result = NULL;
        if (sd_bus_message_read(message, "uoss", NULL, NULL, &unit, &result) > 0 &&
            streq(unit, session->unit) && !session->job_result)
                session->job_result = pool_printf(&session->pool, "%s", result);
        return 0;
}

static int session_connect(Session *session, Error *error) {
        session->bus = sd_bus_flush_close_unref(session->bus);
        int r = manager_connect(session->transient->user, &session->bus, error);
        if (r < 0)
                return r;
        r = sd_bus_match_signal(session->bus, NULL, NULL, SYSTEMD_PATH, SYSTEMD_MANAGER, "JobRemoved",
                                session_job_removed, session);
        if (r < 0)
                return error_set(error, r, "cannot listen to systemd: %m");
        return manager_call(session->bus, error, "Subscribe", "");
}

const char *transient_stem(Pool *pool, const char *name, const char *label) {
        return pool_printf(pool, "%s.exec.%s", name, label);
}

static int session_open(Session *session, Error *error) {
        const Transient *transient = session->transient;
        sd_id128_t id;
        int r = sd_id128_randomize(&id);
        if (r < 0)
                return error_set(error, r, "cannot name the unit: %m");
        char random[SD_ID128_STRING_MAX];
        const char *label = transient->label;
        if (!label)
                label = pool_printf(&session->pool, "%.8s", sd_id128_to_string(id, random));
        if (transient->ending)
                session->stem = pool_printf(&session->pool, "%s.%s", transient->name, transient->ending);
        else
                session->stem = transient_stem(&session->pool, transient->name, label);
        session->unit = pool_printf(&session->pool, "%s.service", session->stem);

        UnitState service;
        r = session_connect(session, error);
        if (r >= 0)
                r = unit_get_state(session->bus, transient->name, "service", &service, error);
        if (r < 0)
                return r;
        if (streq(service.load, "not-found"))
                return service_refuse_unknown(transient->name, transient->user, error);
        if (!streq(service.load, "loaded"))
                return error_set(error, -EINVAL,
                                 "%s.service is in the state \"%s\"; `lull doctor %s` says more",
                                 transient->name, service.load, transient->name);
        if (!transient->user && geteuid() != 0)
                return error_set(error, -EACCES, "only root can run a command as the service %s; use sudo",
                                 transient->name);

        /* If the last run was killed, nobody has read its status, and its unit still holds the name. */
        Error ignored;
        if (transient->label || transient->ending)
                (void) manager_call(session->bus, &ignored, "ResetFailedUnit", "s", session->unit);
        return 0;
}

/* Without its database, a dump or a clean-up may well exit with 0. */
static int session_take_lease(Session *session, Error *error) {
        const Transient *transient = session->transient;
        Error problem;
        if (transient->units == UNITS_IGNORED ||
            lease_take_companions(transient->name, transient->user, &session->lease, &problem) >= 0)
                return 0;
        if (transient->units == UNITS_WANTED) {
                report_warning("the command runs without a --with unit: %s", problem.text);
                return 0;
        }
        return error_set(error, -EHOSTDOWN, "the command was not run, since it lacks a --with unit: %s%s",
                         problem.text,
                         streq(transient->verb, "exec") ? ". If it needs none, add --without-units" : "");
}

static int session_catch_signals(Session *session, Error *error) {
        static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH };
        sigset_t set;
        sigemptyset(&set);
        for (size_t i = 0; i < ELEMENTS(caught); i++)
                if (!signal_is_ignored(caught[i]))
                        sigaddset(&set, caught[i]);
        (void) signal(SIGPIPE, SIG_IGN);
        if (sigprocmask(SIG_BLOCK, &set, NULL) < 0 ||
            (session->signals = signalfd(-1, &set, SFD_CLOEXEC)) < 0)
                return error_set(error, negative_errno(), "cannot catch signals: %m");
        return 0;
}

static int session_list_words(Session *session, Strings *words, Error *error) {
        const Transient *transient = session->transient;
        CLEANUP(freep) char *config = NULL;
        int r = service_config_path(transient->name, transient->user, &config, error);
        if (r < 0)
                return r;
        const char *first[] = { "lull", transient->verb, "--config", config };
        for (size_t i = 0; i < ELEMENTS(first) && r >= 0; i++)
                r = strings_add(words, unit_text(&session->pool, first[i], "$"));
        for (const char *const *argument = transient->arguments; *argument && r >= 0; argument++)
                r = strings_add(words, unit_text(&session->pool, *argument, "$"));
        return r < 0 ? error_set(error, r, "%m") : pool_error(&session->pool, error);
}

/* Not ExecStartEx, which could turn variables off: systemd 252 cannot read that back at a daemon-reload. */
static int append_command(sd_bus_message *call, const char *key, const char *program, const Strings *words) {
        int r;
        if ((r = sd_bus_message_open_container(call, 'r', "sv")) < 0 ||
            (r = sd_bus_message_append(call, "s", key)) < 0 ||
            (r = sd_bus_message_open_container(call, 'v', "a(sasb)")) < 0 ||
            (r = sd_bus_message_open_container(call, 'a', "(sasb)")) < 0 ||
            (r = sd_bus_message_open_container(call, 'r', "sasb")) < 0 ||
            (r = sd_bus_message_append(call, "s", program)) < 0 ||
            (r = sd_bus_message_append_strv(call, words->items)) < 0 ||
            (r = sd_bus_message_append(call, "b", false)) < 0)
                return r;
        for (int depth = 4; depth > 0 && r >= 0; depth--)
                r = sd_bus_message_close_container(call);
        return r;
}

/* As the service's own unit has it. PermissionsStartOnly= stands for the + that only ExecStartPreEx takes. */
static int append_closing_of_ports(Session *session, sd_bus_message *call, Error *error) {
        const Transient *transient = session->transient;
        uint64_t is_private = false;
        int r = unit_get_number(session->bus, transient->name, "service", "Service", "PrivateNetwork", 'b',
                                &is_private, error);
        if (r < 0 || transient->user || (is_private && !transient->is_builder))
                return r;

        const char *lull = unit_text(&session->pool, pool_real_path(&session->pool, "/proc/self/exe"), "$");
        const char *words[] = {
                "sh", "-c", "exec \"$$0\" \"$$@\"", lull, "close-ports", transient->name, NULL
        };
        r = append_command(call, "ExecStartPre", "/bin/sh",
                           &(Strings){ (char **) words, ELEMENTS(words) - 1 });
        if (r >= 0)
                r = sd_bus_message_append(call, "(sv)", "PermissionsStartOnly", "b", true);
        return r < 0 ? error_set(error, r, "cannot describe the unit: %m") : 0;
}

static int append_own_settings(Session *session, const Streams *streams, sd_bus_message *call) {
        static const char *const descriptors[] = { "StandardInputFileDescriptor",
                                                   "StandardOutputFileDescriptor",
                                                   "StandardErrorFileDescriptor" };
        const Transient *transient = session->transient;

        /* The description goes to the journal, where the arguments do not belong. */
        int r = sd_bus_message_append(
                call, "(sv)(sv)", "Type", "s", "oneshot", "Description", "s",
                pool_printf(&session->pool, "lull %s %s", transient->verb, transient->name));
        for (int stream = 0; stream < N_STREAMS && r >= 0; stream++)
                r = sd_bus_message_append(call, "(sv)", descriptors[stream], "h", streams->given[stream]);
        if (r >= 0 && transient->owner)
                r = sd_bus_message_append(call, "(sv)", "BindsTo", "as", 1, transient->owner);
        if (r >= 0 && transient->writable && !transient->user)
                r = sd_bus_message_append(call, "(sv)", "ReadWritePaths", "as", 1, transient->writable);
        if (r >= 0 && transient->context)
                r = sd_bus_message_append(call, "(sv)", "SELinuxContext", "s", transient->context);
        if (r >= 0 && transient->is_builder)
                r = sd_bus_message_append(call, "(sv)(sv)(sv)", "CacheDirectory", "as", 1,
                                          pool_printf(&session->pool, "lull/%s", session->stem),
                                          "CacheDirectoryMode", "u", 0700, "TimeoutStopUSec", "t",
                                          LEFTOVERS_TIMEOUT);
        if (r < 0 || !streams->has_terminal)
                return r;

        /* An interactive shell ignores SIGTERM. */
        const char *terminal = getenv("TERM");
        return sd_bus_message_append(call, "(sv)(sv)", "SendSIGHUP", "b", true, "Environment", "as", 1,
                                     pool_printf(&session->pool, "TERM=%s", terminal ? terminal : "dumb"));
}

static int session_start(Session *session, const Streams *streams, Error *error) {
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *call = NULL;
        CLEANUP(strings_release) Strings words = { 0 };
        int r = session_list_words(session, &words, error);
        if (r < 0)
                return r;
        if ((r = sd_bus_message_new_method_call(session->bus, &call, SYSTEMD, SYSTEMD_PATH, SYSTEMD_MANAGER,
                                                "StartTransientUnit")) < 0 ||
            (r = sd_bus_message_append(call, "ss", session->unit, "fail")) < 0 ||
            (r = sd_bus_message_open_container(call, 'a', "(sv)")) < 0)
                return error_set(error, r, "cannot describe the unit: %m");
        r = inherit_from_service(session->bus, session->transient->name, session->transient->is_builder, call,
                                 error);
        if (r >= 0)
                r = append_closing_of_ports(session, call, error);
        if (r < 0)
                return r;

        r = append_command(call, "ExecStart", pool_real_path(&session->pool, "/proc/self/exe"), &words);
        if (r < 0)
                return error_set(error, r,
                                 "systemd takes only UTF-8 in a command; pass other bytes as input");
        if ((r = append_own_settings(session, streams, call)) < 0 ||
            (r = sd_bus_message_close_container(call)) < 0 ||
            (r = sd_bus_message_append(call, "a(sa(sv))", 0)) < 0 ||
            (r = sd_bus_call(session->bus, call, 0, &failure, NULL)) < 0)
                return error_set(error, r, "systemd, on %s: %s", session->unit,
                                 failure.message ? failure.message : strerror(-r));
        return 0;
}

static int session_resume(Session *session, Error *error) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        uint32_t job = 0;
        int r = session_connect(session, error);
        if (r >= 0)
                r = unit_get_value(session->bus, session->stem, "service", "Unit", "Job", "(uo)", &reply,
                                   error);
        if (r >= 0 && sd_bus_message_read(reply, "(uo)", &job, NULL) > 0 && job == 0 && !session->job_result)
                session->job_result = "done"; /* if it failed, the unit says so */
        return r;
}

static int session_reconnect(Session *session, Error *error) {
        for (int i = 0; i < RECONNECT_TRIES; i++) {
                if (session_resume(session, error) >= 0)
                        return 0;
                usleep(RECONNECT_PAUSE);
        }
        return error_set(error, -ENOTCONN, "lost sight of %s: %s", session->unit, error->text);
}

/* The same signal a second time stops the unit, which ends in SIGKILL. So does one that comes while the unit
 * waits for its dependencies and has no process. */
static void session_pass_signal(Session *session, const Streams *streams) {
        struct signalfd_siginfo received;
        if (read(session->signals, &received, sizeof(received)) != sizeof(received))
                return;
        int number = (int) received.ssi_signo;
        if (number == SIGWINCH) {
                streams_resize(streams);
                return;
        }

        Error ignored;
        if (number == session->last_signal ||
            manager_call(session->bus, &ignored, "KillUnit", "ssi", session->unit, "all-fail", number) < 0)
                (void) manager_call(session->bus, &ignored, "StopUnit", "ss", session->unit, "replace");
        session->last_signal = number;
}

static int session_wait(Session *session, Streams *streams, Error *error) {
        while (!session->job_result) {
                int r = sd_bus_process(session->bus, NULL);
                if (r < 0 && session_reconnect(session, error) < 0)
                        return r;
                if (r != 0)
                        continue;

                struct pollfd entries[N_STREAMS + 2] = {
                        [N_STREAMS] = { session->signals, POLLIN, 0 },
                        { sd_bus_get_fd(session->bus), (short) sd_bus_get_events(session->bus), 0 },
                };
                streams_watch(streams, entries);
                if (poll(entries, ELEMENTS(entries), -1) < 0 && errno != EINTR)
                        return error_set(error, negative_errno(), "cannot wait for %s: %m", session->unit);
                streams_move(streams, entries);
                if (entries[N_STREAMS].revents != 0)
                        session_pass_signal(session, streams);
        }

        /* A stop cancels the job at once, while the command may still have last words. */
        if (streq(session->job_result, "canceled"))
                (void) unit_run_job(session->bus, "StopUnit", session->stem, "service", error);
        streams_drain(streams);
        return 0;
}

/* Returns the status to exit with. `remark` gets a text if that number alone would mislead. */
static int session_conclude(Session *session, Error *remark) {
        const char *journal = pool_printf(&session->pool, "journalctl %s-u %s",
                                          session->transient->user ? "--user " : "", session->unit);
        uint64_t code = 0;
        uint64_t status = 0;
        UnitState state;
        if (unit_get_state(session->bus, session->stem, "service", &state, remark) < 0 ||
            unit_get_number(session->bus, session->stem, "service", "Service", "ExecMainCode", 'i', &code,
                            remark) < 0 ||
            unit_get_number(session->bus, session->stem, "service", "Service", "ExecMainStatus", 'i', &status,
                            remark) < 0)
                return EXIT_FAILURE;
        Error ignored;
        (void) manager_call(session->bus, &ignored, "ResetFailedUnit", "s", session->unit);

        remark->text[0] = '\0';
        if (streq(state.result, "oom-kill"))
                error_format(remark, 0, "the command ran out of memory; it has the service's MemoryMax=");
        if (code == CLD_KILLED || code == CLD_DUMPED)
                return EXIT_SIGNAL_BASE + (int) status;
        if (status >= EXIT_SETUP_FIRST && status <= EXIT_SETUP_LAST)
                error_format(remark, 0,
                             "status %d may mean that systemd could not set the sandbox up; see `%s`",
                             (int) status, journal);
        if (status != 0)
                return (int) status;
        if (streq(session->job_result, "done") && streq(state.result, "success"))
                return EXIT_SUCCESS;
        if (session->last_signal != 0)
                return EXIT_SIGNAL_BASE + session->last_signal;
        error_format(remark, 0, "%s ended with the result \"%s\"; see `%s`", session->unit,
                     streq(state.result, "success") ? session->job_result : state.result, journal);
        return EXIT_FAILURE;
}

/* Returns the status to exit with, or an error. */
static int session_run(Session *session, Error *error) {
        CLEANUP(streams_release) Streams streams;
        int r = streams_open(&streams, error);
        if (r >= 0)
                r = session_open(session, error);
        if (r >= 0)
                r = session_take_lease(session, error);
        if (r >= 0)
                r = session_catch_signals(session, error);
        if (r >= 0)
                r = session_start(session, &streams, error);
        if (r < 0)
                return r;

        streams_start(&streams);
        r = session_wait(session, &streams, error);
        if (r < 0)
                return r;
        int status = session_conclude(session, error);
        if (streams.failure < 0)
                return error_set(error, streams.failure,
                                 "some of the command's input or output was lost: %m");
        return status;
}

int transient_run(const Transient *transient) {
        CLEANUP(session_release) Session session = { transient, .signals = -1, .lease = -1 };
        Error error = { "" };
        int status = session_run(&session, &error);
        if (error.text[0])
                report_failure("%s", error.text);
        return status < 0 ? EXIT_FAILURE : status;
}
