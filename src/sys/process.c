/* Watches children. As a subreaper this process also inherits their orphans, so the last of a child's
 * descendants is always a child itself, and its exit is heard.
 *
 * An orphan has to be traced back to the child that it came from. It may have left the group and the session,
 * closed its descriptors and overwritten its environment, and most apps have no cgroup. So each child is
 * given a tag that all its descendants inherit: see Spawn.tag. */
#include "sys/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "sys/signals.h"

/* Only a process stuck in the kernel outlasts SIGKILL. */
#define KILL_PATIENCE (5 * SECOND)
/* For detached helpers, once the group that they served is gone. */
#define HELPER_PATIENCE (5 * SECOND)
#define REMIND_FIRST (100 * MSEC)
#define REMIND_UNTIL (4 * SECOND)
/* How long a new worker may take to set up its signal handlers. */
#define WORKER_INFANCY SECOND

/* Tags fit a 32-bit limit. They start at a place that depends on the pid, since one lull can run another. */
#define TAG_BASE ((uint64_t) 1 << 30)
#define TAG_SPACING 4096

static void processes_review(Timer *timer);

static struct {
        List all;
        Signals signals;
        Timer review;
        uint64_t last_tag;
        bool claim_all;
} processes = { .all = { &processes.all, &processes.all }, .review.expired = processes_review };

static bool is_leader(pid_t pid) {
        LIST_FOREACH (Process, process, &processes.all, link)
                if (process->pid == pid && !process->reaped)
                        return true;
        return false;
}

static Process *orphan_find_origin(pid_t pid) {
        uint64_t tag = process_read_lock_limit(pid);
        LIST_FOREACH (Process, process, &processes.all, link)
                if (process->tag == tag)
                        return process;
        return NULL;
}

typedef struct Walk {
        const Process *process;
        ProcessVisitor visit;
        void *userdata;
} Walk;

static void walk_orphan(pid_t pid, void *userdata) {
        const Walk *walk = userdata;
        if (!is_leader(pid) && orphan_find_origin(pid) == walk->process)
                process_tree_walk(pid, walk->visit, walk->userdata);
}

void process_walk(const Process *process, ProcessVisitor visit, void *userdata) {
        if (process->pid == 0)
                return;
        if (!process->reaped)
                process_tree_walk(process->pid, visit, userdata);
        own_children_walk(walk_orphan, &(Walk){ process, visit, userdata });
}

static void count_member(const ProcessStat *member, const ProcessStat *parent, void *userdata) {
        *(size_t *) userdata += !member->zombie;
}

size_t process_count(const Process *process) {
        size_t count = 0;
        process_walk(process, count_member, &count);
        return count;
}

static void add_cpu_time(const ProcessStat *member, const ProcessStat *parent, void *userdata) {
        clockid_t clock;
        Usec own = clock_getcpuclockid(member->pid, &clock) == 0 ? clock_now(clock) : 0;
        *(Usec *) userdata += own + member->children_cpu;
}

Usec process_cpu_time(const Process *process) {
        Usec total = 0;
        process_walk(process, add_cpu_time, &total);
        return total;
}

bool process_is_frozen(const Process *process) {
        ProcessStat leader;
        return process->pid != 0 && !process->reaped && process_stat_read(process->pid, &leader) >= 0 &&
               leader.frozen;
}

static void write_oom_score(const ProcessStat *member, const ProcessStat *parent, void *userdata) {
        const Buffer *score = userdata;
        char path[64];
        (void) snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", member->pid);
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd >= 0)
                (void) !write(fd, buffer_data(score), buffer_size(score));
}

void process_protect(const Process *process) {
        CLEANUP(buffer_release) Buffer own = { 0 };
        Error unused;
        if (file_read("/proc/self/oom_score_adj", KIB, &own, &unused) >= 0)
                process_walk(process, write_oom_score, &own);
}

typedef struct Outsiders {
        pid_t group;
        Buffer pids;
} Outsiders;

static void collect_outsider(const ProcessStat *member, const ProcessStat *parent, void *userdata) {
        Outsiders *outsiders = userdata;
        if (member->group != outsiders->group)
                buffer_append(&outsiders->pids, &member->pid, sizeof(pid_t));
}

