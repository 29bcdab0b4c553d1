/* Root's side of one container: takes the request, runs Podman, passes signals in, and reports the end. The
 * container lives no longer than the connection. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/container/launch.h"
#include "cli/container/signals.h"
#include "cli/host/podman.h"
#include "cli/systemd/bus.h"
#include "sys/cgroup.h"
#include "sys/spawn.h"

#define REQUEST_TIMEOUT_SECONDS 10
/* For Podman to clear up after a container that was killed. */
#define KILL_TIMEOUT (30 * SECOND)

enum {
        /* Between two looks at what gives no event: a lock, a pid file, and who is left in the container. */
        LOOK_MILLISECONDS = 10,
        READ_SIZE = 64 * 1024,
};

typedef struct Keeper {
        const ContainerSettings *settings;
        const char *folder; /* the unit's runtime folder */
        int connection, signals, lock;
        int streams[CONTAINER_STREAMS];
        Buffer input;
        ContainerRequest request;
        PodmanRun run;

        pid_t podman;
        pid_t first;      /* the container's first process, once that is known */
        int unsent;       /* a signal for it, or 0 */
        bool is_deaf;     /* it would have died of a signal anywhere else, so it is killed once it is alone */
        Usec gives_up_at; /* on Podman; or FOREVER */
} Keeper;

static void keeper_release(Keeper *keeper) {
        podman_run_release(&keeper->run);
        container_request_release(&keeper->request);
        buffer_release(&keeper->input);
        for (size_t i = 0; i < CONTAINER_STREAMS; i++)
                closep(&keeper->streams[i]);
        closep(&keeper->lock);
        closep(&keeper->signals);
}

/* Whatever else root wrote to, such as a socket or a file of /proc, might take that for an order of root's.
 */
static bool is_harmless_stream(int fd, bool is_input) {
        struct stat status;
        struct stat null;
        if (fstat(fd, &status) < 0 || stat("/dev/null", &null) < 0)
                return false;
        return S_ISFIFO(status.st_mode) || (is_input && S_ISSOCK(status.st_mode)) || isatty(fd) ||
               (S_ISCHR(status.st_mode) && status.st_rdev == null.st_rdev);
}

static int keeper_take_streams(Keeper *keeper, Error *error) {
        union {
                struct cmsghdr header;
                char space[CMSG_SPACE(sizeof(keeper->streams))];
        } control = { 0 };
        char byte = 0;
        struct msghdr message = {
                .msg_iov = &(struct iovec){ &byte, 1 },
                .msg_iovlen = 1,
                .msg_control = &control,
                .msg_controllen = sizeof(control),
        };
        if (recvmsg(keeper->connection, &message, MSG_CMSG_CLOEXEC) != 1 ||
            control.header.cmsg_level != SOL_SOCKET || control.header.cmsg_type != SCM_RIGHTS ||
            control.header.cmsg_len != CMSG_LEN(sizeof(keeper->streams)))
                return error_set(error, -EBADMSG, "no request with three streams has come");
        buffer_append_char(&keeper->input, byte);

        int streams[CONTAINER_STREAMS];
        memcpy(streams, CMSG_DATA(&control.header), sizeof(streams));
        for (int i = 0; i < CONTAINER_STREAMS; i++)
                if (!is_harmless_stream(streams[i], i == STDIN_FILENO))
                        return error_set(error, -EBADF, "a container's streams must be pipes or a terminal");
        memcpy(keeper->streams, streams, sizeof(streams));
        return 0;
}

static void keeper_note_signal(Keeper *keeper, int signal) {
        if (signal == SIGWINCH && keeper->podman != 0)
                (void) kill(keeper->podman, SIGWINCH);
        if (signal == SIGKILL)
                keeper->gives_up_at = MIN(keeper->gives_up_at, clock_now(CLOCK_MONOTONIC) + KILL_TIMEOUT);
        if (keeper->unsent != SIGKILL && (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT ||
                                          signal == SIGTERM || signal == SIGKILL))
                keeper->unsent = signal;
}

