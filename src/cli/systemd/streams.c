/* Joins this process's standard streams to those of a command in a unit. */
#include "cli/systemd/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* Takes over `own`. */
static int relay_open(Streams *streams, int stream, int own) {
        bool inward = stream == STDIN_FILENO;
        streams->relays[stream] = (Relay){ own, .from = inward ? stream : own, .to = inward ? own : stream };
        return own < 0 || fcntl(own, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : 0;
}

static int streams_give(Streams *streams, int stream, int fd) {
        streams->given[stream] = fcntl(fd, F_DUPFD_CLOEXEC, N_STREAMS);
        return streams->given[stream] < 0 ? negative_errno() : 0;
}

static int streams_open_pipe(Streams *streams, int stream) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();
        bool inward = stream == STDIN_FILENO;
        streams->given[stream] = ends[!inward];

        /* For /dev/stdout. The pipe has no other name, so this lets nobody else in. */
        (void) fchmod(ends[0], inward ? S_IRUSR | S_IRGRP | S_IROTH : S_IWUSR | S_IWGRP | S_IWOTH);
        return relay_open(streams, stream, ends[inward]);
}

static int streams_open_terminal(Streams *streams) {
        int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
        int r = relay_open(streams, STDIN_FILENO, master);
        if (r >= 0)
                r = relay_open(streams, STDOUT_FILENO, fcntl(master, F_DUPFD_CLOEXEC, N_STREAMS));
        if (r < 0)
                return r;
        if (unlockpt(master) < 0)
                return negative_errno();

        int slave = streams->given[STDIN_FILENO] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (slave < 0 || tcgetattr(STDIN_FILENO, &streams->cooked) < 0 ||
            tcsetattr(slave, TCSANOW, &streams->cooked) < 0)
                return negative_errno();
        streams->has_terminal = true;
        streams_resize(streams);
        return streams_give(streams, STDOUT_FILENO, slave);
}

/* An app that got hold of the caller's terminal could read what is typed there long after the command. */
static int streams_open_pipes(Streams *streams, const struct stat *input) {
        bool is_terminal = isatty(STDIN_FILENO);
        int r = S_ISREG(input->st_mode) || is_terminal ? streams_open_pipe(streams, STDIN_FILENO)
                                                       : streams_give(streams, STDIN_FILENO, STDIN_FILENO);

        /* To read its terminal would stop a process in the background, so that command gets no input. */
        pid_t foreground = is_terminal ? tcgetpgrp(STDIN_FILENO) : -1;
        if (foreground >= 0 && foreground != getpgrp())
                closep(&streams->relays[STDIN_FILENO].own);
        return r < 0 ? r : streams_open_pipe(streams, STDOUT_FILENO);
}

int streams_open(Streams *streams, Error *error) {
        *streams = (Streams){ .relays = { { .own = -1 }, { .own = -1 }, { .own = -1 } },
                              .given = { -1, -1, -1 } };
        struct stat files[N_STREAMS];
        for (int stream = 0; stream < N_STREAMS; stream++)
                if (fstat(stream, &files[stream]) < 0)
                        return error_set(error, negative_errno(), "cannot use descriptor %d: %m", stream);

        int r = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)
                        ? streams_open_terminal(streams)
                        : streams_open_pipes(streams, &files[STDIN_FILENO]);

        /* Output and errors that go to one place keep their order only on one way. */
        bool joined = files[STDOUT_FILENO].st_dev == files[STDERR_FILENO].st_dev &&
                      files[STDOUT_FILENO].st_ino == files[STDERR_FILENO].st_ino;
        if (r >= 0)
                r = joined ? streams_give(streams, STDERR_FILENO, streams->given[STDOUT_FILENO])
                           : streams_open_pipe(streams, STDERR_FILENO);
        return r < 0 ? error_set(error, r, "cannot make the command's input and output: %m") : 0;
}

void streams_start(Streams *streams) {
        for (int stream = 0; stream < N_STREAMS; stream++)
                closep(&streams->given[stream]);
        if (!streams->has_terminal)
                return;
        struct termios raw = streams->cooked;
        cfmakeraw(&raw);
        streams->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void streams_resize(const Streams *streams) {
        struct winsize size;
        if (streams->has_terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
                (void) ioctl(streams->relays[STDOUT_FILENO].own, TIOCSWINSZ, &size);
}

static struct pollfd relay_interest(const Relay *relay) {
        if (relay->own < 0)
                return (struct pollfd){ .fd = -1 };
        if (relay->start < relay->end)
                return (struct pollfd){ .fd = relay->to, .events = POLLOUT };
        return (struct pollfd){ .fd = relay->from, .events = POLLIN };
}

/* Makes one read or write, and returns false if that would have to wait. Closing passes the end on: as the
 * end of the command's input, or as SIGPIPE for its output. */
static bool relay_step(Streams *streams, Relay *relay) {
        bool writing = relay->start < relay->end;
        ssize_t size = writing ? write(relay->to, relay->bytes + relay->start, relay->end - relay->start)
                               : read(relay->from, relay->bytes, sizeof(relay->bytes));
        if (size < 0 && errno == EAGAIN)
                return false;
        if (size <= 0) {
                bool hung_up = size == 0 || errno == EPIPE || (errno == EIO && streams->has_terminal);
                if (!hung_up && streams->failure == 0)
                        streams->failure = negative_errno();
                closep(&relay->own);
        } else if (writing)
                relay->start += (size_t) size;
        else {
                relay->start = 0;
                relay->end = (size_t) size;
        }
        return true;
}

void streams_watch(const Streams *streams, struct pollfd *entries) {
        for (int stream = 0; stream < N_STREAMS; stream++)
                entries[stream] = relay_interest(&streams->relays[stream]);
}

void streams_move(Streams *streams, const struct pollfd *entries) {
        for (int stream = 0; stream < N_STREAMS; stream++)
                if (entries[stream].revents != 0)
                        (void) relay_step(streams, &streams->relays[stream]);
}

/* systemd may still hold the command's ends, so an empty pipe stands for a closed one. */
void streams_drain(Streams *streams) {
        for (Relay *relay = &streams->relays[STDOUT_FILENO]; relay < streams->relays + N_STREAMS; relay++)
                while (relay->own >= 0) {
                        struct pollfd entry = relay_interest(relay);
                        if (entry.events == POLLOUT)
                                (void) poll(&entry, 1, -1);
                        if (!relay_step(streams, relay) && entry.events == POLLIN)
                                break;
                }
}

void streams_release(Streams *streams) {
        if (streams->is_raw)
                (void) tcsetattr(STDIN_FILENO, TCSADRAIN, &streams->cooked);
        for (int stream = 0; stream < N_STREAMS; stream++) {
                closep(&streams->relays[stream].own);
                closep(&streams->given[stream]);
        }
}
