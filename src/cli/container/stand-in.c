/* The process that stands in for a container inside the sandbox; see config/stand-in.h. */
#include "config/stand-in.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/container/container.h"

static int compose(ContainerRequest request, Buffer *out) {
        size_t count = 0;
        while (environ[count])
                count++;
        CLEANUP(freep) const char **variables = calloc(count + 1, sizeof(char *));
        if (!variables)
                return -ENOMEM;
        count = 0;
        for (char **variable = environ; *variable; variable++)
                if (after_prefix(*variable, STAND_IN_PREFIX))
                        variables[count++] = after_prefix(*variable, STAND_IN_PREFIX);
        request.variables = variables;
        container_request_write(&request, out);
        return buffer_error(out);
}

/* The socket blocks, so one call sends it all. */
static int send_with_streams(int connection, const Buffer *request) {
        static const int streams[CONTAINER_STREAMS] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
        union {
                struct cmsghdr header;
                char space[CMSG_SPACE(sizeof(streams))];
        } control = { .header = { CMSG_LEN(sizeof(streams)), SOL_SOCKET, SCM_RIGHTS } };
        memcpy(CMSG_DATA(&control.header), streams, sizeof(streams));
        struct msghdr message = {
                .msg_iov = &(struct iovec){ (void *) buffer_data(request), buffer_size(request) },
                .msg_iovlen = 1,
                .msg_control = &control,
                .msg_controllen = sizeof(control),
        };
        return sendmsg(connection, &message, MSG_NOSIGNAL) < 0 ? negative_errno() : 0;
}

static int ask(const ContainerRequest *request, Error *error) {
        const char *path = getenv(STAND_IN_SOCKET_VARIABLE);
        if (!path)
                return error_set(error, -EINVAL, "only a service with --image can run this command");
        Address address;
        int r = address_parse(path, &address, error);
        if (r < 0)
                return r;
        CLEANUP(closep) int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connection < 0 || connect(connection, &address.any, address.length) < 0)
                return error_set(error, negative_errno(), "cannot connect to %s: %m", path);

        CLEANUP(buffer_release) Buffer text = { 0 };
        r = compose(*request, &text);
        if (r >= 0)
                r = send_with_streams(connection, &text);
        return r < 0 ? error_set(error, r, "cannot ask %s for the container: %m", path)
                     : take_fd(&connection);
}

static int catch_signals(Error *error) {
        static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH, STAND_IN_KILL_SIGNAL };
        sigset_t set;
        sigemptyset(&set);
        for (size_t i = 0; i < ELEMENTS(caught); i++)
                sigaddset(&set, caught[i]);
        int signals = sigprocmask(SIG_BLOCK, &set, NULL) < 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC);
        return signals < 0 ? error_set(error, negative_errno(), "cannot catch signals: %m") : signals;
}

static void pass_signal(int signals, int connection) {
        struct signalfd_siginfo received;
        if (read(signals, &received, sizeof(received)) != sizeof(received))
                return;
        uint8_t number = received.ssi_signo == STAND_IN_KILL_SIGNAL ? SIGKILL : (uint8_t) received.ssi_signo;
        (void) send(connection, &number, sizeof(number), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Returns the container's exit status. */
static int stand_in(const ContainerRequest *request, Error *error) {
        CLEANUP(closep) int signals = catch_signals(error);
        CLEANUP(closep) int connection = signals < 0 ? signals : ask(request, error);
        if (connection < 0)
                return connection;

        struct pollfd events[] = { { connection, POLLIN, 0 }, { signals, POLLIN, 0 } };
        while (events[0].revents == 0) {
                if (poll(events, ELEMENTS(events), -1) < 0 && errno != EINTR)
                        return error_set(error, negative_errno(), "cannot wait for the container: %m");
                if (events[1].revents != 0)
                        pass_signal(signals, connection);
        }

        uint8_t status = 0;
        if (read(connection, &status, sizeof(status)) != sizeof(status))
                return error_set(
                        error, -ECONNRESET,
                        "the container's unit was killed, or could not start; `lull logs` tells which");
        return status;
}

int stand_in_run(bool is_server, const char *app, const char *folder, char **words) {
        Error error;
        CLEANUP(freep) char *release = realpath(folder, NULL);
        int status = release ? stand_in(&(ContainerRequest){ is_server, app, filename_base(release),
                                                             .words = (const char **) words },
                                        &error)
                             : error_set(&error, negative_errno(), "cannot find Image=%s: %m", folder);
        if (status >= 0)
                return status;
        report_failure("%s", error.text);
        return EXIT_NO_CONTAINER;
}
