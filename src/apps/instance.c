/* Starts, watches and stops an instance. */
#include "apps/instance.h"

#include <assert.h>
#include <stdio.h>
#include <sys/wait.h>

#include "apps/apache.h"
#include "apps/launch.h"
#include "apps/php-fpm.h"
#include "base/log.h"
#include "base/value.h"
#include "sys/tcp-table.h"

#define BACKOFF_FIRST (100 * MSEC)
#define BACKOFF_MAX (5 * SECOND)
/* A process that lasted this long has a clean record. */
#define STABLE_AFTER (10 * SECOND)
/* Most processes end within this time of their SIGTERM. The next one does not wait for the others. */
#define EXIT_GRACE SECOND
/* A single worker is silent for as long as its slow page takes, so a short ResponseTimeoutSec is too little.
 */
#define HANG_PATIENCE_LEAST (10 * SECOND)

/* Nothing announces that an app listens, or that one of its workers has died. */
#define BIND_POLL_SHARE 100
#define BIND_POLL_MIN MSEC
#define BIND_POLL_MAX (10 * MSEC)
#define WORKER_POLL_SHARE 20
#define WORKER_POLL_MIN (20 * MSEC)
#define WORKER_POLL_MAX (100 * MSEC)
#define WORKER_POLL_AFTER (200 * MSEC)
#define STUCK_POLL_SHARE 10
#define STUCK_POLL_MIN (200 * MSEC)
#define STUCK_POLL_MAX (2 * SECOND)
/* Sooner than StartTimeoutSec, for the one who watches a request hang. */
#define SHELL_WARNING_AFTER (5 * SECOND)

#define SHELL_CURE                                                                                     \
        "a server that a shell runs takes the listener only in the shell's place, so put exec before " \
        "its command"
#define OVERLAP_CURE \
        "if it cannot run beside the old copy, as with a pid file or a lock, set Replace=stop-first"

Usec instance_share_of_start(const Instance *instance, unsigned share, Usec least, Usec most) {
        Usec span = (loop_now() - instance->started_at) / share;
        return MIN(MAX(span, least), most);
}

Usec instance_start_time_left(const Instance *instance) {
        Usec deadline = usec_add(instance->started_at, instance->config->start_timeout);
        return deadline == FOREVER ? FOREVER : deadline - MIN(deadline, loop_now());
}

Usec instance_hang_patience(const Instance *instance) {
        const AppConfig *config = instance->config;
        return MAX(config->response_timeout, MIN(config->start_timeout, HANG_PATIENCE_LEAST));
}

static Usec instance_time_allowed(const Instance *instance) {
        Usec backoff = BACKOFF_FIRST;
        switch (instance->state) {
        case INSTANCE_SUSPECT:
        case INSTANCE_HUNG:
                return instance_hang_patience(instance) / 2;
        case INSTANCE_RECYCLING:
        case INSTANCE_STOPPING:
        case INSTANCE_FAILING:
                return EXIT_GRACE;
        case INSTANCE_BACKING_OFF:
                for (unsigned i = 1; i < instance->failures_in_row && backoff < BACKOFF_MAX; i++)
                        backoff *= 2;
                return MIN(backoff, BACKOFF_MAX);
        default:
                return instance_start_time_left(instance);
        }
}

static int describe_listener(const Instance *instance, Launch *launch) {
        const Endpoint *endpoint = &instance->endpoint;
        char port[sizeof("65535")];
        switch (instance->config->listen) {
        case LISTEN_BY_FDS:
                launch->plan.listener = endpoint->listener;
                return environment_set(&launch->environment, "LISTEN_FDS", "1");
        case LISTEN_BY_STDIN:
                launch->plan.input = endpoint->listener;
                return 0;
        case LISTEN_BY_PATH:
                return environment_set(&launch->environment, "PORT", endpoint->address.local.sun_path);
        case LISTEN_BY_PORT:
                (void) snprintf(port, sizeof(port), "%u", endpoint_port(endpoint));
                return environment_set(&launch->environment, "PORT", port);
        }
        return -EINVAL;
}

