/* Looks at an app that has neither requests nor a hold, and says which event that is for its table. */
#pragma once

#include "apps/app-private.h"

/* Until computing no longer keeps it from being stopped. */
Usec app_time_to_compute(const App *app);

/* It has a process that has answered and does not hang, so there is something to keep alive. */
bool app_has_sound_instance(const App *app);

/* At the end of a span that APP_MEASURE has begun. If that starts a nap, its clock runs from now. */
AppEvent app_judge_idleness(App *app);
