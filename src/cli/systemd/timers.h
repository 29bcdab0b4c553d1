/* The units of a service's jobs. NAME.job.JOB.timer starts NAME.job.JOB.service, which runs
 * `lull job NAME JOB --foreground`. They hold nothing of the service's unit, and so never fall behind it. */
#pragma once

#include "cli/common/pool.h"
#include "cli/host/paths.h"
#include "cli/systemd/bus.h"

/* The name of a job's two units, without their suffix. */
const char *timers_stem(Pool *pool, const char *name, const char *job);

/* Refuses an OnCalendar= that systemd does not take. */
int timers_check(const Config *config, Error *error);

/* Makes the timers match the jobs, and appends a line to `changes` for each that differed. A job that is
 * running finishes. Where there are neither jobs nor timers, it needs no systemd. */
int timers_update(const char *name, bool user, const Config *config, Buffer *changes, Error *error);

/* Stops the jobs, deletes their units and adds those files' paths to `removed`. `root` is a folder to delete
 * below, or NULL. `bus` is NULL where no systemd runs; otherwise the caller must have it reload its units. */
int timers_remove(const char *name, bool user, const char *root, sd_bus *bus, Strings *removed, Error *error);

/* Whether the job's timer is on disk as timers_update() would write it. */
bool timers_have(const char *name, bool user, const JobConfig *job);