static int instance_spawn(Instance *instance, Error *error) {
        const AppConfig *config = instance->config;
        assert(!instance->child);
        instance->accepting_since = 0;
        instance->probe_status = 0;
        instance->served = 0;
        instance->started_warm = instance->children->cache.is_warm;
        instance->behind_shell = false;
        instance->warned_of_shell = false;
        instance->crash_loop = (CrashLoop){ 0 };
        instance->has_been_ready = false;
        instance->spawned_at = loop_now();
        if (config->lease || !instance_connects(instance))
                instance->report(instance, NEWS_SPAWNED, NULL);
        if (config->lease) {
                buffer_release(&instance->children->output.tail);
                lease_open(&instance->children->unit, LEASE_START);
        }
        if (instance_connects(instance))
                return 0;

        CLEANUP(launch_release) Launch launch = { 0 };
        int r = launch_prepare(&launch, instance->children, NULL, error);
        if (r >= 0 && config->port > 0)
                r = endpoint_open_fixed(&instance->endpoint, (uint16_t) config->port, error);
        else if (r >= 0)
                r = endpoint_open(&instance->endpoint, config->listen, error);
        if (r < 0)
                return r;
        r = describe_listener(instance, &launch);
        if (r < 0)
                return error_set(error, r, "%m");
        r = launch_set_command(&launch, config->exec_start, error);
        if (r >= 0 && config->is_own_fpm)
                r = php_fpm_prepare(&launch, config, &instance->endpoint, error);
        if (r >= 0 && config->is_own_apache)
                r = apache_prepare(&launch, config, &instance->endpoint, error);
        if (r >= 0)
                r = launch_start(&launch, CHILD_SERVER, &instance->child_changed, &instance->child, error);
        if (r >= 0)
                log_info("started app %s as process %d", config->name, instance->child->process.pid);
        return r;
}

/* A server that ends gracefully would still serve what waits for it, although those clients are about to be
 * told that their requests have failed. So its queue is emptied, and it is killed if that leaves any. */
static void instance_close_listener(Instance *instance) {
        while (endpoint_drop_oldest(&instance->endpoint))
                ;
        closep(&instance->endpoint.listener);
        LIST_FOREACH (Slot, slot, &instance->slots, link)
                if (slot->has_effects && link_is_unread(slot->connection))
                        (void) instance_kill(instance);
}

bool instance_kill(Instance *instance) {
        if (instance->children->unit.state != LEASE_CLOSED) {
                lease_end(&instance->children->unit, LEASE_KILL);
                return true;
        }
        if (!instance->child || instance->child->process.killed)
                return false;
        process_kill(&instance->child->process);
        return true;
}

/* A unit that is merely not needed may have been started by hand, and then it stays. Its stop has the unit's
 * own timeout, unless it hangs. */
static void instance_terminate(Instance *instance, bool hangs, Usec patience) {
        Lease *unit = &instance->children->unit;
        if (instance->child) {
                process_terminate(&instance->child->process, patience);
        } else if (instance->state == INSTANCE_STOPPING) {
                lease_end(unit, LEASE_RELEASE);
        } else {
                lease_end(unit, LEASE_STOP);
                lease_kill_after(unit, hangs ? patience : FOREVER);
        }
}

static bool instance_is_gone(const Instance *instance) {
        if (instance->child)
                return child_is_gone(instance->child);
        return instance->children->unit.state == LEASE_CLOSED;
}

static void instance_let_go(Instance *instance) {
        instance->child = child_let_go(instance->child);
        task_cancel(&instance->child_changed);
        if (instance->endpoint.listener < 0)
                endpoint_close(&instance->endpoint);
}

static bool instance_awaits_listener(const Instance *instance) {
        return !instance_connects(instance) &&
               (instance->state == INSTANCE_BINDING || instance->state == INSTANCE_REBINDING);
}

static void instance_watch_soon(Instance *instance) {
        if (instance_awaits_listener(instance))
                timer_start(&instance->watch,
                            instance_share_of_start(instance, BIND_POLL_SHARE, BIND_POLL_MIN, BIND_POLL_MAX));
        else if (instance->child && instance_is_starting(instance) && instance->probe_status == 0)
                timer_start(&instance->watch, instance_share_of_start(instance, WORKER_POLL_SHARE,
                                                                      WORKER_POLL_MIN, WORKER_POLL_MAX));
}

