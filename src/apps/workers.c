/* Starts an app's workers, and starts them again. */
#include "apps/workers.h"

#include "apps/launch.h"

#define BACKOFF_FIRST (100 * MSEC)
#define BACKOFF_MAX (30 * SECOND)

struct Worker {
        Workers *workers;
        char *const *command;
        Child *child;
        Task step;
        Timer backoff;
        Usec started_at, last_backoff;
};

static void worker_back_off(Worker *worker) {
        bool was_stable = loop_now() - worker->started_at >= BACKOFF_MAX;
        worker->last_backoff =
                was_stable ? BACKOFF_FIRST : MIN(MAX(2 * worker->last_backoff, BACKOFF_FIRST), BACKOFF_MAX);
        timer_start(&worker->backoff, worker->last_backoff);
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
                workers->failed(workers, error.text);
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
                        workers->failed(workers, error.text);
                        worker_back_off(worker);
                }
        }
}

void workers_let_go(Workers *workers) {
        for (Worker *worker = workers->all; worker < workers->all + workers->count; worker++) {
                worker->child = child_let_go(worker->child);
                worker->last_backoff = 0;
                timer_stop(&worker->backoff);
                task_cancel(&worker->step);
        }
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
        *workers = (Workers){ failed, children, all, count };
        return 0;
}

void workers_release(Workers *workers) {
        workers_let_go(workers);
        free(workers->all);
}
