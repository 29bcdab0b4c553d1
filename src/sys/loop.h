/* The process's one event loop. Its timers, descriptor watches and deferred tasks are embedded in their
 * owners, so none can fail for lack of memory.
 *
 * Zero one and set its callback before use; stop it before its memory goes. Callbacks find their owner with
 * CONTAINER_OF. Everything here is for the loop's thread alone. */
#pragma once

#include <sys/epoll.h>

#include "base/list.h"

/* Counted: the loop lasts until every loop_open() has had its loop_close(). */
int loop_open(void);
void loop_close(void);

/* Waits for events, unless there are tasks, and handles them. Then it runs the tasks and the timers. */
int loop_iterate(void);

/* To live inside another loop. The waiter then does the waiting, for up to `timeout_msec` or with -1 for
 * ever, and calls loop_take_events(0) when the descriptor is readable. */
typedef int LoopWaiter(int timeout_msec);
void loop_set_waiter(LoopWaiter *waiter);
int loop_descriptor(void);
int loop_take_events(int timeout_msec);

/* The time at which the present event arrived. */
Usec loop_now(void);

typedef struct Timer {
        void (*expired)(struct Timer *timer);
        Usec due;
        Usec key; /* its place in the heap, never after `due`; 0 outside the heap */
        struct Timer *child, *sibling, *previous;
} Timer;

/* Sets or moves the timer. Moving it later is a plain store. A span of FOREVER stops it. */
void timer_start(Timer *timer, Usec span);
void timer_stop(Timer *timer);
Usec timer_remaining(const Timer *timer); /* FOREVER if it is stopped */

typedef struct Watch {
        void (*ready)(struct Watch *watch, uint32_t events);
        int fd; /* borrowed */
        bool active;
} Watch;

/* `events` are epoll's. Starting an active watch changes them. Stop a watch before closing its descriptor. */
int watch_start(Watch *watch, int fd, uint32_t events);
void watch_stop(Watch *watch);

/* Work to do once the present callback has returned. Posting a task that is already posted does nothing. */
typedef struct Task {
        void (*run)(struct Task *task);
        List link;
} Task;

void task_post(Task *task);

/* Posts the task for when no other is left, so that it can deal with all that they bring about at once. */
void task_post_late(Task *task);

/* Posts the task for after the next event, so that one with endless work lets the others have their turn. */
void task_yield(Task *task);
void task_cancel(Task *task);
