/* Signals as events of the loop, by way of signalfd(). */
#include "sys/signals.h"

#include <assert.h>
#include <sys/signalfd.h>

static sd_event *shared;

void signals_share(sd_event *event) {
        shared = event;
}

/* One at a time, so that the tasks which a signal brings about run before the next is taken. */
static void signals_ready(Watch *watch, uint32_t events) {
        Signals *signals = CONTAINER_OF(watch, Signals, watch);
        if (shared && sd_event_get_state(shared) == SD_EVENT_RUNNING)
                return;
        struct signalfd_siginfo info;
        if (read(watch->fd, &info, sizeof(info)) == sizeof(info))
                signals->received(signals, (int) info.ssi_signo);
}

static int on_shared_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
        Signals *signals = userdata;
        signals->received(signals, (int) info->ssi_signo);
        return 0;
}

int signals_start(Signals *signals, const int *numbers) {
        sigset_t set;
        sigemptyset(&set);
        for (size_t i = 0; numbers[i] != 0; i++)
                sigaddset(&set, numbers[i]);

        CLEANUP(closep) int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
        if (fd < 0)
                return negative_errno();
        signals->watch.ready = signals_ready;
        int r = watch_start(&signals->watch, fd, EPOLLIN);
        if (r < 0)
                return r;
        take_fd(&fd);

        for (size_t i = 0; shared && numbers[i] != 0 && r >= 0; i++) {
                assert(i < SIGNALS_MAX);
                r = sd_event_add_signal(shared, &signals->sources[i], numbers[i], on_shared_signal, signals);
        }
        if (r < 0)
                signals_stop(signals);
        return r;
}

void signals_stop(Signals *signals) {
        if (!signals_are_started(signals))
                return;
        watch_stop(&signals->watch);
        close(signals->watch.fd);
        for (size_t i = 0; i < SIGNALS_MAX; i++)
                signals->sources[i] = sd_event_source_disable_unref(signals->sources[i]);
}
