/* The server from start to exit. */
#include "server/server.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "backend/upstream.h"
#include "base/log.h"
#include "http/http.h"
#include "records/records.h"
#include "routing/router.h"
#include "server/app-record.h"
#include "server/control.h"
#include "server/drain.h"
#include "server/driver.h"
#include "server/live.h"
#include "server/options.h"
#include "server/pause.h"
#include "server/probe.h"
#include "server/report.h"
#include "server/rollout.h"
#include "server/state.h"
#include "sys/notify.h"
#include "sys/signals.h"

#define LOG_RETRY (20 * MSEC)
#define LOG_FLUSH_TIMEOUT SECOND

Server server;

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP, 0 };

/* What has to be undone at the end. */
typedef struct Session {
        Options options;
        char *usual_control, *usual_state;
        Signals signals;
        bool interrupted, wrote_pidfile, started_program;
        int status;
} Session;

void server_block_signals(void) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGCHLD);
        for (const int *number = handled_signals; *number != 0; number++)
                sigaddset(&set, *number);
        (void) sigprocmask(SIG_BLOCK, &set, NULL);
}

void server_set_holds(unsigned count) {
        bool released = server.holds > 0 && count == 0;
        if (count < server.holds)
                server.earlier_holds -= MIN(server.earlier_holds, server.holds - count);
        server.holds = count;
        if (released && server.generation) {
                driver_note_activity();
                driver_review_soon();
        }
}

static void on_signal(Signals *signals, int number) {
        Session *session = CONTAINER_OF(signals, Session, signals);
        if (number == SIGHUP)
                driver_reload(false);
        else
                driver_handle(number == SIGINT && session->interrupted ? EVENT_ABORT : EVENT_STOP);
        session->interrupted |= number == SIGINT;
}

static int handle_signals(Session *session) {
        (void) signal(SIGPIPE, SIG_IGN);
        (void) signal(SIGXFSZ, SIG_IGN);
        session->signals.received = on_signal;
        return signals_start(&session->signals, handled_signals);
}

/* A server that just exits leaves its clients hanging in the backlog. This one answers them first. */
static void break_down(Session *session, int status, const Error *error) {
        log_lines(LOG_ERR, error->text);
        server.broken = true;
        router_refuse_all();
        server.last_error = strdup(error->text);
        session->status = status;
}

static int open_release(Session *session, Release *change, Error *error) {
        int r = live_open(change, error);
        if (r >= 0)
                return 0;
        break_down(session, r == -ENOMEM ? EXIT_FAILURE : EXIT_CONFIG, error);
        return live_open_empty(error);
}

/* Fills in the paths that have a default. */
static int complete_options(Session *session) {
        Options *options = &session->options;
        if ((!options->control && control_default_path(&session->usual_control) < 0) ||
            (!options->state && records_default_folder(&session->usual_state) < 0))
                return -ENOMEM;
        options->control = options->control ? options->control : session->usual_control;
        server.state_folder = options->state ? options->state : session->usual_state;
        return 0;
}

static int write_pidfile(Session *session, Error *error) {
        const char *path = session->options.pidfile;
        if (!path)
                return 0;
        CLEANUP(closep)
        int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
        session->wrote_pidfile = fd >= 0;
        if (fd < 0 || dprintf(fd, "%d\n", getpid()) < 0)
                return error_set(error, negative_errno(), "cannot write the pid file %s: %m", path);
        return 0;
}

static int start_services(Session *session, Error *error) {
        static const ControlHooks hooks = { report_status,     driver_reload,      driver_pause,
                                            driver_keep_awake, rollout_check_link, driver_review_soon };
        int r = control_open(&server.sockets, session->options.control, &hooks, error);
        if (r < 0 || server.broken)
                return r;
        app_record_load(session->options.control);
        r = write_pidfile(session, error);
        if (r >= 0 && server.hooks.start)
                r = server.hooks.start(server.hooks.userdata, error);
        session->started_program = r >= 0;
        return r;
}

static void log_listeners(void) {
        for (size_t i = 0; i < server.sockets.n_listeners; i++) {
                const Listener *listener = &server.sockets.listeners[i];
                log_format(listener->bound_here ? LOG_INFO : LOG_DEBUG, 0, "listening on %s",
                           address_format(&listener->address).text);
        }
}

static void on_request_finished(Exchange *exchange, const Outcome *outcome) {
        if (outcome->status > 0 && outcome->status < 500 && upstream_is_attached(exchange))
                live_note_answer();
        if (router_finish(exchange, outcome))
                driver_note_activity();
}

/* A release that has never worked has nothing to lose, so each try of a failed app looks for a cure. */
static bool on_wake(const App *app) {
        bool is_wake = !app || app_is_asleep(app) || (!live_is_proved() && !app_is_healthy(app));
        return is_wake && driver_wake();
}