static InstanceEvent instance_listens(const Instance *instance) {
        bool gated = instance->children->unproven || !instance->config->ready_path_is_implied;
        return gated && instance->state == INSTANCE_BINDING ? INSTANCE_MUST_PROVE : INSTANCE_LISTENS;
}

/* Takes one step, and then those that follow from it at once. */
static void instance_step(Instance *instance, InstanceEvent event, Usec patience, const char *problem) {
        InstanceStep step = instance_state_step(instance->state, event);
        bool was_hung = instance->state == INSTANCE_HUNG;
        if (step.state != instance->state) {
                instance->state = step.state;
                instance->has_been_ready |= step.state == INSTANCE_RUNNING;
                timer_stop(&instance->timer);
                timer_stop(&instance->watch);
                instance->report(instance, NEWS_CHANGED, NULL);
        }

        if (step.actions & INSTANCE_CLOSE_LISTENER)
                instance_close_listener(instance);
        /* Before the signal: a graceful server waits for its idle connections. */
        if (step.actions & (INSTANCE_TERMINATE | INSTANCE_LET_GO))
                links_free(&instance->pool);
        if (step.actions & INSTANCE_TERMINATE)
                instance_terminate(instance, was_hung, patience);
        if (step.actions & INSTANCE_LET_GO)
                instance_let_go(instance);
        if (step.actions & INSTANCE_REPORT_FAILURE) {
                compile_cache_suspect(&instance->children->cache);
                instance->failed_starts++;
                instance->failures_in_row++;
                instance->report(instance, NEWS_FAILED, problem);
        }
        if (step.actions & INSTANCE_BEGIN_START)
                instance->started_at = loop_now();
        if (step.actions & INSTANCE_START_TIMER) {
                timer_start(&instance->timer, instance_time_allowed(instance));
                instance_watch_soon(instance);
        }

        Error error;
        if (step.actions & INSTANCE_PREPARE) {
                instance->report(instance, NEWS_PREPARING, NULL);
        } else if (step.actions & INSTANCE_SPAWN && instance_spawn(instance, &error) < 0) {
                error_format(&error, 0, "did not start: %s", error.text);
                instance_fail(instance, error.text);
        } else if (step.actions & INSTANCE_SPAWN && instance->endpoint.listener >= 0) {
                instance_handle(instance, instance_listens(instance));
        } else if (step.actions & INSTANCE_SPAWN && instance_connects(instance) && !instance->config->lease) {
                instance_handle(instance, INSTANCE_MUST_PROVE);
        } else if (step.actions & INSTANCE_TERMINATE && instance_is_gone(instance))
                instance_handle(instance, INSTANCE_GONE);
}

void instance_handle(Instance *instance, InstanceEvent event) {
        if (app_config_has_start(instance->config) || event == INSTANCE_MUST_PROVE ||
            (event == INSTANCE_SILENT && instance_connects(instance)) ||
            (instance->state != INSTANCE_RUNNING && event != INSTANCE_NEEDED))
                instance_step(instance, event, instance->config->stop_timeout, NULL);
}

void instance_fail(Instance *instance, const char *problem) {
        instance_step(instance, INSTANCE_BROKE, instance->config->stop_timeout, problem);
}

void instance_stop(Instance *instance, Usec patience) {
        if (instance_connects(instance))
                timer_stop(&instance->silence);
        if (!app_config_has_start(instance->config) && instance_is_suspect(instance)) {
                instance->failed_starts += instance->state == INSTANCE_HUNG;
                instance_handle(instance, INSTANCE_ANSWERED);
        } else if (instance->state != INSTANCE_RUNNING) {
                instance_handle(instance, INSTANCE_UNNEEDED);
        } else if (app_config_has_start(instance->config)) {
                instance->failures_in_row = 0;
                instance_step(instance, INSTANCE_UNNEEDED, patience, NULL);
        }
}

void instance_failf(Instance *instance, const char *format, ...) {
        char problem[ERROR_TEXT_MAX];
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(problem, sizeof(problem), format, arguments);
        va_end(arguments);
        instance_fail(instance, problem);
}

typedef struct SocketSearch {
        uint64_t inode;
        bool found;
} SocketSearch;

