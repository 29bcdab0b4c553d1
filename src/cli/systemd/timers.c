/* Keeps a timer and a service for each job. */
#include "cli/systemd/timers.h"

#include <dirent.h>

#include "base/filesystem.h"
#include "cli/common/template.h"
#include "cli/common/tool.h"
#include "cli/host/batch.h"
#include "cli/systemd/transient.h"
#include "cli/systemd/unit-text.h"

#define MARK "# Part of the lull service %s: its [Job "

#define HEAD                                                                                        \
        "# Part of the lull service @NAME@: its [Job @JOB@]. `lull reload` rewrites this file.\n\n" \
        "[Unit]\n"                                                                                  \
        "Description=Job @JOB@ of @NAME@\n"                                                         \
        "Documentation=man:lull(1) man:lull.conf(5)\n"                                              \
        "ConditionFileIsExecutable=@LULL_PATH@\n"

static const char timer_template[] = HEAD "\n[Timer]\n"
                                          "OnCalendar=@CALENDAR@\n"
                                          "AccuracySec=1s\n"
                                          "Persistent=yes\n\n"
                                          "[Install]\n"
                                          "WantedBy=timers.target\n";

static const char service_template[] = HEAD
        "StartLimitIntervalSec=0\n\n"
        "# A run that was missed while the host was off is made up for early in the boot.\n"
        "Wants=network-online.target\n"
        "After=network-online.target nss-lookup.target\n\n"
        "# This only asks systemd to run the job in the sandbox of @NAME@.service, and logs its output.\n"
        "# Without the shell, SELinux would confine it as a server, which may not ask.\n"
        "[Service]\n"
        "Type=oneshot\n"
        "ExecStart=/bin/sh -c 'exec \"$$0\" \"$$@\"' @LULL@ job @NAME@ @JOB@ --foreground@SCOPE@\n"
        "SyslogIdentifier=@JOB@\n";

typedef struct Timers {
        Pool pool;
        const char *name;
        bool user;
        const char *folder;
        Strings present; /* the jobs that have units there */
} Timers;

static void timers_release(Timers *timers) {
        pool_release(&timers->pool);
        strings_release(&timers->present);
}

const char *timers_stem(Pool *pool, const char *name, const char *job) {
        return pool_printf(pool, "%s.job.%s", name, job);
}

static const char *timers_unit(Timers *timers, const char *job, const char *suffix) {
        return pool_printf(&timers->pool, "%s.%s", timers_stem(&timers->pool, timers->name, job), suffix);
}

static const char *timers_path(Timers *timers, const char *job, const char *suffix) {
        return pool_printf(&timers->pool, "%s/%s", timers->folder, timers_unit(timers, job, suffix));
}

static bool timers_own(Timers *timers, const char *path) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error ignored;
        return file_read(path, MIB, &text, &ignored) >= 0 &&
               after_prefix(buffer_data(&text), pool_printf(&timers->pool, MARK, timers->name));
}

static int timers_find(Timers *timers, const char *root, Error *error) {
        CLEANUP(freep) char *home = NULL;
        int r = service_config_home(timers->user, &home, error);
        if (r < 0)
                return r;
        timers->folder = pool_printf(&timers->pool, "%s%s/systemd/%s", root ? root : "",
                                     timers->user ? home : "/etc", timers->user ? "user" : "system");

        struct dirent **entries = NULL;
        int count = scandir(timers->folder, &entries, NULL, alphasort);
        if (count < 0 && errno != ENOENT)
                return error_set(error, negative_errno(), "cannot list %s: %m", timers->folder);
        const char *prefix = timers_stem(&timers->pool, timers->name, "");
        for (int i = 0; i < count; i++) {
                char *ending = strrchr(entries[i]->d_name, '.');
                const char *job = after_prefix(entries[i]->d_name, prefix);
                if (job && ending > job && streq(ending, ".service")) {
                        *ending = '\0';
                        if (timers_own(timers, timers_path(timers, job, "service")))
                                timers->pool.failed |= strings_add(&timers->present, job) < 0;
                }
                free(entries[i]);
        }
        free(entries);
        return pool_error(&timers->pool, error);
}

