/* Signals as events of the loop. */
#pragma once

#include <signal.h>
#include <systemd/sd-event.h>

#include "sys/loop.h"

enum {
        SIGNALS_MAX = 3,
};

typedef struct Signals {
        void (*received)(struct Signals *signals, int number);
        Watch watch;
        sd_event_source *sources[SIGNALS_MAX];
} Signals;

/* A signal reaches only one of its readers. So those that are started from now on are also sources of this
 * sd-event loop, which alone reads them whenever it runs. NULL ends that. */
void signals_share(sd_event *event);

/* `numbers` ends with 0, after at most SIGNALS_MAX. They must be blocked in every thread. */
int signals_start(Signals *signals, const int *numbers);
void signals_stop(Signals *signals);

static inline bool signals_are_started(const Signals *signals) {
        return signals->watch.active;
}
