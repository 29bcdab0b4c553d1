/* The other services that can write to a service's folders. They too must keep still while those are copied
 * or exchanged. */
#pragma once

#include "cli/service/layout.h"
#include "cli/systemd/bus.h"

/* Whether one is the other, or a part of it. All folders here are paths without links. */
bool folder_overlaps_any(const char *folder, const Strings *others);
bool folders_overlap(const Strings *a, const Strings *b);

/* Adds the names of those that can write to one of the folders, or to a part of it. */
int sharers_find(const Layout *layout, sd_bus *bus, const Strings *folders, Strings *names, Error *error);

/* Zeroed, it holds none. */
typedef struct JobLocks {
        int *fds;
        size_t count;
} JobLocks;

void job_locks_release(JobLocks *locks);

/* As jobs_hold_back() and apps_hold_back(), for several services beside this one, in the order of `names`. */
int services_hold_jobs(const Layout *beside, const Strings *names, JobLocks *locks, Error *error);
int services_hold_apps(const Layout *beside, sd_bus *bus, const Strings *names,
                       int (*action)(void *userdata, Error *error), void *userdata, Error *error);