static Capacity connection_capacity(void) {
        return (Capacity){ .limit = http_connection_limit(), .crowded = http_is_crowded() };
}

/* Restart=on-failure would start a server with a wrong config every second, whether anybody asks or not. So a
 * server that fails leaves a mark in the descriptor store, which lasts only until such a restart. The next
 * one finds it, and exits as if it were idle. */
static void limit_restarts(Session *session) {
        if (server.sockets.follows_failure)
                (void) notify("FDSTOREREMOVE=1\nFDNAME=" FDNAME_FAILED);
        if (session->status != EXIT_CONFIG)
                return;
        if (server.sockets.follows_failure) {
                (void) notify("READY=1");
                session->status = EXIT_SUCCESS;
        } else {
                (void) notify_with_fds("FDSTORE=1\nFDPOLL=0\nFDNAME=" FDNAME_FAILED,
                                       &server.sockets.listeners[0].fd, 1);
        }
}

static int start(Session *session, Error *error) {
        static const HttpHooks hooks = { router_screen, router_dispatch, on_request_finished,
                                         driver_review_soon };
        router_open(&(RouterHooks){ connection_capacity, report_health, report_metrics, on_wake,
                                    server.hooks.claim, server.hooks.userdata });
        driver_open();
        CLEANUP(release_clear) Release change = { 0 };
        int r = complete_options(session);
        compile_caches_place(server.state_folder);
        if (r >= 0)
                r = handle_signals(session);
        if (r >= 0)
                r = open_release(session, &change, error);
        if (r < 0)
                return error_set(error, r, "cannot start: %m");

        /* The room for a request's head is fixed from here on, so it must do for the change too. */
        Config *roomiest = server.generation->config;
        if (release_exists(&change) &&
            change.config->server.max_header_size > server_settings()->max_header_size)
                roomiest = change.config;
        r = http_open(server.sockets.listeners, server.sockets.n_listeners, roomiest, &hooks, error);
        if (r < 0)
                return r;
        http_configure(server.generation->config);
        drain_inherit(&server.sockets);
        if (start_services(session, error) < 0 && !server.broken)
                break_down(session, EXIT_FAILURE, error);
        if (!server.broken)
                log_listeners();
        limit_restarts(session);
        driver_start(&change);
        return 0;
}

static void flush_log(Timer *timer) {
        (void) log_flush(0);
}

static int serve(Error *error) {
        Timer flush = { .expired = flush_log };
        int r = 0;
        log_stop_blocking();
        while (server.stage != STAGE_EXITED && r >= 0) {
                if (log_has_backlog() && timer_remaining(&flush) == FOREVER)
                        timer_start(&flush, LOG_RETRY);
                r = loop_iterate();
        }
        timer_stop(&flush);
        return r < 0 ? error_set(error, r, "the event loop failed: %m") : 0;
}

static void finish(Session *session) {
        http_close();
        router_close();
        if (session->started_program && server.hooks.stop)
                server.hooks.stop(server.hooks.userdata);
        /* Whoever finds the control socket gone can count on the record. */
        if (session->started_program)
                app_record_save(session->options.control);
        if (server.state_folder)
                records_close(server.state_folder);
        control_close();
        rollout_close();
        pause_close();
        probes_cancel();
        upstreams_close();
        live_close();
        apps_close();
        driver_close();

        if (session->wrote_pidfile)
                (void) unlink(session->options.pidfile);
        signals_stop(&session->signals);
        free(TAKE(server.last_error));
        free(session->usual_control);
        free(session->usual_state);
}

static int run(Session *session, Error *error) {
        int r = loop_open();
        if (r < 0)
                return error_set(error, r, "cannot make an event loop: %m");
        r = start(session, error);
        if (r >= 0)
                r = serve(error);
        finish(session);
        loop_close();
        return r;
}

int server_main(int argc, char **argv, const ServerHooks *hooks) {
        Session session = { 0 };
        int status = options_parse(&session.options, hooks ? argv[0] : "lull serve", argc, argv);
        if (status >= 0)
                return status;

        server_block_signals();
        spawn_raise_descriptor_limit();
        server = (Server){ .config_path = session.options.config, .started_at = loop_now() };
        if (hooks) {
                server.hooks = *hooks;
        } else {
                server.config_path = server.config_path ? server.config_path : config_default_path;
                processes_claim_all();
        }

        Error error;
        if (sockets_acquire(&server.sockets, session.options.listen, &error) < 0 ||
            run(&session, &error) < 0) {
                log_lines(LOG_ERR, error.text);
                session.status = EXIT_FAILURE;
        }
        sockets_release(&server.sockets);
        (void) log_flush(LOG_FLUSH_TIMEOUT);
        return session.status;
}
