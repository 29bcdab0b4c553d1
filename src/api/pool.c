/* Runs jobs on worker threads. */
#include "api/pool.h"

#include <signal.h>
#include <time.h>

#define NSEC_PER_USEC 1000

void pool_init(ThreadPool *pool, unsigned max_threads, unsigned max_waiting) {
        *pool = (ThreadPool){
                .max_threads = max_threads,
                .max_waiting = max_waiting,
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .work_arrived = PTHREAD_COND_INITIALIZER,
                .work_ended = PTHREAD_COND_INITIALIZER,
        };
        list_init(&pool->queue);
}

void pool_release(ThreadPool *pool) {
        pthread_cond_destroy(&pool->work_arrived);
        pthread_cond_destroy(&pool->work_ended);
        pthread_mutex_destroy(&pool->lock);
}

/* Waits for a job. NULL tells the worker to end. */
static Job *take_job(ThreadPool *pool) {
        pthread_mutex_lock(&pool->lock);
        while (list_is_empty(&pool->queue) && !pool->stopping)
                pthread_cond_wait(&pool->work_arrived, &pool->lock);
        Job *job = LIST_FIRST(Job, &pool->queue, link);
        if (job)
                list_remove(&job->link);
        pthread_mutex_unlock(&pool->lock);
        return job;
}

static void *worker_main(void *argument) {
        ThreadPool *pool = argument;
        (void) pthread_setname_np(pthread_self(), "lull-worker");
        for (Job *job = take_job(pool); job; job = take_job(pool)) {
                job->run(job);
                pthread_mutex_lock(&pool->lock);
                pool->n_jobs--;
                pthread_cond_signal(&pool->work_ended);
                pthread_mutex_unlock(&pool->lock);
                job->done(job);
        }
        return NULL;
}

static int start_worker(ThreadPool *pool) {
        /* A fault goes to the thread that caused it, and blocking it would bypass crash handlers. */
        static const int faults[] = { SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
        sigset_t blocked;
        sigfillset(&blocked);
        for (size_t i = 0; i < ELEMENTS(faults); i++)
                sigdelset(&blocked, faults[i]);

        sigset_t saved;
        pthread_sigmask(SIG_SETMASK, &blocked, &saved);
        int r = -pthread_create(&pool->threads[pool->n_threads], NULL, worker_main, pool);
        pthread_sigmask(SIG_SETMASK, &saved, NULL);
        if (r == 0)
                pool->n_threads++;
        return r;
}

static int enqueue(ThreadPool *pool, Job *job) {
        if (pool->n_jobs >= (uint64_t) pool->max_threads + pool->max_waiting)
                return -ENOBUFS;
        if (pool->n_jobs >= pool->n_threads && pool->n_threads < pool->max_threads) {
                int r = start_worker(pool);
                if (r < 0 && pool->n_threads == 0)
                        return r;
        }
        list_append(&pool->queue, &job->link);
        pool->n_jobs++;
        return 0;
}

int pool_submit(ThreadPool *pool, Job *job) {
        pthread_mutex_lock(&pool->lock);
        int r = enqueue(pool, job);
        pthread_mutex_unlock(&pool->lock);
        if (r == 0)
                pthread_cond_signal(&pool->work_arrived);
        return r;
}

bool pool_withdraw(ThreadPool *pool, Job *job) {
        pthread_mutex_lock(&pool->lock);
        bool queued = list_is_linked(&job->link);
        if (queued) {
                list_remove(&job->link);
                pool->n_jobs--;
        }
        pthread_mutex_unlock(&pool->lock);
        return queued;
}

static struct timespec deadline_after(Usec span) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        Usec due = (Usec) now.tv_sec * SECOND + (Usec) now.tv_nsec / NSEC_PER_USEC + span;
        return (struct timespec){ .tv_sec = (time_t) (due / SECOND),
                                  .tv_nsec = (long) (due % SECOND) * NSEC_PER_USEC };
}

unsigned pool_stop(ThreadPool *pool, Usec patience) {
        struct timespec deadline = deadline_after(patience);
        pthread_mutex_lock(&pool->lock);
        pool->stopping = true;
        pthread_cond_broadcast(&pool->work_arrived);
        int r = 0;
        while (pool->n_jobs > 0 && r == 0)
                r = pthread_cond_clockwait(&pool->work_ended, &pool->lock, CLOCK_MONOTONIC, &deadline);
        unsigned stuck = pool->n_jobs;
        pthread_mutex_unlock(&pool->lock);

        for (unsigned i = 0; i < pool->n_threads; i++)
                if (stuck > 0)
                        pthread_detach(pool->threads[i]);
                else
                        pthread_join(pool->threads[i], NULL);
        pool->n_threads = 0;
        return stuck;
}
