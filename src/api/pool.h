/* Worker threads, each started when it is first needed, and a bounded queue of jobs for them.
 *
 * The functions are for the loop's thread. */
#pragma once

#include <pthread.h>

#include "base/list.h"

#define POOL_THREADS_MAX 256

typedef struct Job {
        /* Both on a worker. The pool has room for another job by the time of done(), which may free it. */
        void (*run)(struct Job *job);
        void (*done)(struct Job *job);
        List link;
} Job;

typedef struct ThreadPool {
        unsigned max_threads, max_waiting; /* may be changed at any time; a running thread stays */

        pthread_t threads[POOL_THREADS_MAX];
        unsigned n_threads;

        pthread_mutex_t lock;
        pthread_cond_t work_arrived, work_ended;
        List queue;
        unsigned n_jobs; /* queued or running */
        bool stopping;
} ThreadPool;

void pool_init(ThreadPool *pool, unsigned max_threads, unsigned max_waiting);

/* Only after pool_stop() has returned 0, or if no job was ever submitted. */
void pool_release(ThreadPool *pool);

/* -ENOBUFS if the queue is full, or the reason why there is no thread. */
int pool_submit(ThreadPool *pool, Job *job);

/* True if the job was still in the queue. It will then never run. */
bool pool_withdraw(ThreadPool *pool, Job *job);

/* Waits for the jobs and ends the threads. Returns how many jobs outlasted `patience`; if any did, the
 * threads are left running and the pool's memory must stay. */
unsigned pool_stop(ThreadPool *pool, Usec patience);
