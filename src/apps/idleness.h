/* What keeps an app awake, and what does not.
 *
 * Passive requests are those under Wake=no or NoWakeAgents=. They start no process and keep no app awake. */
#pragma once

#include "apps/app-state.h"
#include "apps/queue.h"

#define PASSIVE_REFUSAL "The app is asleep, and this request does not wake it."
#define PASSIVE_RETRY_AFTER 60 /* seconds */

/* The User-Agent of `lull new`, `set` and `doctor` starts with this. They are never passive. */
#define OWN_AGENT "lull/"

/* Whether it runs, or a reload is about to have it run again. In a nap they would bring its pages back. */
bool app_takes_passive(const App *app);

void app_end_passive_streams(App *app);

/* Cuts the passive requests that the app's state has no room for. */
void app_review_passive(App *app);

/* While its workers are watched, it stays awake: a sleep would end them before they could fail. */
void app_watch_workers(App *app, bool watched);

/* Until computing no longer keeps it from being stopped. */
Usec app_time_to_compute(const App *app);

/* It has a process that has answered and does not hang, so there is something to keep alive. */
bool app_has_sound_instance(const App *app);

/* The event for an app without requests or a hold, at the end of a span that APP_MEASURE has begun. If that
 * starts a nap, its clock runs from now. */
AppEvent app_judge_idleness(App *app);
