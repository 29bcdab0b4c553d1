/* Talks to the holder of a lease. */
#include "apps/lease.h"

#include <assert.h>

#include "sys/lease-socket.h"

/* A unit's own TimeoutStopSec= is the real limit, but that may be infinity. */
#define END_TIMEOUT (300 * SECOND)

static void lease_close(Lease *lease) {
        if (lease->state != LEASE_CLOSED) {
                watch_stop(&lease->watch);
                close(lease->watch.fd);
        }
        timer_stop(&lease->kill);
        timer_stop(&lease->deadline);
        lease->state = LEASE_CLOSED;
}

static void lease_forget_problem(Lease *lease) {
        buffer_release(&lease->problem);
        buffer_release(&lease->output);
}

static void lease_set_problem(Lease *lease, const char *text) {
        lease_forget_problem(lease);
        const char *end = strchrnul(text, '\n');
        buffer_append_printable(&lease->problem, text, (size_t) (end - text));
        while (*end) {
                const char *line = end + 1;
                end = strchrnul(line, '\n');
                buffer_append_printable(&lease->output, line, (size_t) (end - line));
                buffer_append_char(&lease->output, '\n');
        }
}

static void lease_abandon(Lease *lease, const char *problem) {
        if (!lease_problem(lease))
                lease_set_problem(lease, problem);
        lease_close(lease);
        task_post(lease->changed);
}

static void lease_hear(Watch *watch, uint32_t events) {
        Lease *lease = CONTAINER_OF(watch, Lease, watch);
        LeaseMessage message;
        int r = lease_socket_receive(watch->fd, &message);
        if (r == -EAGAIN)
                return;
        if (r < 0) {
                lease_abandon(lease, "the holder of the lease has gone; `lull logs` may say why");
                return;
        }

        task_post(lease->changed);
        if (message.word == LEASE_ENDED) {
                if (lease->state == LEASE_ENDING)
                        lease_forget_problem(lease);
                lease_close(lease);
        } else if (message.word == LEASE_DOWN) {
                lease_set_problem(lease, message.text);
                if (lease->state != LEASE_ENDING)
                        lease->state = LEASE_BROKEN;
        } else if (message.word == LEASE_READY && lease->state != LEASE_ENDING) {
                lease_forget_problem(lease);
                lease->state = LEASE_GRANTED;
        }
}

static void lease_kill_due(Timer *timer) {
        lease_end(CONTAINER_OF(timer, Lease, kill), LEASE_KILL);
}

static void lease_deadline_expired(Timer *timer) {
        lease_abandon(CONTAINER_OF(timer, Lease, deadline), "the unit has not stopped within 5min");
}

static int lease_connect(Lease *lease, LeaseWord word, Error *error) {
        const char *path = getenv(LEASE_SOCKET_VARIABLE);
        if (!path)
                return error_set(error, -ENOENT, "Lease=yes needs a service that `lull new --unit` has made");
        int fd = lease_socket_connect(path, word, error);
        if (fd < 0)
                return fd;
        int r = watch_start(&lease->watch, fd, EPOLLIN);
        if (r < 0) {
                close(fd);
                return error_set(error, r, "the lease cannot be watched: %m");
        }
        return 0;
}

void lease_open(Lease *lease, LeaseWord word) {
        assert(lease->state == LEASE_CLOSED);
        lease->watch.ready = lease_hear;
        lease->kill.expired = lease_kill_due;
        lease->deadline.expired = lease_deadline_expired;
        lease_forget_problem(lease);

        Error error;
        if (lease_connect(lease, word, &error) < 0) {
                lease_abandon(lease, error.text);
        } else if (word == LEASE_STOP || word == LEASE_RESUME) {
                lease->state = LEASE_ENDING;
                timer_start(&lease->deadline, END_TIMEOUT);
        } else
                lease->state = LEASE_ASKING;
}

/* If the word cannot be sent, the holder has gone, and the watch is about to find that. */
void lease_end(Lease *lease, LeaseWord word) {
        if (lease->state == LEASE_CLOSED)
                return;
        if (lease->state != LEASE_ENDING)
                timer_start(&lease->deadline, END_TIMEOUT);
        lease->state = LEASE_ENDING;
        (void) lease_socket_send(lease->watch.fd, word, NULL);
}

void lease_kill_after(Lease *lease, Usec span) {
        if (lease->state == LEASE_ENDING)
                timer_start(&lease->kill, span);
}

void lease_release(Lease *lease) {
        lease_close(lease);
        lease_forget_problem(lease);
}
