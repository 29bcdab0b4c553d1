/* The process's one event loop: sd-event, with timers, descriptor watches and deferred tasks that are
 * embedded in their owners, cannot fail for lack of memory, and cost no sd-event source each.
 *
 * Zero one and set its callback before use; stop it before its memory goes. Callbacks find their owner with
 * CONTAINER_OF. Everything here is for the loop's thread alone. */
#pragma once

#include <sys/epoll.h>
#include <systemd/sd-event.h>

#include "base/list.h"

/* Counted: the loop lasts until every loop_open() has had its loop_close(). */
int loop_open(void);
void loop_close(void);
sd_event *loop_event(void);

/* Waits for one event, unless there are tasks, handles it, and runs the tasks. */
int loop_iterate(void);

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

/* Posts the task for after the next event, so that one with endless work lets the others have their turn. */
void task_yield(Task *task);
void task_cancel(Task *task);
