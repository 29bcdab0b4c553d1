/* Passive requests: those under Wake=no or NoWakeAgents=. They start no process and keep no app awake. */
#pragma once

#include "apps/queue.h"

#define PASSIVE_REFUSAL "The app is asleep, and this request does not wake it."
#define PASSIVE_RETRY_AFTER 60 /* seconds */

/* The User-Agent of `lull new`, `set` and `doctor` starts with this. They are never passive. */
#define OWN_AGENT "lull/"

/* Whether it runs, or a reload is about to have it run again. In a nap they would bring its pages back. */
bool app_takes_passive(const App *app);

/* Whether it has one that is still worth waiting for. A stream never is. */
bool app_awaits_passive(const App *app);

/* Whether one is open or has ended since then, and so may be what the app has used the CPU for. */
bool app_had_passive_since(const App *app, Usec since);

void app_end_passive_streams(App *app);

/* Cuts what the app's state has no room for. */
void app_review_passive(App *app);
