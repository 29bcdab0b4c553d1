/* Asks an instance for its ReadyPath, which starts it. Only a response proves that an app's code
 * has loaded. */
#pragma once

#include "apps/app.h"

/* Called from the loop, once. After a failure the reason is the app's last_error. */
typedef void (*ProbeDone)(App *app, bool passed);

/* `done` may be NULL. Returns 0 or -ENOMEM. */
int probe_start(Instance *instance, ProbeDone done);

/* Ends the probes that would call `done`. */
void probes_cancel(ProbeDone done);
