/* lull job: lists a service's jobs with their last results, or runs one. */
#include <inttypes.h>
#include <signal.h>
#include <systemd/sd-login.h>
#include <time.h>

#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/service/enter.h"
#include "cli/service/target.h"
#include "cli/systemd/journal.h"
#include "cli/systemd/timers.h"
#include "cli/systemd/transient.h"
#include "cli/verbs.h"
#include "records/comparison.h"

enum {
        OPTION_FOREGROUND = OPTION_LONG_ONLY,
        OPTION_USER,
};

static const struct option options[] = {
        { "config", required_argument, NULL, 'c' },
        { "foreground", no_argument, NULL, OPTION_FOREGROUND },
        { "help", no_argument, NULL, 'h' },
        { "user", no_argument, NULL, OPTION_USER },
        { 0 },
};

static const char help[] =
        "Usage: lull job NAME [JOB [--foreground]]\n"
        "       lull job -c FILE JOB\n\n"
        "Lists a service's [Job] sections with their next runs and last results. With JOB, runs it\n"
        "as its timer would, waits, prints its output and exits with its status.\n"
        "`lull reload NAME` turns the sections into timers.\n\n"
        "  --foreground          Run it on this terminal, even beside a scheduled run, and record nothing\n"
        "  -c, --config FILE     Run this file's job as yourself, without a sandbox\n"
        "  --user                NAME is a service of your own systemd\n";

typedef struct Jobs {
        Target target;
        Pool pool;
        Config *config;
        bool is_degraded; /* then the config is that of the live release */
        sd_bus *bus;
} Jobs;

/* What systemd knows of a job. Times are on the real-time clock, and 0 if there is none. */
typedef struct JobState {
        UnitState service;
        uint64_t pid, code, status;
        Usec started, ended, triggered, next;
        bool scheduled;
} JobState;

static void jobs_release(Jobs *jobs) {
        sd_bus_flush_close_unref(jobs->bus);
        config_unref(jobs->config);
        pool_release(&jobs->pool);
}

/* The live release's config if what is on disk does not serve, else NULL. Only names and times are taken from
 * it, as an app can write that record. */
static Config *find_last_good_config(Jobs *jobs, const char *path, bool disk_is_broken) {
        CLEANUP(freep) char *state = NULL;
        Error ignored;
        if (service_state_folder(jobs->target.name, jobs->target.user, &state, &ignored) < 0)
                return NULL;
        CLEANUP(releases_clear)
        Releases releases = { .records = pool_printf(&jobs->pool, "%s/" RECORDS_SUBFOLDER, state),
                              .config_path = path };
        if (releases_read(&releases, &ignored) < 0)
                return NULL;
        CLEANUP(comparison_clear) Comparison comparison;
        comparison_make_outside(&comparison, &releases);
        return disk_is_broken || comparison.degraded ? config_ref(releases.live.config) : NULL;
}

static int jobs_open(Jobs *jobs, Error *error) {
        const Target *target = &jobs->target;
        CLEANUP(freep) char *path = NULL;
        int r = service_config_path(target->name, target->user, &path, error);
        if (r < 0)
                return r;
        r = config_load(path, &jobs->config, error);
        Config *last_good = find_last_good_config(jobs, path, r < 0);
        if (last_good) {
                config_unref(jobs->config);
                jobs->config = last_good;
                jobs->is_degraded = true;
                r = 0;
        }
        if (r == -ENOENT)
                return service_refuse_unknown(target->name, target->user, error);
        return r < 0 ? r : manager_connect(target->user, &jobs->bus, error);
}

static const char *jobs_command(Jobs *jobs, const char *verb) {
        return pool_printf(&jobs->pool, "`lull %s%s %s`", verb, jobs->target.user ? " --user" : "",
                           jobs->target.name);
}

