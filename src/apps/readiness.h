/* An instance's probes: requests for ReadyPath= that lull makes up. */
#pragma once

#include "apps/instance.h"

/* Whoever sends one then sets instance->probing. With `is_unasked`, the app is up without a request. */
bool readiness_wants_probe(const Instance *instance, bool is_unasked);

/* The result is the app's status; or -EAGAIN if the app could not take the probe, -ENOENT if there is no
 * script to ask, -ETIMEDOUT, or another error that has been reported. */
void readiness_take_result(Instance *instance, int result);
