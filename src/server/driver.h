/* Drives the lifecycle: turns what happens into events, and carries out the actions. */
#pragma once

#include "records/release.h"
#include "server/lifecycle.h"
#include "sys/loop.h"

/* Before the first generation is made. */
void driver_open(void);

/* Announces that the server is ready; or, if it is broken, begins to stop. `change` is from live_open(). */
void driver_start(Release *change);
void driver_close(void);

void driver_handle(ServerEvent event);
void driver_reload(bool keep_apps);
void driver_pause(bool paused);
void driver_keep_awake(Usec span);

/* Looks at the disk, and begins a rollout if that has a change to try. False if now is no time to look. */
bool driver_wake(void);

/* Something that a stop or an idle exit waits for may have ended. */
void driver_review_soon(void);

/* Restarts the idle timer. */
void driver_note_activity(void);

const char *driver_degraded(void); /* the reason, or NULL */
const char *driver_awake_because(void);
Usec driver_sleeps_in(void); /* FOREVER while that cannot be told */