static int job_get_state(Jobs *jobs, const char *job, JobState *state, Error *error) {
        const struct {
                const char *suffix, *interface, *property;
                char type;
                uint64_t *value;
        } numbers[] = {
                { "service", "Service", "ExecMainPID", 'u', &state->pid },
                { "service", "Service", "ExecMainCode", 'i', &state->code },
                { "service", "Service", "ExecMainStatus", 'i', &state->status },
                { "service", "Service", "ExecMainStartTimestamp", 't', &state->started },
                { "service", "Service", "ExecMainExitTimestamp", 't', &state->ended },
                { "timer", "Timer", "LastTriggerUSec", 't', &state->triggered },
                { "timer", "Timer", "NextElapseUSecRealtime", 't', &state->next },
        };
        const char *stem = timers_stem(&jobs->pool, jobs->target.name, job);
        CLEANUP(freep) char *timer = NULL;
        int r = unit_get_state(jobs->bus, stem, "service", &state->service, error);
        for (size_t i = 0; i < ELEMENTS(numbers) && r >= 0; i++)
                r = unit_get_number(jobs->bus, stem, numbers[i].suffix, numbers[i].interface,
                                    numbers[i].property, numbers[i].type, numbers[i].value, error);
        if (r >= 0)
                r = unit_get_text(jobs->bus, stem, "timer", "Unit", "ActiveState", &timer, error);
        state->scheduled = r >= 0 && streq(timer, "active");
        return r;
}

static ValueText describe_time(Usec time) {
        ValueText text = { "-" };
        time_t seconds = (time_t) (time / SECOND);
        struct tm local;
        if (time != 0 && time != FOREVER && localtime_r(&seconds, &local))
                (void) strftime(text.text, sizeof(text.text), "%F %T", &local);
        return text;
}

static const char *describe_result(Pool *pool, const JobState *state) {
        if (streq(state->service.active, "activating") || streq(state->service.active, "deactivating"))
                return "running";
        if (state->started == 0)
                return state->triggered != 0 ? "before this boot; see the journal" : "never run";
        ValueText took = describe_span(state->ended - MIN(state->started, state->ended));
        if (streq(state->service.result, "success") && state->status == 0)
                return pool_printf(pool, "ok, took %s", took.text);
        return pool_printf(pool, "failed with %s %" PRIu64 " after %s",
                           state->code == CLD_EXITED ? "status" : "signal", state->status, took.text);
}

static int jobs_list(Jobs *jobs) {
        const Config *config = jobs->config;
        if (jobs->is_degraded)
                report_warning(
                        "the service is degraded, so these are the jobs of its last good release; %s tells why",
                        jobs_command(jobs, "status"));
        if (config->n_jobs == 0) {
                printf("%s has no jobs; add a [Job NAME] section, and run %s\n", jobs->target.name,
                       jobs_command(jobs, "reload"));
                return EXIT_SUCCESS;
        }

        int name_width = (int) strlen("JOB");
        int schedule_width = (int) strlen("SCHEDULE");
        for (const JobConfig *job = config->jobs; job < config->jobs + config->n_jobs; job++) {
                name_width = MAX(name_width, (int) strlen(job->name));
                schedule_width = MAX(schedule_width, (int) strlen(job->on_calendar));
        }
        printf("%s%-*s  %-*s  %-19s  %-19s  RESULT%s\n", style(stdout, STYLE_BOLD), name_width, "JOB",
               schedule_width, "SCHEDULE", "NEXT", "LAST", style(stdout, STYLE_PLAIN));

        bool behind = false;
        for (const JobConfig *job = config->jobs; job < config->jobs + config->n_jobs; job++) {
                JobState state;
                Error error;
                if (job_get_state(jobs, job->name, &state, &error) < 0)
                        return report_failure("%s", error.text);
                behind |= !state.scheduled || !timers_have(jobs->target.name, jobs->target.user, job);
                printf("%-*s  %-*s  %-19s  %-19s  %s\n", name_width, job->name, schedule_width,
                       job->on_calendar, state.scheduled ? describe_time(state.next).text : "not scheduled",
                       describe_time(state.started != 0 ? state.started : state.triggered).text,
                       describe_result(&jobs->pool, &state));
        }
        if (behind)
                printf("The timers differ from the configuration; %s updates them.\n",
                       jobs_command(jobs, "reload"));
        return EXIT_SUCCESS;
}