static int keeper_take_request(Keeper *keeper, Error *error) {
        Buffer *input = &keeper->input;
        struct timeval timeout = { .tv_sec = REQUEST_TIMEOUT_SECONDS };
        if (setsockopt(keeper->connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0)
                return error_set(error, negative_errno(), "cannot limit the wait for the request: %m");

        int r = keeper_take_streams(keeper, error);
        while (r == 0) {
                char *room = buffer_reserve(input, READ_SIZE);
                ssize_t size = room ? read(keeper->connection, room, READ_SIZE) : 0;
                if (size <= 0)
                        return error_set(error, -EBADMSG, "the request is cut short");
                buffer_commit(input, (size_t) size);
                r = container_request_parse(buffer_data(input), buffer_size(input), &keeper->request, error);
        }
        if (r < 0)
                return r;
        for (size_t at = (size_t) r; at < buffer_size(input); at++)
                keeper_note_signal(keeper, buffer_data(input)[at]);
        return 0;
}

static int keeper_catch_signals(Keeper *keeper, Error *error) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGCHLD);
        sigaddset(&set, SIGTERM);
        if (sigprocmask(SIG_BLOCK, &set, NULL) < 0 || (keeper->signals = signalfd(-1, &set, SFD_CLOEXEC)) < 0)
                return error_set(error, negative_errno(), "cannot catch signals: %m");
        return 0;
}

/* At a shutdown, the server first finishes its requests, and then stops the container itself. An order
 * between the units would do that too, but would also hold back a container that a stopping server still
 * needs. */
static bool host_is_stopping(void) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        CLEANUP(freep) char *state = NULL;
        Error ignored;
        return manager_connect(false, &bus, &ignored) >= 0 &&
               sd_bus_get_property_string(bus, SYSTEMD, SYSTEMD_PATH, SYSTEMD_MANAGER, "SystemState", NULL,
                                          &state) >= 0 &&
               streq(state, "stopping");
}

static void keeper_listen(Keeper *keeper, int milliseconds) {
        bool is_killed = keeper->gives_up_at != FOREVER;
        struct pollfd events[] = { { is_killed ? -1 : keeper->connection, POLLIN, 0 },
                                   { keeper->signals, POLLIN, 0 } };
        if (poll(events, ELEMENTS(events), milliseconds) <= 0)
                return;

        uint8_t signal = 0;
        if (events[0].revents != 0)
                keeper_note_signal(keeper, read(keeper->connection, &signal, 1) == 1 ? signal : SIGKILL);
        struct signalfd_siginfo own;
        if (events[1].revents != 0 && read(keeper->signals, &own, sizeof(own)) == sizeof(own) &&
            own.ssi_signo == SIGTERM && !host_is_stopping())
                keeper_note_signal(keeper, SIGTERM);
}

/* Two copies of a server never share its volumes, not even when lull has crashed and left one to be killed.
 * The stand-in's owner limits the wait, with a signal. */
static int keeper_await_turn(Keeper *keeper, Error *error) {
        Pool *pool = &keeper->run.pool;
        const char *path =
                pool_printf(pool, "%s/%s.lock", pool_parent(pool, keeper->folder), keeper->request.app);
        keeper->lock = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR);
        if (keeper->lock < 0)
                return error_set(error, negative_errno(), "cannot open %s: %m", path);
        while (keeper->unsent == 0 && flock(keeper->lock, LOCK_EX | LOCK_NB) < 0) {
                if (errno != EWOULDBLOCK)
                        return error_set(error, negative_errno(), "cannot lock %s: %m", path);
                keeper_listen(keeper, LOOK_MILLISECONDS);
        }
        return 0;
}

static int keeper_start_podman(Keeper *keeper, Error *error) {
        static char *const environment[] = { "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
                                             "HOME=/root", NULL };
        const int *streams = keeper->streams;
        bool has_terminal = isatty(streams[STDIN_FILENO]) && isatty(streams[STDOUT_FILENO]);
        int r = podman_run_prepare(&keeper->run, keeper->settings, &keeper->request, keeper->folder,
                                   has_terminal, error);
        if (r < 0)
                return r;
        const Spawn plan = {
                .command = keeper->run.command.items,
                .environment = environment,
                .input = streams[STDIN_FILENO],
                .output = streams[STDOUT_FILENO],
                .diagnostics = streams[STDERR_FILENO],
                .listener = -1,
        };
        (void) prctl(PR_SET_CHILD_SUBREAPER, 1);
        return spawn(&plan, &keeper->podman, error);
}