static void signal_and_thaw(pid_t target, int number) {
        (void) kill(target, number);
        (void) kill(target, SIGCONT);
}

/* All are listed first, because the children of one that dies move elsewhere in the tree. */
static void process_signal(const Process *process, int number) {
        Outsiders outsiders = { .group = process->pid };
        process_walk(process, collect_outsider, &outsiders);
        if (!process->group_ended)
                signal_and_thaw(-process->pid, number);
        for (size_t at = 0; at < buffer_size(&outsiders.pids); at += sizeof(pid_t)) {
                pid_t target = 0;
                memcpy(&target, buffer_data(&outsiders.pids) + at, sizeof(target));
                signal_and_thaw(target, number);
        }
        buffer_release(&outsiders.pids);
}

static void remind_worker(const ProcessStat *member, const ProcessStat *parent, void *userdata) {
        const Process *process = userdata;
        if (member->is_copy && member->catches_sigterm &&
            member->born_at + WORKER_INFANCY > process->terminated_at)
                (void) kill(member->pid, SIGTERM);
}

/* A worker that has just been forked still has its master's signal handlers, which swallow a SIGTERM; and
 * gunicorn forks the rest of its workers even after the signal. Those are told again. Nobody else is, since
 * many servers take a second signal for an order to drop their work. */
static void process_remind(Timer *timer) {
        Process *process = CONTAINER_OF(timer, Process, reminder);
        process_walk(process, remind_worker, process);
        Usec elapsed = clock_now(CLOCK_BOOTTIME) - process->terminated_at;
        if (elapsed < REMIND_UNTIL)
                timer_start(timer, elapsed);
}

static void process_hurry(Process *process, Usec patience) {
        if (!process->killed && patience < timer_remaining(&process->escalation))
                timer_start(&process->escalation, patience);
}

void process_terminate(Process *process, Usec patience) {
        if (process->pid == 0)
                return;
        process_hurry(process, patience);
        if (process->terminated_at != 0)
                return;
        process->terminated_at = clock_now(CLOCK_BOOTTIME);

        /* Without workers it has no work, and may be too young to catch the signal. */
        if (process->quit_signal != 0 && (process->reaped || process_count(process) <= 1))
                process->quit_signal = 0;
        if (process->quit_signal != 0) {
                (void) kill(process->pid, process->quit_signal);
                process_signal(process, SIGCONT);
                return;
        }
        process_signal(process, SIGTERM);
        timer_start(&process->reminder, REMIND_FIRST);
        if (process->reaped)
                timer_start(&processes.review, 0);
}

void process_kill(Process *process) {
        if (process->pid == 0 || process->killed)
                return;
        process->killed = true;
        process->terminated_at = clock_now(CLOCK_BOOTTIME);
        process_signal(process, process->kill_signal != 0 ? process->kill_signal : SIGKILL);
        timer_start(&process->escalation, KILL_PATIENCE);
}

static void process_forget(Process *process) {
        timer_stop(&process->reminder);
        timer_stop(&process->escalation);
        list_remove(&process->link);
        *process = (Process){ .exited = process->exited, .gone = process->gone, .status = process->status };
}

static void process_report_exit(Process *process) {
        if (process->reported)
                return;
        process->reported = true;
        process->exited(process);
}

static void process_end(Process *process) {
        process_report_exit(process);
        process_forget(process);
        process->gone(process);
}

static void process_escalate(Timer *timer) {
        Process *process = CONTAINER_OF(timer, Process, escalation);
        if (process->killed && process->kill_signal != 0) {
                process->kill_signal = 0;
                process->killed = false;
                process_kill(process);
                return;
        }
        if (process->killed) {
                log_warning("process group %d outlasts SIGKILL; leaving it behind", process->pid);
                process_end(process);
                return;
        }
        log_warning("process group %d still runs after StopTimeoutSec; killing it", process->pid);
        process_kill(process);
}

static void note_orphan(pid_t pid, void *userdata) {
        bool *list_changed = userdata;
        Process *origin = is_leader(pid) ? NULL : orphan_find_origin(pid);
        if (origin && waitpid(pid, NULL, WNOHANG) == pid)
                *list_changed = true;
        else if (origin)
                origin->has_orphans = true;
}