/* By process, since the journal cannot always tell the unit of one that has ended. */
static void job_print_output(Jobs *jobs, const JobState *state) {
        CLEANUP(buffer_release) Buffer unused = { 0 };
        Error error;
        if (!jobs->target.user)
                (void) tool_run((const char *[]){ "journalctl", "--sync", NULL }, &unused, &error);
        if (journal_print_process(state->pid, state->started, &error) < 0)
                report_failure("%s", error.text);
}

/* Through its unit, so that two runs cannot overlap and the result is kept. */
static int job_run(Jobs *jobs, const char *job) {
        JobState state;
        Error error;
        if (!config_find_job(jobs->config, job))
                return report_failure("%s has no [Job %s]; %s lists its jobs", jobs->target.name, job,
                                      jobs_command(jobs, "job"));
        if (job_get_state(jobs, job, &state, &error) < 0)
                return report_failure("%s", error.text);
        if (streq(state.service.load, "not-found"))
                return report_failure("job %s has no units yet; %s makes them", job,
                                      jobs_command(jobs, "reload"));
        if (!jobs->target.user && geteuid() != 0)
                return report_failure("only root can run a job of %s; use sudo", jobs->target.name);

        int r = unit_run_job(jobs->bus, "StartUnit", timers_stem(&jobs->pool, jobs->target.name, job),
                             "service", &error);
        if ((r < 0 && r != -EIO) || job_get_state(jobs, job, &state, &error) < 0)
                return report_failure("%s", error.text);
        job_print_output(jobs, &state);
        if (r >= 0)
                return EXIT_SUCCESS;
        if (state.status == 0)
                return report_failure("%s", error.text);
        report_failure("job %s %s", job, describe_result(&jobs->pool, &state));
        return state.code == CLD_EXITED ? (int) state.status : EXIT_FAILURE;
}

/* The job's own unit does this too. If that is killed, for instance at its time limit, the job ends with it.
 */
static int job_run_in_foreground(Jobs *jobs, const char *job) {
        const Target *target = &jobs->target;
        CLEANUP(freep) char *own = NULL;
        (void) (target->user ? sd_pid_get_user_unit(0, &own) : sd_pid_get_unit(0, &own));
        const char *unit =
                pool_printf(&jobs->pool, "%s.service", timers_stem(&jobs->pool, target->name, job));
        Transient transient = { target->name, target->user, "job",
                                .arguments = (const char *[]){ job, NULL } };
        if (own && streq(own, unit)) {
                transient.owner = unit;
                transient.label = job;
        }
        return transient_run(&transient);
}

int verb_job(int argc, char **argv) {
        CLEANUP(jobs_release) Jobs jobs = { 0 };
        Target *target = &jobs.target;
        bool foreground = false;
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case 'c':
                        target->path = optarg;
                        break;
                case OPTION_FOREGROUND:
                        foreground = true;
                        break;
                case OPTION_USER:
                        target->user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }

        int n_operands = argc - optind;
        if (target->path)
                return n_operands == 1 ? enter_job(target->path, argv[optind])
                                       : usage_error("job", "with -c, give the name of one job");
        if (n_operands < 1 || n_operands > 2)
                return usage_error("job", "give the name of a service, and that of a job to run it");
        const char *job = n_operands == 2 ? argv[optind + 1] : NULL;
        if (target_take_name(target, optind + 1, argv, "-c") != 0)
                return EXIT_USAGE;
        if (foreground && !job)
                return usage_error("job", "--foreground needs the name of a job");
        if (foreground)
                return job_run_in_foreground(&jobs, job);

        Error error;
        if (jobs_open(&jobs, &error) < 0)
                return report_failure("%s", error.text);
        return job ? job_run(&jobs, job) : jobs_list(&jobs);
}