/* A process that hides its descriptors has the benefit of the doubt. */
static void search_socket(const ProcessStat *process, const ProcessStat *parent, void *userdata) {
        SocketSearch *search = userdata;
        int r = search->found || process->zombie ? 0 : process_has_socket(process->pid, search->inode);
        search->found |= r > 0 || r == -EACCES;
}

/* The port was free at the start, but someone else may have been quicker to bind it. */
static bool port_is_a_strangers(const Instance *instance) {
        TcpSocket listener;
        const Endpoint *endpoint = &instance->endpoint;
        if (tcp_table_find(endpoint->address.any.sa_family, endpoint_port(endpoint), 0, &listener) < 0)
                return false;
        SocketSearch search = { .inode = listener.inode };
        process_walk(&instance->child->process, search_socket, &search);
        return !search.found;
}

/* Whether the app has bound its address. One that binds "localhost" gets 127.0.0.1 or ::1, as its runtime and
 * /etc/hosts decide. Only the first was seen to be free, so the other counts only if the app owns it. */
static bool instance_find_listener(Instance *instance) {
        Endpoint *endpoint = &instance->endpoint;
        if (endpoint_is_accepting(endpoint))
                return true;
        if (instance->config->listen != LISTEN_BY_PORT)
                return false;

        endpoint_switch_loopback(endpoint);
        if (endpoint_is_accepting(endpoint) && !port_is_a_strangers(instance))
                return true;
        endpoint_switch_loopback(endpoint);
        return false;
}

/* On an inherited listener, a connection succeeds before the app exists. And one that is busy with its first
 * request leaves the second in the queue. */
static bool instance_is_accepting(Instance *instance) {
        const Slot *first = LIST_FIRST(Slot, &instance->slots, link);
        if (instance->accepting_since == 0 && first && first->connection && first->connection->written > 0 &&
            !link_is_unread(first->connection))
                instance->accepting_since = loop_now();
        if (instance->accepting_since == 0 && first && endpoint_is_accepting(&instance->endpoint))
                instance->accepting_since = loop_now();
        return instance->accepting_since != 0;
}

static bool workers_die_in_a_loop(Instance *instance) {
        /* A look takes a read for each thread, and one that binds is watched far more often than this. */
        Usec pause = WORKER_POLL_MIN;
        if (instance_awaits_listener(instance))
                pause = instance_share_of_start(instance, WORKER_POLL_SHARE, WORKER_POLL_MIN,
                                                WORKER_POLL_MAX);
        if (!instance_is_starting(instance) || loop_now() - instance->started_at < WORKER_POLL_AFTER ||
            loop_now() - instance->watched_at < pause)
                return false;
        instance->watched_at = loop_now();
        return crash_loop_detect(&instance->crash_loop, &instance->child->process,
                                 &instance->children->output.tail);
}

/* $LISTEN_PID names the shell, so a server that is its child ignores the listener. */
static void instance_look_for_shell(Instance *instance) {
        if (!instance->child || instance->child->exited || instance->config->listen != LISTEN_BY_FDS ||
            !instance_is_starting(instance))
                return;
        int r = instance->accepting_since == 0 ? process_is_shell(instance->child->process.pid) : 0;
        if (r >= 0)
                instance->behind_shell = r > 0;
}

static void instance_warn_of_shell(Instance *instance) {
        instance_look_for_shell(instance);
        if (!instance->behind_shell || instance->warned_of_shell ||
            loop_now() - instance->started_at < SHELL_WARNING_AFTER)
                return;
        instance->warned_of_shell = true;
        log_warning("app %s has taken no connection yet; " SHELL_CURE, instance->config->name);
}

/* Fails a start for which the app's own output may not tell the cure. */
static PRINTF(2, 3) void instance_fail_start(Instance *instance, const char *format, ...) {
        char problem[ERROR_TEXT_MAX];
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(problem, sizeof(problem), format, arguments);
        va_end(arguments);

        instance_look_for_shell(instance);
        if (instance->behind_shell)
                instance_failf(instance, "%s; " SHELL_CURE, problem);
        else if (instance->children->unproven && children_have_older_copy(instance->children) &&
                 output_may_blame_other_copy(&instance->children->output))
                instance_failf(instance, "%s; " OVERLAP_CURE, problem);
        else
                instance_fail(instance, problem);
}

