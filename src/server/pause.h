/* `lull pause`: no app or job runs until `lull resume`, in this process or a later one. */
#pragma once

#include <stdbool.h>

typedef struct PauseHooks {
        void (*changed)(void); /* pause_review() has something to do */
        void (*resumed)(void); /* the apps may start again */
} PauseHooks;

/* Reads what an earlier process has left. */
void pause_open(const PauseHooks *hooks);
void pause_close(void);

/* Those who have asked for it on the control socket are answered once it is so, and on disk. */
void pause_set(bool paused);

bool pause_is_set(void);
bool pause_holds_apps(void);  /* else, if it is set, it still waits for a job */
bool pause_allows_exit(void); /* there is none, or a later process would know of it */

/* Takes it as far as it can go now. A rollout has the last word on the apps, and forbids stopping them. */
void pause_review(bool may_stop_apps);
