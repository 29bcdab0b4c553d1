/* first-byte SOCKET TARGET [COMMAND...]
 *
 * Prints the nanoseconds from connect() to the first byte of the answer to a GET, then that answer. With a
 * COMMAND it also plays the socket unit: it binds SOCKET, starts the command when the request is waiting,
 * and stops it afterwards. */
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
        LISTENER = 3,
        PATIENCE_MSEC = 60000,
        ANSWER_MAX = 16384,
};

static long long now(void) {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void listen_at(const struct sockaddr_un *address) {
        int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        if (fd < 0 || bind(fd, (const struct sockaddr *) address, sizeof(*address)) < 0 ||
            listen(fd, SOMAXCONN) < 0 || dup2(fd, LISTENER) < 0)
                err(1, "cannot listen at %s", address->sun_path);
}

static int ask(const struct sockaddr_un *address, const char *target) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || connect(fd, (const struct sockaddr *) address, sizeof(*address)) < 0 ||
            dprintf(fd, "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", target) < 0)
                err(1, "cannot ask %s", address->sun_path);
        return fd;
}

static pid_t start(char **command) {
        pid_t pid = fork();
        if (pid < 0)
                err(1, "cannot fork");
        if (pid > 0) {
                /* Should the command die, the connection is then reset instead of waiting. */
                close(LISTENER);
                return pid;
        }

        char own_pid[16];
        snprintf(own_pid, sizeof(own_pid), "%d", getpid());
        setenv("LISTEN_PID", own_pid, 1);
        setenv("LISTEN_FDS", "1", 1);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(command[0], command);
        err(1, "cannot run %s", command[0]);
}

static ssize_t receive(int fd, char *bytes, size_t room) {
        struct pollfd waiting = { .fd = fd, .events = POLLIN };
        return poll(&waiting, 1, PATIENCE_MSEC) > 0 ? read(fd, bytes, room) : -1;
}

int main(int argc, char **argv) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        if (argc < 3 || strlen(argv[1]) >= sizeof(address.sun_path))
                errx(2, "usage: first-byte SOCKET TARGET [COMMAND...]");
        memcpy(address.sun_path, argv[1], strlen(argv[1]));
        char **command = argv + 3;
        if (*command)
                listen_at(&address);

        static char answer[ANSWER_MAX];
        long long began = now();
        int fd = ask(&address, argv[2]);
        pid_t server = *command ? start(command) : 0;
        ssize_t got = receive(fd, answer, sizeof(answer));
        printf("%lld\n", now() - began);
        for (; got > 0; got = receive(fd, answer, sizeof(answer)))
                fwrite(answer, 1, (size_t) got, stdout);
        close(fd);

        if (server > 0) {
                kill(server, SIGTERM);
                waitpid(server, NULL, 0);
        }
        if (got < 0)
                errx(1, "the connection was reset or stayed silent");
        return 0;
}