void instance_watch_probe(Instance *instance) {
        timer_start(&instance->watch,
                    instance_share_of_start(instance, STUCK_POLL_SHARE, STUCK_POLL_MIN, STUCK_POLL_MAX));
}

/* Podman reserves a published port with a listener that never accepts, and redirects it only later. A probe
 * that has come in between would wait there for good. */
static void instance_look_at_probe(Instance *instance) {
        LIST_FOREACH (Slot, slot, &instance->slots, link) {
                const Link *link = slot->connection;
                if (slot->is_probe && link && (link->written == 0 || link_is_unread(link))) {
                        instance->report(instance, NEWS_PROBE_STUCK, NULL);
                        return;
                }
        }
}

static void instance_watch(Timer *timer) {
        Instance *instance = CONTAINER_OF(timer, Instance, watch);
        if (instance_connects(instance)) {
                instance_look_at_probe(instance);
        } else if (workers_die_in_a_loop(instance)) {
                instance_fail_start(instance, "keeps starting workers that die before they answer");
        } else if (!instance_awaits_listener(instance)) {
                /* One that nobody has asked shows nothing, nor does one that accepts by itself. */
                bool is_asked = !list_is_empty(&instance->slots) || instance->state == INSTANCE_WARMING;
                bool works_alone = instance_is_accepting(instance) &&
                                   instance->watched_at > usec_add(instance->accepting_since, SECOND) &&
                                   instance->crash_loop.n_workers == 0 && instance->crash_loop.rounds == 0;
                instance_warn_of_shell(instance);
                if (is_asked && !works_alone)
                        instance_watch_soon(instance);
        } else if (!instance_find_listener(instance)) {
                instance_watch_soon(instance);
        } else if (instance->config->port > 0 && !instance->config->image && port_is_a_strangers(instance)) {
                instance_failf(instance,
                               "cannot have Port=%u: another process listens there; `ss -ltnp` names it",
                               instance->config->port);
        } else {
                instance->accepting_since = loop_now();
                instance_handle(instance, instance_listens(instance));
        }
}

void instance_fail_unready(Instance *instance) {
        const AppConfig *config = instance->config;
        ValueText limit = format_span(config->start_timeout);
        if (instance->probe_status != 0)
                instance_failf(instance, "still answered %d at ReadyPath=%s after StartTimeoutSec=%s",
                               instance->probe_status, config->ready_path, limit.text);
        else if (config->lease && instance->state == INSTANCE_BINDING)
                instance_failf(instance, "did not start: its unit was not active within StartTimeoutSec=%s",
                               limit.text);
        else if (instance_connects(instance))
                instance_failf(instance,
                               "gave no answer at Connect=%s, ReadyPath=%s, within StartTimeoutSec=%s",
                               address_format(&config->connect).text, config->ready_path, limit.text);
        else if (!instance->child || (instance->state == INSTANCE_WARMING && instance->accepting_since != 0))
                instance_failf(instance, "gave no answer at ReadyPath=%s within StartTimeoutSec=%s",
                               config->ready_path, limit.text);
        else if (config->image && config->port != 0)
                instance_failf(instance,
                               "took no connection on port %u of its container within StartTimeoutSec=%s",
                               config->port, limit.text);
        else
                instance_fail_start(
                        instance,
                        "took no connection within StartTimeoutSec=%s (does Listen= fit the program?)",
                        limit.text);
}

static bool a_slot_waits_for_its_client(const Instance *instance) {
        LIST_FOREACH (Slot, slot, &instance->slots, link)
                if (slot->waits_for_client)
                        return true;
        return false;
}

/* A single worker that is kept waiting by a slow client does not hang. */
static void instance_judge_silence(Instance *instance) {
        char problem[ERROR_TEXT_MAX];
        bool is_frozen = instance->child && process_is_frozen(&instance->child->process);
        bool cannot_replace =
                instance->state == INSTANCE_HUNG && instance_connects(instance) && !instance->config->lease;
        if ((a_slot_waits_for_its_client(instance) && !is_frozen) || cannot_replace) {
                timer_start(&instance->timer, instance_time_allowed(instance));
                return;
        }
        bool replace = instance->state == INSTANCE_HUNG;
        (void) snprintf(problem, sizeof(problem),
                        "hangs: it has answered nothing for %s, not even ReadyPath=%s%s",
                        format_span(instance_hang_patience(instance) / (replace ? 1 : 2)).text,
                        instance->config->ready_path, replace ? "; replacing it" : "");
        if (!replace)
                instance->report(instance, NEWS_AILS, problem);
        instance_step(instance, INSTANCE_TIME_UP, instance->config->stop_timeout, problem);
}