int timers_check(const Config *config, Error *error) {
        for (const JobConfig *job = config->jobs; job < config->jobs + config->n_jobs; job++) {
                CLEANUP(buffer_release) Buffer output = { 0 };
                int r = tool_run(
                        (const char *[]){ "systemd-analyze", "calendar", "--", job->on_calendar, NULL },
                        &output, error);
                if (r < 0)
                        return r;
                if (r > 0)
                        return error_set(error, -EINVAL,
                                         "OnCalendar=%s in [Job %s] is no calendar event of systemd.time(7), "
                                         "such as daily, 03:30 or Mon *:0/15",
                                         job->on_calendar, job->name);
        }
        return 0;
}

static const char *timers_render(Timers *timers, const char *template, const JobConfig *job) {
        Pool *pool = &timers->pool;
        const char *lull = pool_real_path(pool, "/proc/self/exe");
        const Placeholder values[] = {
                { "NAME", timers->name },
                { "JOB", job->name },
                { "CALENDAR", job->on_calendar },
                { "LULL", unit_word(pool, lull, "%$") },
                { "LULL_PATH", unit_text(pool, lull, "%") },
                { "SCOPE", timers->user ? " --user" : "" },
                { NULL, NULL },
        };
        return template_fill(pool, template, values);
}

/* Stops a timer, and has it forget its last run. Both fail for a unit that systemd has not loaded. */
static void timers_reset(Timers *timers, const char *job, sd_bus *bus) {
        Error ignored;
        (void) unit_run_job(bus, "StopUnit", timers_stem(&timers->pool, timers->name, job), "timer",
                            &ignored);
        (void) manager_call(bus, &ignored, "CleanUnit", "sas", timers_unit(timers, job, "timer"), 1, "state");
}

static bool timers_has_other_times(Timers *timers, const JobConfig *job) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error ignored;
        return file_read(timers_path(timers, job->name, "timer"), MIB, &text, &ignored) >= 0 &&
               !strstr(buffer_data(&text), pool_printf(&timers->pool, "\nOnCalendar=%s\n", job->on_calendar));
}

/* Returns 1 if a file has changed. */
static int timers_write(Timers *timers, const JobConfig *job, sd_bus *bus, Error *error) {
        BatchFile files[] = {
                { .path = timers_path(timers, job->name, "service"),
                  .text = timers_render(timers, service_template, job) },
                { .path = timers_path(timers, job->name, "timer"),
                  .text = timers_render(timers, timer_template, job) },
        };
        for (size_t i = 0; i < ELEMENTS(files); i++)
                if (access(files[i].path, F_OK) == 0 && !timers_own(timers, files[i].path))
                        return error_set(error, -EEXIST,
                                         "%s is masked or not lull's; remove it, or rename the job",
                                         files[i].path);

        /* systemd counts from the last run, so it would make up for a new time between then and now. */
        if (timers_has_other_times(timers, job))
                timers_reset(timers, job->name, bus);
        int r = pool_error(&timers->pool, error);
        if (r >= 0)
                r = batch_write(&timers->pool, files, ELEMENTS(files), true, error);
        return r < 0 ? r : files[0].changed || files[1].changed;
}

/* The service's file goes last, since it is what lets a second attempt find the job. */
static int timers_delete(Timers *timers, const char *job, sd_bus *bus, Strings *removed, Error *error) {
        const char *timer = timers_unit(timers, job, "timer");
        if (bus) {
                Error ignored;
                timers_reset(timers, job, bus);
                (void) manager_call(bus, &ignored, "ResetFailedUnit", "s",
                                    timers_unit(timers, job, "service"));
                (void) manager_call(bus, &ignored, "ResetFailedUnit", "s",
                                    pool_printf(&timers->pool, "%s.service",
                                                transient_stem(&timers->pool, timers->name, job)));
        }

        const char *paths[] = { pool_printf(&timers->pool, "%s/timers.target.wants/%s", timers->folder,
                                            timer),
                                timers_path(timers, job, "timer"), timers_path(timers, job, "service") };
        for (size_t i = 0; i < ELEMENTS(paths); i++) {
                if (unlink(paths[i]) == 0)
                        timers->pool.failed |= removed && strings_add(removed, paths[i]) < 0;
                else if (errno != ENOENT)
                        return error_set(error, negative_errno(), "cannot remove %s: %m", paths[i]);
        }
        return pool_error(&timers->pool, error);
}

