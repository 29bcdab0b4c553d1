/* The loop of `lull run`. It never touches a client's connection, and only looks whether one waits. */
#include "cli/run/supervisor.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "cli/common/terminal.h"
#include "cli/run/child.h"
#include "cli/run/control-stub.h"
#include "records/records.h"

#define CONTROL_MODE 0600

/* As RestartSec= in the unit: without it, a server that cannot start would be started in a spin. */
#define FAILURE_PAUSE_SECONDS 1

typedef struct Supervisor {
        const Supervision *settings;
        char *program;
        Sockets sockets;
        ControlStub stub;
        Store store;
        int signals, pause_timer;

        pid_t server;    /* 0 while none runs */
        bool restarting; /* another server follows this one at once */
        bool pausing, stopping;
        char failure[64]; /* of the last server; empty if it ended well */
} Supervisor;

enum {
        POLL_SIGNALS,
        POLL_STORE,
        POLL_PAUSE,
        POLL_CONTROL_CLIENT,
        POLL_CONTROL,
        POLL_LISTENERS,
};

static void supervisor_pause(Supervisor *supervisor) {
        const struct itimerspec pause = { .it_value.tv_sec = FAILURE_PAUSE_SECONDS };
        log_error("%s; the next connection starts it again", supervisor->failure);
        supervisor->pausing = timerfd_settime(supervisor->pause_timer, 0, &pause, NULL) == 0;
        store_remove(&supervisor->store, NULL);
}

static void supervisor_start(Supervisor *supervisor, const char *reason) {
        const Supervision *settings = supervisor->settings;
        const ServerLaunch launch = {
                .program = supervisor->program,
                .config_path = settings->config_fd < 0 ? settings->config_path : NULL,
                .config_fd = settings->config_fd,
                .control_path = settings->control,
                .state = settings->state,
                .log_level = settings->log_level,
                .sockets = &supervisor->sockets,
                .control = supervisor->stub.listener.fd,
                .control_client = supervisor->stub.client,
                .store = &supervisor->store,
        };
        log_info("%s", reason);
        int r = child_start(&launch, &supervisor->server);
        closep(&supervisor->stub.client);
        supervisor->restarting = false;
        supervisor->failure[0] = '\0';
        if (r < 0) {
                (void) snprintf(supervisor->failure, sizeof(supervisor->failure),
                                "cannot start the server: %s", strerror(-r));
                supervisor_pause(supervisor);
        }
}

static void supervisor_note_exit(Supervisor *supervisor, int status) {
        store_receive(&supervisor->store, supervisor->server);
        if (WIFSIGNALED(status))
                (void) snprintf(supervisor->failure, sizeof(supervisor->failure),
                                "the server was killed by signal %d (%s)", WTERMSIG(status),
                                strsignal(WTERMSIG(status)));
        else if (WEXITSTATUS(status) != 0)
                (void) snprintf(supervisor->failure, sizeof(supervisor->failure),
                                "the server exited with status %d", WEXITSTATUS(status));
        if (supervisor->failure[0])
                child_kill_leftovers(supervisor->server);
        supervisor->server = 0;

        if (supervisor->stopping)
                return;
        if (supervisor->failure[0])
                supervisor_pause(supervisor);
        else if (supervisor->restarting || supervisor->store.count > 0)
                supervisor_start(supervisor, "starting the next server");
        else
                log_info("asleep until the next connection");
}

/* As the first process of a container, this one also inherits every orphan. */
static void supervisor_reap(Supervisor *supervisor) {
        int status = 0;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
                if (pid == supervisor->server)
                        supervisor_note_exit(supervisor, status);
}

static void supervisor_signal_server(const Supervisor *supervisor, int number) {
        if (supervisor->server > 0)
                kill(supervisor->server, number);
}

static void supervisor_obey(Supervisor *supervisor, int number) {
        if (number == SIGCHLD)
                supervisor_reap(supervisor);
        else if (number == SIGTERM || number == SIGINT) {
                supervisor->stopping = true;
                supervisor_signal_server(supervisor, number);
        } else if (supervisor->stopping)
                return;
        else if (number == SIGHUP) {
                /* A reload proves the apps, which takes a server. */
                if (supervisor->server == 0)
                        supervisor_start(supervisor, "waking for a reload");
                supervisor_signal_server(supervisor, SIGHUP);
        } else if (supervisor->server == 0)
                supervisor_start(supervisor, "waking for a restart");
        else if (!supervisor->restarting) {
                supervisor->restarting = true;
                supervisor_signal_server(supervisor, SIGTERM);
        }
}

static bool any_ready(const struct pollfd *fds, size_t count) {
        for (size_t i = 0; i < count; i++)
                if (fds[i].revents)
                        return true;
        return false;
}