static void processes_review(Timer *timer) {
        for (bool again = true; again;) {
                again = false;
                LIST_FOREACH (Process, process, &processes.all, link)
                        process->has_orphans = false;
                own_children_walk(note_orphan, &again);
        }

        LIST_FOREACH (Process, process, &processes.all, link) {
                if (!process->reaped)
                        continue;
                process_report_exit(process);
                process->group_ended |= kill(-process->pid, 0) < 0 && errno == ESRCH;
                if (process->group_ended && !process->has_orphans)
                        process_end(process);
                else if (process->killed)
                        process_signal(process, SIGKILL); /* one was forked as the others died */
                else if (process->group_ended && process->terminated_at != 0)
                        process_hurry(process, HELPER_PATIENCE);
        }
}

static bool reap(pid_t which) {
        int status = 0;
        pid_t pid = waitpid(which, &status, WNOHANG);
        if (pid <= 0)
                return false;
        LIST_FOREACH (Process, process, &processes.all, link)
                if (process->pid == pid && !process->reaped) {
                        process->reaped = true;
                        process->status = status;
                        if (process->quit_signal != 0 && process->terminated_at != 0)
                                process_signal(process, SIGTERM);
                }
        return true;
}

static void on_child_signal(Signals *signals, int number) {
        while (processes.claim_all && reap(-1))
                ;
        LIST_FOREACH (Process, process, &processes.all, link)
                while (!processes.claim_all && !process->group_ended &&
                       (reap(-process->pid) || (!process->reaped && reap(process->pid))))
                        ;
        /* By way of a timer, so that an answer written just before the exit is read first. */
        timer_start(&processes.review, 0);
}

static int processes_open(void) {
        if (signals_are_started(&processes.signals))
                return 0;
        if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
                return negative_errno();
        processes.last_tag = (uint64_t) getpid() * TAG_SPACING;
        processes.signals.received = on_child_signal;
        return signals_start(&processes.signals, (int[]){ SIGCHLD, 0 });
}

int process_start(Process *process, const Spawn *plan, Error *error) {
        int r = processes_open();
        if (r < 0)
                return error_set(error, r, "cannot watch children: %m");
        Spawn tagged = *plan;
        tagged.tag = TAG_BASE + ++processes.last_tag % TAG_BASE;
        r = spawn(&tagged, &process->pid, error);
        if (r < 0)
                return r;
        process->tag = tagged.tag;
        process->quit_signal = plan->quit_signal;
        process->kill_signal = plan->kill_signal;
        process->reminder.expired = process_remind;
        process->escalation.expired = process_escalate;
        list_append(&processes.all, &process->link);
        return 0;
}

ExitText process_describe_exit(const Process *process) {
        ExitText exit;
        const char *name = sigabbrev_np(WTERMSIG(process->status));
        if (WIFEXITED(process->status))
                (void) snprintf(exit.text, sizeof(exit.text), "exited with status %d",
                                WEXITSTATUS(process->status));
        else if (name)
                (void) snprintf(exit.text, sizeof(exit.text), "was killed by SIG%s", name);
        else
                (void) snprintf(exit.text, sizeof(exit.text), "was killed by signal %d",
                                WTERMSIG(process->status));
        return exit;
}

void processes_claim_all(void) {
        processes.claim_all = true;
}

static void kill_if_stray(pid_t pid, void *userdata) {
        pid_t group = is_leader(pid) || orphan_find_origin(pid) ? -1 : getpgid(pid);
        if (group > 1 && group != getpgrp())
                (void) kill(-group, SIGKILL);
}

void processes_kill_strays(void) {
        if (processes.claim_all && signals_are_started(&processes.signals))
                own_children_walk(kill_if_stray, NULL);
}

void processes_close(void) {
        LIST_FOREACH (Process, process, &processes.all, link) {
                process_signal(process, SIGKILL);
                process_forget(process);
        }
        processes_kill_strays();
        timer_stop(&processes.review);
        signals_stop(&processes.signals);
}
