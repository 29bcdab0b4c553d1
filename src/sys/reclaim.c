/* The thread shares no memory with the loop, only a pair of sockets. So it can be let go at any moment: it
 * finds its socket shut between two steps, and ends. */
#include "sys/reclaim.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "sys/cgroup.h"

#define STEP_TEXT "4M"
#define STEP (4 * MIB)

/* A page that is being written is freed only by a later round. */
#define ROUNDS_MAX 8
#define ROUND_PAUSE_MSEC 100
#define WORTH_A_ROUND (256 * KIB)

typedef struct Order {
        int socket;
        char cgroup[PATH_MAX];
} Order;

static bool is_interrupted(const Order *order, int wait_msec) {
        return poll(&(struct pollfd){ .fd = order->socket, .events = POLLIN }, 1, wait_msec) != 0;
}

/* The kernel says EAGAIN when it finds less than a step. The count is for an app that keeps allocating. */
static int run_round(const Order *order, int fd, uint64_t size) {
        for (uint64_t steps = size / STEP + 1; steps > 0; steps--) {
                if (is_interrupted(order, 0))
                        return -ECANCELED;
                if (write(fd, STEP_TEXT, strlen(STEP_TEXT)) < 0)
                        return errno == EAGAIN || errno == EINTR ? 0 : negative_errno();
        }
        return 0;
}

static int run_rounds(const Order *order) {
        char path[PATH_MAX + sizeof("/memory.reclaim")];
        (void) snprintf(path, sizeof(path), "%s/memory.reclaim", order->cgroup);
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        uint64_t before = UINT64_MAX;
        for (int round = 0; round < ROUNDS_MAX; round++) {
                uint64_t size = 0, in_flight = 0;
                int r = kernel_read_number(order->cgroup, "memory.current", "", &size);
                if (r < 0)
                        return r;
                (void) kernel_read_number(order->cgroup, "memory.stat", "file_writeback ", &in_flight);
                if (round > 1 && size + WORTH_A_ROUND > before && in_flight == 0)
                        break;
                before = size;
                r = run_round(order, fd, size);
                if (r < 0)
                        return r;
                if (is_interrupted(order, ROUND_PAUSE_MSEC))
                        return -ECANCELED;
        }
        return 0;
}

static void *reclaim_main(void *argument) {
        Order *order = argument;
        int socket = order->socket;
        int result = run_rounds(order);
        free(order);
        (void) send(socket, &result, sizeof(result), MSG_NOSIGNAL);
        close(socket);
        return NULL;
}

static void reclaim_hear(Watch *watch, uint32_t events) {
        Reclaim *reclaim = CONTAINER_OF(watch, Reclaim, watch);
        int result = -EIO;
        if (recv(watch->fd, &result, sizeof(result), MSG_DONTWAIT) < 0 && errno == EAGAIN)
                return;
        reclaim_release(reclaim);
        reclaim->done(reclaim, result);
}

/* Signals are for the loop's thread. */
static int start_thread(Order *order) {
        sigset_t all, usual;
        pthread_t thread;
        sigfillset(&all);
        (void) pthread_sigmask(SIG_SETMASK, &all, &usual);
        int r = -pthread_create(&thread, NULL, reclaim_main, order);
        (void) pthread_sigmask(SIG_SETMASK, &usual, NULL);
        if (r == 0)
                (void) pthread_detach(thread);
        return r;
}

int reclaim_start(Reclaim *reclaim, const char *cgroup) {
        int ends[2];
        if (reclaim_is_running(reclaim))
                return -EBUSY;
        if (strlen(cgroup) >= PATH_MAX)
                return -ENAMETOOLONG;
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();

        reclaim->watch.ready = reclaim_hear;
        Order *order = malloc(sizeof(Order));
        int r = order ? watch_start(&reclaim->watch, ends[0], EPOLLIN) : -ENOMEM;
        if (r >= 0) {
                order->socket = ends[1];
                memcpy(order->cgroup, cgroup, strlen(cgroup) + 1);
                r = start_thread(order);
        }
        if (r < 0) {
                watch_stop(&reclaim->watch);
                close(ends[0]);
                close(ends[1]);
                free(order);
        }
        return r;
}

void reclaim_interrupt(Reclaim *reclaim) {
        if (reclaim_is_running(reclaim))
                (void) shutdown(reclaim->watch.fd, SHUT_WR);
}

void reclaim_release(Reclaim *reclaim) {
        if (!reclaim_is_running(reclaim))
                return;
        int fd = reclaim->watch.fd;
        watch_stop(&reclaim->watch);
        close(fd);
}