static void instance_time_up(Timer *timer) {
        Instance *instance = CONTAINER_OF(timer, Instance, timer);
        ValueText limit = format_span(instance->config->start_timeout);
        switch (instance->state) {
        case INSTANCE_PREPARING:
                instance_failf(instance, "did not start: ExecStartPre= took longer than StartTimeoutSec=%s",
                               limit.text);
                break;
        case INSTANCE_STARTING:
                /* Slow to answer, or never asked, is not the same as slow to start. */
                if (instance_is_accepting(instance) || endpoint_is_accepting(&instance->endpoint))
                        instance_handle(instance, INSTANCE_ANSWERED);
                else
                        instance_fail_unready(instance);
                break;
        case INSTANCE_WARMING:
                /* A first probe that the app is working on has ResponseTimeoutSec. */
                if (!instance->probing || instance->probe_status != 0 ||
                    (instance->child && !instance_is_accepting(instance)))
                        instance_fail_unready(instance);
                break;
        case INSTANCE_BINDING:
                instance_fail_unready(instance);
                break;
        case INSTANCE_REBINDING:
                instance_failf(instance, "has closed its listener, and opened none within StartTimeoutSec=%s",
                               limit.text);
                break;
        case INSTANCE_SUSPECT:
        case INSTANCE_HUNG:
                instance_judge_silence(instance);
                break;
        default:
                instance_handle(instance, INSTANCE_TIME_UP);
        }
}

static void instance_exited_early(Instance *instance) {
        Children *children = instance->children;
        const Process *process = &instance->child->process;
        if (process->status == 0 && process_count(process) > 0) {
                instance_fail(instance,
                              "exited with status 0 before it answered, and left a process in the "
                              "background; it must stay in the foreground, so remove --daemon or the like");
        } else if (!children->exclusive && instance->failures_in_row == 0 &&
                   children_are_finishing(children)) {
                /* The copy before it may still have a lock. The requests wait for one more try. */
                log_warning(
                        "app %s %s beside a copy that is still stopping; starting it again after that one",
                        instance->config->name, process_describe_exit(process).text);
                children->exclusive = true;
                instance_handle(instance, INSTANCE_CRASHED);
        } else if (instance->started_warm) {
                log_warning("app %s %s before it answered; starting it again with an empty compile cache",
                            instance->config->name, process_describe_exit(process).text);
                compile_cache_suspect(&children->cache);
                instance_handle(instance, INSTANCE_CRASHED);
        } else if (WIFEXITED(process->status) && WEXITSTATUS(process->status) == SPAWN_EXIT_FAILED)
                instance_failf(instance, "%s before it answered", process_describe_exit(process).text);
        else
                instance_fail_start(instance, "%s before it answered", process_describe_exit(process).text);
}

static void instance_exited(Instance *instance) {
        const Process *process = &instance->child->process;
        bool stable = loop_now() - instance->started_at >= STABLE_AFTER;
        /* With AlwaysOn=, one that leaves for no reason would be started in a spin. */
        bool crashed =
                process->status != 0 || (instance->config->always_on && !stable && instance->served == 0);
        if (stable || !crashed)
                instance->failures_in_row = 0;
        if (crashed && instance->failures_in_row > 0) {
                instance_fail(instance, process_describe_exit(process).text);
                return;
        }
        if (crashed) {
                instance->failures_in_row = 1;
                instance->report(instance, NEWS_CRASHED, process_describe_exit(process).text);
        }

        /* Jobs outlive a server that recycles itself. Without a hold, only until the next one does. */
        bool held = hold_is_taken(&instance->children->hold);
        if (!held)
                children_stop_leftovers(instance->children);
        instance_handle(instance, crashed && !held ? INSTANCE_CRASHED : INSTANCE_LEFT);
}

