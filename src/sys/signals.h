/* Signals as events of the loop. */
#pragma once

#include <signal.h>

#include "sys/loop.h"

typedef struct Signals {
        void (*received)(struct Signals *signals, int number);
        Watch watch;
} Signals;

/* `numbers` ends with 0. They must be blocked in every thread. */
int signals_start(Signals *signals, const int *numbers);
void signals_stop(Signals *signals);

static inline bool signals_are_started(const Signals *signals) {
        return signals->watch.active;
}