/* Waits, and handles one event, since each may change what the others mean. */
static int supervisor_step(Supervisor *supervisor) {
        bool asleep = supervisor->server == 0;
        size_t n_listeners = asleep && !supervisor->pausing ? supervisor->sockets.n_listeners : 0;
        struct pollfd fds[POLL_LISTENERS + LISTENERS_MAX] = {
                [POLL_SIGNALS] = { supervisor->signals, .events = POLLIN },
                [POLL_STORE] = { supervisor->store.fd, .events = POLLIN },
                [POLL_PAUSE] = { supervisor->pausing ? supervisor->pause_timer : -1, .events = POLLIN },
                [POLL_CONTROL_CLIENT] = { supervisor->stub.client, .events = POLLIN },
                [POLL_CONTROL] = { asleep ? supervisor->stub.listener.fd : -1, .events = POLLIN },
        };
        for (size_t i = 0; i < n_listeners; i++)
                fds[POLL_LISTENERS + i] =
                        (struct pollfd){ supervisor->sockets.listeners[i].fd, .events = POLLIN };
        if (poll(fds, POLL_LISTENERS + n_listeners, -1) < 0)
                return errno == EINTR ? 0 : negative_errno();

        struct signalfd_siginfo received;
        if (fds[POLL_STORE].revents)
                store_receive(&supervisor->store, supervisor->server);
        if (fds[POLL_SIGNALS].revents && read(supervisor->signals, &received, sizeof(received)) > 0)
                supervisor_obey(supervisor, (int) received.ssi_signo);
        else if (fds[POLL_PAUSE].revents)
                supervisor->pausing = false;
        else if (any_ready(fds + POLL_LISTENERS, n_listeners))
                supervisor_start(supervisor, "waking for a connection");
        else if (fds[POLL_CONTROL_CLIENT].revents) {
                if (control_stub_attend(&supervisor->stub,
                                        supervisor->failure[0] ? supervisor->failure : NULL))
                        supervisor_start(supervisor, "waking for a reload");
        } else if (fds[POLL_CONTROL].revents)
                control_stub_accept(&supervisor->stub);
        return 0;
}

static int signals_open(void) {
        static const int handled[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR2, SIGCHLD };
        sigset_t set;
        sigemptyset(&set);
        for (size_t i = 0; i < ELEMENTS(handled); i++)
                sigaddset(&set, handled[i]);
        sigprocmask(SIG_BLOCK, &set, NULL);

        /* An ignored SIGCHLD would hide the server's exit, and a closed log pipe must not end the service. */
        (void) signal(SIGCHLD, SIG_DFL);
        (void) signal(SIGPIPE, SIG_IGN);
        return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

static int supervisor_open(Supervisor *supervisor, Error *error) {
        const Supervision *settings = supervisor->settings;
        supervisor->signals = signals_open();
        supervisor->pause_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

        /* By its path, so that a restart picks up a new version. */
        supervisor->program = realpath("/proc/self/exe", NULL);
        if (!supervisor->program)
                return error_set(error, negative_errno(), "cannot find lull's own program in /proc: %m");
        if (supervisor->signals < 0 || supervisor->pause_timer < 0 || store_open(&supervisor->store) < 0)
                return error_set(error, negative_errno(), "cannot set up: %m");

        const char *control = settings->control;
        if (control && !(supervisor->stub.records = records_beside_control(control)))
                return error_set(error, -ENOMEM, "%m");
        supervisor->stub.state = settings->state;

        /* Whoever sees the listener appear can count on the control socket. */
        int r = settings->control ? listener_bind(&supervisor->stub.listener, settings->control,
                                                  SOCK_SEQPACKET, CONTROL_MODE, error)
                                  : 0;
        return r < 0 ? r : sockets_acquire(&supervisor->sockets, settings->addresses, error);
}

static void supervisor_close(Supervisor *supervisor) {
        sockets_release(&supervisor->sockets);
        control_stub_close(&supervisor->stub);
        store_close(&supervisor->store);
        closep(&supervisor->signals);
        closep(&supervisor->pause_timer);
        free(supervisor->program);
}

int supervise(const Supervision *settings) {
        CLEANUP(supervisor_close)
        Supervisor supervisor = {
                .settings = settings,
                .sockets = { .control = -1, .control_client = -1 },
                .stub = { .listener.fd = -1, .client = -1, .config_path = settings->config_path },
                .store.fd = -1,
        };
        Error error;
        if (supervisor_open(&supervisor, &error) < 0)
                return report_failure("%s", error.text);
        for (size_t i = 0; i < supervisor.sockets.n_listeners; i++)
                log_info("listening on %s", address_format(&supervisor.sockets.listeners[i].address).text);
        log_info("asleep until the first connection");
        (void) sd_notify(true, "READY=1");

        bool was_awake = false;
        while (!supervisor.stopping || supervisor.server > 0) {
                was_awake = supervisor.server > 0;
                int r = supervisor_step(&supervisor);
                if (r < 0)
                        return report_failure("cannot wait for events: %s", strerror(-r));
        }
        return was_awake && supervisor.failure[0] ? report_failure("%s", supervisor.failure) : EXIT_SUCCESS;
}
