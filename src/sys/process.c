/* Watches children. As a subreaper this process also inherits their orphans, so it hears of every exit. */
#include "sys/process.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/log.h"

/* A member whose parent is outside the group ends without a SIGCHLD for us. */
#define GROUP_POLL (100 * MSEC)
/* Only a process stuck in the kernel outlasts SIGKILL. */
#define KILL_PATIENCE (5 * SECOND)

static struct {
        List all;
        sd_event_source *signal;
        bool claim_all;
} processes = { .all = { &processes.all, &processes.all } };

static void process_forget(Process *process) {
        timer_stop(&process->review);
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

static void process_review(Timer *timer) {
        Process *process = CONTAINER_OF(timer, Process, review);
        process_report_exit(process);
        if (kill(-process->pid, 0) < 0 && errno == ESRCH)
                process_end(process);
        else
                timer_start(&process->review, GROUP_POLL);
}

static void process_signal(const Process *process, int number) {
        (void) kill(-process->pid, number);
        if (!process->reaped && getpgid(process->pid) != process->pid)
                (void) kill(process->pid, number);
}

static void process_escalate(Timer *timer) {
        Process *process = CONTAINER_OF(timer, Process, escalation);
        if (process->killed) {
                log_warning("process group %d outlasts SIGKILL; leaving it behind", process->pid);
                process_end(process);
                return;
        }
        log_warning("process group %d still runs after StopTimeoutSec; killing it", process->pid);
        process->killed = true;
        process_signal(process, SIGKILL);
        timer_start(&process->escalation, KILL_PATIENCE);
}

void process_terminate(Process *process, Usec patience) {
        if (process->pid == 0 || process->terminating)
                return;
        process->terminating = true;
        process_signal(process, SIGTERM);
        process_signal(process, SIGCONT);
        timer_start(&process->escalation, patience);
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
                }
        return true;
}

static int on_child_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
        while (processes.claim_all && reap(-1))
                ;
        LIST_FOREACH (Process, process, &processes.all, link) {
                while (!processes.claim_all &&
                       (reap(-process->pid) || (!process->reaped && reap(process->pid))))
                        ;
                /* By way of a timer, so that an answer written just before the exit is read first. */
                if (process->reaped)
                        timer_start(&process->review, 0);
        }
        return 0;
}

static int processes_open(void) {
        if (processes.signal)
                return 0;
        if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
                return negative_errno();
        return sd_event_add_signal(loop_event(), &processes.signal, SIGCHLD, on_child_signal, NULL);
}

int process_start(Process *process, const Spawn *plan, Error *error) {
        int r = processes_open();
        if (r < 0)
                return error_set(error, r, "cannot watch children: %m");
        r = spawn(plan, &process->pid, error);
        if (r < 0)
                return r;
        process->review.expired = process_review;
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

void processes_kill_strays(void) {
        if (!processes.claim_all || !processes.signal)
                return;
        FILE *children = fopen("/proc/thread-self/children", "re");
        if (!children)
                return;
        CLEANUP(freep) char *word = NULL;
        size_t capacity = 0;
        while (getdelim(&word, &capacity, ' ', children) > 0) {
                pid_t pid = (pid_t) strtol(word, NULL, 10);
                pid_t group = pid > 1 ? getpgid(pid) : -1;
                if (group > 1 && group != getpgrp())
                        (void) kill(-group, SIGKILL);
        }
        (void) fclose(children);
}

void processes_close(void) {
        LIST_FOREACH (Process, process, &processes.all, link) {
                process_signal(process, SIGKILL);
                process_forget(process);
        }
        processes_kill_strays();
        processes.signal = sd_event_source_disable_unref(processes.signal);
}
