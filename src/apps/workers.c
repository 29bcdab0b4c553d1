/* Starts an app's workers, and starts them again. */
#include "apps/workers.h"

#include "apps/launch.h"

#define BACKOFF_FIRST (100 * MSEC)
#define BACKOFF_MAX (30 * SECOND)
/* The bounds of how long a worker must run before its start counts as good. */
#define SETTLE_LEAST (2 * SECOND)
#define SETTLE_MOST (30 * SECOND)

enum {
        FAILURES_MAX = 3, /* in a row; a single crash is no reason for alarm */
};

struct Worker {
        Workers *workers;
        char *const *command;
        Child *child;
        Task step;
        Timer backoff;
        Usec started_at, last_backoff;
        bool has_worked;      /* it has left with 0 since it was first wanted */
        unsigned failures;    /* in a row */
        Usec longest_failure; /* how long it ran before one of those */
};

static void worker_back_off(Worker *worker) {
        bool was_stable = loop_now() - worker->started_at >= BACKOFF_MAX;
        worker->last_backoff =
                was_stable ? BACKOFF_FIRST : MIN(MAX(2 * worker->last_backoff, BACKOFF_FIRST), BACKOFF_MAX);
        timer_start(&worker->backoff, worker->last_backoff);
}

/* `expected` is how long its start is thought to take. */
static bool worker_has_settled(const Worker *worker, Usec expected) {
        Usec span = 2 * MAX(expected, worker->longest_failure);
        return worker->child && loop_now() - worker->started_at >= MIN(MAX(span, SETTLE_LEAST), SETTLE_MOST);
}

static void worker_forget_failures(Worker *worker) {
        worker->failures = 0;
        worker->longest_failure = 0;
}

static void worker_fail(Worker *worker, const char *problem) {
        if (loop_now() - worker->started_at >= SETTLE_MOST)
                worker_forget_failures(worker);
        else
                worker->longest_failure = MAX(worker->longest_failure, loop_now() - worker->started_at);
        worker->failures++;
        worker->workers->failed(worker->workers, problem);
}

static bool worker_is_failing(const Worker *worker) {
        return worker->failures >= FAILURES_MAX && !worker_has_settled(worker, 0);
}

/* The owner decides whether it is still wanted. */
static void worker_backoff_over(Timer *timer) {
        task_post(CONTAINER_OF(timer, Worker, backoff)->workers->children->changed);
}

/* Queue workers leave with 0 after so many jobs, so that is no failure. */
static void worker_exited(Task *task) {
        Worker *worker = CONTAINER_OF(task, Worker, step);
        Workers *workers = worker->workers;
        Process *process = &worker->child->process;
        if (process->status != 0) {
                Error error;
                error_format(&error, 0, "%s %s", worker->command[0], process_describe_exit(process).text);
                worker_fail(worker, error.text);
        } else {
                worker->has_worked = true;
                worker_forget_failures(worker);
        }
        process_terminate(process, workers->children->config->stop_timeout);
        worker->child = child_let_go(worker->child);
        worker_back_off(worker);
}

void workers_start(Workers *workers) {
        for (Worker *worker = workers->all; worker < workers->all + workers->count; worker++) {
                if (worker->child || timer_remaining(&worker->backoff) != FOREVER)
                        continue;
                Error error;
                worker->started_at = loop_now();
                if (launch_command(workers->children, worker->command, CHILD_WORKER, &worker->step,
                                   &worker->child, &error) < 0) {
                        worker_fail(worker, error.text);
                        worker_back_off(worker);
                }
        }
}

void workers_let_go(Workers *workers) {
        for (Worker *worker = workers->all; worker < workers->all + workers->count; worker++) {
                if (worker_has_settled(worker, 0))
                        worker_forget_failures(worker);
                worker->child = child_let_go(worker->child);
                worker->last_backoff = 0;
                timer_stop(&worker->backoff);
                task_cancel(&worker->step);
        }
}

bool workers_are_failing(const Workers *workers) {
        for (const Worker *worker = workers->all; worker < workers->all + workers->count; worker++)
                if (worker_is_failing(worker))
                        return true;
        return false;
}

bool workers_have_settled(const Workers *workers, Usec expected) {
        for (const Worker *worker = workers->all; worker < workers->all + workers->count; worker++)
                if (!worker->has_worked && !worker_has_settled(worker, expected))
                        return false;
        return true;
}

int workers_check(Workers *workers, Error *error) {
        int r = 0;
        for (size_t i = 0; i < workers->count && r >= 0; i++)
                r = launch_check(workers->children, workers->all[i].command, error);
        return r < 0 ? error_set(error, r, "ExecWorker=: %s", error->text) : 0;
}

int workers_init(Workers *workers, Children *children, void (*failed)(Workers *, const char *problem)) {
        char **const *commands = children->config->exec_worker;
        size_t count = commands_count(commands);
        Worker *all = calloc(MAX(count, 1), sizeof(Worker));
        if (!all)
                return -ENOMEM;
        for (size_t i = 0; i < count; i++)
                all[i] = (Worker){ workers, commands[i], .step.run = worker_exited,
                                   .backoff.expired = worker_backoff_over };
        *workers = (Workers){ .failed = failed, .children = children, .all = all, .count = count };
        return 0;
}

void workers_release(Workers *workers) {
        workers_let_go(workers);
        free(workers->all);
}
