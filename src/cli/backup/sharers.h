/* The other services that can write to a service's folders. They too must keep still while those are copied
 * or exchanged. */
#pragma once

#include "cli/service/layout.h"
#include "cli/systemd/bus.h"

/* Adds the names of those that can write to one of the folders, or to a part of it. */
int sharers_find(const Layout *layout, sd_bus *bus, const Strings *folders, Strings *names, Error *error);

/* As apps_hold_back(), for the jobs and apps of several services beside this one, in the order of `names`. */
int services_hold_back(const Layout *beside, sd_bus *bus, const Strings *names,
                       int (*action)(void *userdata, Error *error), void *userdata, Error *error);
