/* Signals as events of the loop, by way of signalfd(). */
#include "sys/signals.h"

#include <sys/signalfd.h>

/* One at a time, so that the tasks which a signal brings about run before the next is taken. */
static void signals_ready(Watch *watch, uint32_t events) {
        Signals *signals = CONTAINER_OF(watch, Signals, watch);
        struct signalfd_siginfo info;
        if (read(watch->fd, &info, sizeof(info)) == sizeof(info))
                signals->received(signals, (int) info.ssi_signo);
}

int signals_start(Signals *signals, const int *numbers) {
        sigset_t set;
        sigemptyset(&set);
        for (; *numbers != 0; numbers++)
                sigaddset(&set, *numbers);

        CLEANUP(closep) int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
        if (fd < 0)
                return negative_errno();
        signals->watch.ready = signals_ready;
        int r = watch_start(&signals->watch, fd, EPOLLIN);
        if (r >= 0)
                take_fd(&fd);
        return r;
}

void signals_stop(Signals *signals) {
        if (!signals_are_started(signals))
                return;
        watch_stop(&signals->watch);
        close(signals->watch.fd);
}