static void keeper_deliver(Keeper *keeper) {
        uint64_t pid = 0;
        if (keeper->first == 0 && kernel_read_number(keeper->folder, CONTAINER_PID_FILE, "", &pid) >= 0 &&
            pid > 1)
                keeper->first = (pid_t) pid;

        /* Once it has ended, its id may be another's. */
        if (keeper->first == 0 || !process_shares_unit(keeper->first))
                return;
        if (keeper->unsent != 0) {
                int signal = keeper->unsent;
                if (signal == SIGTERM && keeper->request.is_server)
                        signal = keeper->run.image.stop_signal;
                keeper->is_deaf = signal != SIGKILL && !process_heeds(keeper->first, signal);
                (void) kill(keeper->first, signal);
                if (keeper->is_deaf)
                        (void) signal_others(keeper->first, signal);
                keeper->unsent = 0;
        }
        if (keeper->is_deaf && signal_others(keeper->first, 0) == 0)
                (void) kill(keeper->first, SIGKILL);
}

static int keeper_await_end(Keeper *keeper) {
        int status = 0;
        while (waitpid(keeper->podman, &status, WNOHANG) == 0) {
                if (keeper->unsent != 0 || keeper->is_deaf)
                        keeper_deliver(keeper);
                if (clock_now(CLOCK_MONOTONIC) >= keeper->gives_up_at)
                        (void) kill(keeper->podman, SIGKILL);
                bool has_work = keeper->unsent != 0 || keeper->is_deaf || keeper->gives_up_at != FOREVER;
                keeper_listen(keeper, has_work ? LOOK_MILLISECONDS : -1);
        }
        return exit_status_of(status);
}

/* conmon and its own call of Podman outlast the container by a moment, and the unit's end would kill them. */
static void keeper_await_helpers(Keeper *keeper) {
        keeper->gives_up_at = clock_now(CLOCK_MONOTONIC) + KILL_TIMEOUT;
        while (waitpid(-1, NULL, WNOHANG) >= 0 && clock_now(CLOCK_MONOTONIC) < keeper->gives_up_at)
                keeper_listen(keeper, LOOK_MILLISECONDS);
}

/* Returns the status for the stand-in. */
static int keeper_serve(Keeper *keeper, Error *error) {
        int r = keeper_take_request(keeper, error);
        if (r >= 0)
                r = keeper_catch_signals(keeper, error);
        if (r >= 0 && keeper->request.is_server)
                r = keeper_await_turn(keeper, error);
        if (r < 0)
                return r;
        if (keeper->unsent != 0)
                return EXIT_SIGNAL_BASE + keeper->unsent;

        r = keeper_start_podman(keeper, error);
        if (r < 0)
                return r;
        int status = keeper_await_end(keeper);

        /* If it was Podman that was killed, the container is still there. */
        r = keeper_clean_up(error);
        return r < 0 ? r : status;
}

int keeper_run(const ContainerSettings *settings) {
        CLEANUP(keeper_release)
        Keeper keeper = {
                .settings = settings,
                .folder = getenv("RUNTIME_DIRECTORY"),
                .connection = SD_LISTEN_FDS_START,
                .signals = -1,
                .lock = -1,
                .streams = { -1, -1, -1 },
                .gives_up_at = FOREVER,
        };
        if (sd_listen_fds(true) != 1 || !keeper.folder)
                return report_failure("only %s.container@.service can run this command", settings->service);

        Error error;
        int result = keeper_serve(&keeper, &error);
        if (result < 0 && (keeper.streams[STDERR_FILENO] < 0 ||
                           dprintf(keeper.streams[STDERR_FILENO], "lull: %s\n", error.text) < 0))
                report_failure("%s", error.text);
        uint8_t status = result < 0 ? EXIT_NO_CONTAINER : (uint8_t) result;
        closep(&keeper.lock);
        (void) send(keeper.connection, &status, sizeof(status), MSG_NOSIGNAL | MSG_DONTWAIT);
        keeper_await_helpers(&keeper);
        return EXIT_SUCCESS;
}

int keeper_clean_up(Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *folder = getenv("RUNTIME_DIRECTORY");
        const char *file = pool_printf(&pool, "%s/" CONTAINER_ID_FILE, folder ? folder : "");
        if (!folder || access(file, F_OK) < 0)
                return 0;
        return podman_do((const char *[]){ "rm", "--force", "--ignore", "--time=0", "--cidfile", file, NULL },
                         error);
}
