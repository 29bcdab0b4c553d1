/* Tasks that any thread may post, and that run on the loop.
 *
 * A Task that goes through a mailbox must never go through task_post() as well. */
#pragma once

#include <pthread.h>

#include "sys/loop.h"

typedef struct Mailbox {
        pthread_mutex_t lock;
        List tasks;
        bool started;
        pthread_t loop_thread;

        int bell;      /* an eventfd, by which other threads wake the loop */
        Watch watch;   /* of the bell */
        Task delivery; /* spares the loop's own thread the bell */
} Mailbox;

/* Release it even if this fails. */
int mailbox_init(Mailbox *mailbox);
void mailbox_release(Mailbox *mailbox);

/* Both on the loop. Before the one and after the other, tasks wait for mailbox_deliver(). */
int mailbox_start(Mailbox *mailbox);
void mailbox_stop(Mailbox *mailbox);

/* Posting a task that is already posted does nothing. */
void mailbox_post(Mailbox *mailbox, Task *task);
void mailbox_cancel(Mailbox *mailbox, Task *task);

/* Runs the task at once if this is the loop's thread. */
void mailbox_run_or_post(Mailbox *mailbox, Task *task);

/* Runs the tasks that are posted now. Those that they post wait for the next delivery. */
void mailbox_deliver(Mailbox *mailbox);