static void instance_child_changed(Task *task) {
        Instance *instance = CONTAINER_OF(task, Instance, child_changed);
        if (instance_is_starting(instance))
                instance_exited_early(instance);
        else if (instance_has_answered(instance))
                instance_exited(instance);
        else if (child_is_gone(instance->child))
                instance_handle(instance, INSTANCE_GONE);
}

/* Unlike a process, it counts as failed until it answers again, so it comes back without a request. */
static void instance_lose_unit(Instance *instance) {
        const Lease *unit = &instance->children->unit;
        buffer_append(&instance->children->output.tail, buffer_data(&unit->output),
                      buffer_size(&unit->output));
        Error problem;
        error_format(&problem, 0, "%s: %s", instance->has_been_ready ? "has died" : "did not start",
                     lease_problem(unit) ? lease_problem(unit) : "its lease has ended");

        if (instance->has_been_ready && loop_now() - instance->spawned_at >= STABLE_AFTER)
                instance->failures_in_row = 0;
        if (!instance->has_been_ready || instance->failures_in_row > 0) {
                instance_fail(instance, problem.text);
                return;
        }
        instance->failures_in_row = 1;
        instance->failed_starts = 1;
        instance->report(instance, NEWS_CRASHED, problem.text);
        instance_handle(instance, INSTANCE_CRASHED);
}

void instance_follow_unit(Instance *instance) {
        LeaseState unit = instance->children->unit.state;
        if (!instance_is_starting(instance) && !instance_has_answered(instance)) {
                if (unit == LEASE_CLOSED)
                        instance_handle(instance, INSTANCE_GONE);
        } else if (unit != LEASE_ASKING && unit != LEASE_GRANTED) {
                instance_lose_unit(instance);
        } else if (unit == LEASE_GRANTED && instance->state == INSTANCE_BINDING)
                instance_handle(instance, INSTANCE_MUST_PROVE);
}

/* If its return can be expected, requests wait for that as they do for a start. */
void instance_note_absence(Instance *instance, const char *problem) {
        if (!instance_is_open(instance))
                return;
        instance->report(instance, NEWS_AILS, instance->failed_starts == 0 ? problem : NULL);
        instance->failed_starts = MAX(instance->failed_starts, 1);
        timer_stop(&instance->silence);
        instance_handle(instance, INSTANCE_ANSWERED);
        if (app_config_has_start(instance->config))
                instance_handle(instance, INSTANCE_MUST_PROVE);
}

static void instance_silence_expired(Timer *timer) {
        Instance *instance = CONTAINER_OF(timer, Instance, silence);
        if (instance->state == INSTANCE_RUNNING)
                instance_handle(instance, INSTANCE_SILENT);
}

static void instance_probe_pause_over(Timer *timer) {
        Instance *instance = CONTAINER_OF(timer, Instance, probe_pause);
        instance->report(instance, NEWS_CHANGED, NULL);
}

static void instance_may_have_room(Timer *timer) {
        Instance *instance = CONTAINER_OF(timer, Instance, full);
        instance->report(instance, NEWS_CHANGED, NULL);
}

void instance_init(Instance *instance, Children *children, InstanceReport report) {
        *instance = (Instance){
                .report = report,
                .children = children,
                .config = children->config,
                .state = app_config_has_start(children->config) ? INSTANCE_ASLEEP : INSTANCE_RUNNING,
                .timer.expired = instance_time_up,
                .child_changed.run = instance_child_changed,
                .endpoint.listener = -1,
                .watch.expired = instance_watch,
                .silence.expired = instance_silence_expired,
                .full.expired = instance_may_have_room,
                .probe_pause.expired = instance_probe_pause_over,
        };
        list_init(&instance->pool);
        list_init(&instance->slots);
}

void instance_release(Instance *instance) {
        Timer *timers[] = { &instance->timer, &instance->watch, &instance->silence, &instance->full,
                            &instance->probe_pause };
        for (size_t i = 0; i < ELEMENTS(timers); i++)
                timer_stop(timers[i]);
        links_free(&instance->pool);
        instance_let_go(instance);
        endpoint_close(&instance->endpoint);
}
