/* The thread shares no memory with the loop, only a pair of sockets. So it can be let go at any moment. */
#include "sys/background.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

typedef struct Order {
        BackgroundWork *work;
        int socket;
        max_align_t input[];
} Order;

static void *background_main(void *argument) {
        Order *order = argument;
        int socket = order->socket;
        int result = order->work(order->input, socket);
        free(order);
        (void) send(socket, &result, sizeof(result), MSG_NOSIGNAL);
        close(socket);
        return NULL;
}

static void background_hear(Watch *watch, uint32_t events) {
        Background *background = CONTAINER_OF(watch, Background, watch);
        int result = -EIO;
        if (recv(watch->fd, &result, sizeof(result), MSG_DONTWAIT) < 0 && errno == EAGAIN)
                return;
        background_release(background);
        background->done(background, result);
}

/* Signals are for the loop's thread. */
static int start_thread(Order *order) {
        sigset_t all, usual;
        pthread_t thread;
        sigfillset(&all);
        (void) pthread_sigmask(SIG_SETMASK, &all, &usual);
        int r = -pthread_create(&thread, NULL, background_main, order);
        (void) pthread_sigmask(SIG_SETMASK, &usual, NULL);
        if (r == 0)
                (void) pthread_detach(thread);
        return r;
}

int background_start(Background *background, BackgroundWork *work, const void *input, size_t size) {
        int ends[2];
        if (background_is_running(background))
                return -EBUSY;
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();

        background->watch.ready = background_hear;
        Order *order = malloc(sizeof(Order) + size);
        int r = order ? watch_start(&background->watch, ends[0], EPOLLIN) : -ENOMEM;
        if (r >= 0) {
                order->work = work;
                order->socket = ends[1];
                memcpy(order->input, input, size);
                r = start_thread(order);
        }
        if (r < 0) {
                watch_stop(&background->watch);
                close(ends[0]);
                close(ends[1]);
                free(order);
        }
        return r;
}

void background_interrupt(Background *background) {
        if (background_is_running(background))
                (void) shutdown(background->watch.fd, SHUT_WR);
}

void background_release(Background *background) {
        if (!background_is_running(background))
                return;
        int fd = background->watch.fd;
        watch_stop(&background->watch);
        close(fd);
}