/* Brings the files into line, and has systemd read them. */
static int timers_install(Timers *timers, const Config *config, sd_bus *bus, Buffer *changes, Error *error) {
        int r = 0;
        for (size_t i = 0; i < timers->present.count && r >= 0; i++) {
                const char *job = timers->present.items[i];
                if (!config_find_job(config, job) && (r = timers_delete(timers, job, bus, NULL, error)) >= 0)
                        buffer_printf(changes, "job %s is removed\n", job);
        }
        for (const JobConfig *job = config->jobs; job < config->jobs + config->n_jobs && r >= 0; job++)
                if ((r = timers_write(timers, job, bus, error)) > 0)
                        buffer_printf(changes, "job %s is scheduled: %s\n", job->name, job->on_calendar);

        /* After a failure too, since the next attempt will find those files unchanged. */
        Error later;
        if (buffer_size(changes) > 0 && manager_call(bus, r < 0 ? &later : error, "Reload", "") < 0)
                return -EIO;
        return r;
}

static int timers_start(Timers *timers, const char *job, sd_bus *bus, Error *error) {
        if (!timers_own(timers, timers_path(timers, job, "timer")))
                return 0;
        int r = manager_call(bus, error, "EnableUnitFiles", "asbb", 1, timers_unit(timers, job, "timer"),
                             false, false);
        if (r < 0)
                return r;
        return unit_run_job(bus, "StartUnit", timers_stem(&timers->pool, timers->name, job), "timer", error);
}

int timers_update(const char *name, bool user, const Config *config, Buffer *changes, Error *error) {
        CLEANUP(timers_release) Timers timers = { .name = name, .user = user };
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        int r = timers_find(&timers, NULL, error);
        if (r < 0 || (config->n_jobs == 0 && timers.present.count == 0))
                return r;
        r = manager_connect(user, &bus, error);
        if (r < 0)
                return r;
        r = timers_install(&timers, config, bus, changes, error);

        /* After a failure too, since a timer may have been stopped for its new times. */
        for (const JobConfig *job = config->jobs; job < config->jobs + config->n_jobs; job++) {
                Error later;
                int started = timers_start(&timers, job->name, bus, r < 0 ? &later : error);
                if (r >= 0)
                        r = started;
        }
        return r;
}

int timers_remove(const char *name, bool user, const char *root, sd_bus *bus, Strings *removed,
                  Error *error) {
        CLEANUP(timers_release) Timers timers = { .name = name, .user = user };
        int r = timers_find(&timers, root, error);
        for (size_t i = 0; i < timers.present.count && r >= 0; i++) {
                const char *job = timers.present.items[i];
                const char *stem = timers_stem(&timers.pool, name, job);
                Error ignored;
                if (bus) {
                        (void) unit_run_job(bus, "StopUnit", stem, "timer", &ignored);
                        (void) unit_run_job(bus, "StopUnit", stem, "service", &ignored);
                }
                r = timers_delete(&timers, job, bus, removed, error);
        }
        return r;
}

bool timers_have(const char *name, bool user, const JobConfig *job) {
        CLEANUP(timers_release) Timers timers = { .name = name, .user = user };
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error ignored;
        return timers_find(&timers, NULL, &ignored) >= 0 &&
               file_read(timers_path(&timers, job->name, "timer"), MIB, &text, &ignored) >= 0 &&
               streq(buffer_data(&text), timers_render(&timers, timer_template, job));
}
