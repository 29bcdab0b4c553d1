/* Pages out a cgroup's memory on a thread, since the kernel keeps the caller for as long as that takes. */
#pragma once

#include "sys/loop.h"

/* Embedded in its owner, who zeroes it and sets the callback. */
typedef struct Reclaim {
        /* From the loop, also after reclaim_interrupt(). `result` is 0 once no more would go, -ECANCELED, or
         * why the kernel refused. */
        void (*done)(struct Reclaim *reclaim, int result);
        Watch watch;
} Reclaim;

int reclaim_start(Reclaim *reclaim, const char *cgroup);

static inline bool reclaim_is_running(const Reclaim *reclaim) {
        return reclaim->watch.active;
}

/* Makes the thread end after its present step of a few MiB. Neither of these waits for it. */
void reclaim_interrupt(Reclaim *reclaim);
void reclaim_release(Reclaim *reclaim); /* there is no callback after this */
