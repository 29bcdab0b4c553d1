/* The other services that can write to a service's folders. They too must keep still while those are copied
 * or exchanged. */
#pragma once

#include "cli/backup/swap.h"
#include "cli/systemd/bus.h"

/* Adds the names of those that can write to one of the folders, or to a part of it. */
int sharers_find(const Layout *layout, sd_bus *bus, const Strings *folders, Strings *names, Error *error);

/* As apps_hold_back(), for the jobs and apps of several services beside this one, in the order of `names`. */
int services_hold_back(const Layout *beside, sd_bus *bus, const Strings *names,
                       int (*action)(void *userdata, Error *error), void *userdata, Error *error);

/* Runs the action while the sharers of the swap's folders are stopped, but for the `spared`. Their clients
 * wait. */
int sharers_keep_out(Swap *swap, sd_bus *bus, const Strings *spared,
                     int (*action)(void *userdata, Error *error), void *userdata, Error *error);

/* Takes a step that exchanges those folders, while all of their sharers are stopped. One that cannot be
 * stopped is an error, unless this `insists`. */
int sharers_await_step(Swap *swap, sd_bus *bus, int (*take)(Swap *swap, Error *error), bool insists,
                       Error *error);
