/* Keeps a service's jobs and apps from changing its data. Neither outlasts this process. */
#pragma once

#include "cli/service/layout.h"
#include "cli/systemd/bus.h"

/* Waits for the jobs that run. New ones wait for as long as `*lock` is open, which is -1 for a service that
 * has no state folder yet. */
int jobs_hold_back(const Layout *layout, int *lock, Error *error);

/* Runs the action at a time when no app of the service does, and wakes none for that. If an app starts
 * meanwhile, the action is run again. */
int apps_hold_back(const Layout *layout, sd_bus *bus, int (*action)(void *userdata, Error *error),
                   void *userdata, Error *error);

/* Whether it has no process, nor is about to get one. */
bool unit_is_down(const UnitState *state);
