/* Asks an instance for its ReadyPath=. Only a response proves that an app's code has loaded. */
#pragma once

#include "apps/app.h"

/* The result goes to app_take_probe_result(). Returns 0 or -ENOMEM. */
int probe_start(App *app, Instance *instance);

/* Ends those that are under way, without a result. */
void probes_cancel(void);
