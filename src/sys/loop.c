/* The event loop: one epoll set for all watches, and one pairing heap for all timers. */
#include "sys/loop.h"

#include <limits.h>
#include <time.h>

enum {
        EVENTS_PER_WAIT = 128,
};

static struct {
        unsigned users;
        Usec now; /* 0 until someone asks */
        Timer *timers;

        int epoll;
        struct epoll_event ready[EVENTS_PER_WAIT];
        int n_ready;
        LoopWaiter *waiter;

        List tasks, late, yielded;
} loop = {
        .epoll = -1,
        .tasks = { &loop.tasks, &loop.tasks },
        .late = { &loop.late, &loop.late },
        .yielded = { &loop.yielded, &loop.yielded },
};

Usec loop_now(void) {
        if (loop.now == 0) {
                struct timespec time;
                clock_gettime(CLOCK_MONOTONIC, &time);
                loop.now = (Usec) time.tv_sec * SECOND + (Usec) time.tv_nsec / 1000;
        }
        return loop.now;
}

/* Joins two heaps, given by roots that have no siblings. */
static Timer *heap_meld(Timer *a, Timer *b) {
        if (!a || !b)
                return a ? a : b;
        Timer *root = b->key < a->key ? b : a;
        Timer *child = root == a ? b : a;
        child->previous = root;
        child->sibling = root->child;
        if (root->child)
                root->child->previous = child;
        root->child = child;
        return root;
}

static Timer *heap_take_first(Timer **siblings) {
        Timer *first = *siblings;
        if (first) {
                *siblings = first->sibling;
                first->sibling = NULL;
                first->previous = NULL;
        }
        return first;
}

static Timer *heap_meld_siblings(Timer *siblings) {
        Timer *pairs = NULL;
        while (siblings) {
                Timer *first = heap_take_first(&siblings);
                Timer *pair = heap_meld(first, heap_take_first(&siblings));
                pair->sibling = pairs;
                pairs = pair;
        }
        Timer *root = NULL;
        while (pairs)
                root = heap_meld(root, heap_take_first(&pairs));
        return root;
}

static void heap_remove(Timer *timer) {
        if (timer == loop.timers)
                loop.timers = NULL;
        else if (timer->previous->child == timer)
                timer->previous->child = timer->sibling;
        else
                timer->previous->sibling = timer->sibling;
        if (timer->sibling)
                timer->sibling->previous = timer->previous;

        loop.timers = heap_meld(loop.timers, heap_meld_siblings(timer->child));
        *timer = (Timer){ .expired = timer->expired, .due = timer->due };
}

static void heap_insert(Timer *timer) {
        timer->key = timer->due;
        loop.timers = heap_meld(loop.timers, timer);
}

void timer_start(Timer *timer, Usec span) {
        timer->due = usec_add(loop_now(), span);
        if (timer->key != 0 && (timer->due < timer->key || timer->due == FOREVER))
                heap_remove(timer);
        if (timer->key == 0 && timer->due != FOREVER)
                heap_insert(timer);
}

void timer_stop(Timer *timer) {
        if (timer->key != 0)
                heap_remove(timer);
}

Usec timer_remaining(const Timer *timer) {
        if (timer->key == 0)
                return FOREVER;
        return timer->due > loop_now() ? timer->due - loop_now() : 0;
}

/* Strictly before now: a timer that its own callback starts with a span of 0 waits for the next turn. */
static void timers_run(void) {
        while (loop.timers && loop.timers->key < loop_now()) {
                Timer *timer = loop.timers;
                heap_remove(timer);
                if (timer->due >= loop_now())
                        heap_insert(timer);
                else
                        timer->expired(timer);
        }
}

int watch_start(Watch *watch, int fd, uint32_t events) {
        struct epoll_event event = { .events = events, .data.ptr = watch };
        if (epoll_ctl(loop.epoll, watch->active ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) < 0)
                return negative_errno();
        watch->fd = fd;
        watch->active = true;
        return 0;
}

void watch_stop(Watch *watch) {
        if (!watch->active)
                return;
        watch->active = false;
        (void) epoll_ctl(loop.epoll, EPOLL_CTL_DEL, watch->fd, NULL);
        for (int i = 0; i < loop.n_ready; i++)
                if (loop.ready[i].data.ptr == watch)
                        loop.ready[i].data.ptr = NULL;
}

int loop_take_events(int timeout_msec) {
        loop.n_ready = epoll_wait(loop.epoll, loop.ready, EVENTS_PER_WAIT, timeout_msec);
        int r = loop.n_ready < 0 ? negative_errno() : 0;
        for (int i = 0; i < loop.n_ready; i++) {
                Watch *watch = loop.ready[i].data.ptr;
                if (watch)
                        watch->ready(watch, loop.ready[i].events);
        }
        loop.n_ready = 0;
        return r;
}

void task_post(Task *task) {
        if (!list_is_linked(&task->link))
                list_append(&loop.tasks, &task->link);
}

void task_post_late(Task *task) {
        if (!list_is_linked(&task->link))
                list_append(&loop.late, &task->link);
}

void task_yield(Task *task) {
        if (!list_is_linked(&task->link))
                list_append(&loop.yielded, &task->link);
}

void task_cancel(Task *task) {
        list_remove(&task->link);
}

static Task *tasks_first(void) {
        return LIST_FIRST(Task, list_is_empty(&loop.tasks) ? &loop.late : &loop.tasks, link);
}

static void tasks_run(void) {
        for (Task *task; (task = tasks_first());) {
                list_remove(&task->link);
                task->run(task);
        }
}

static int msec_to_wait(void) {
        if (tasks_first() || !list_is_empty(&loop.yielded))
                return 0;
        if (!loop.timers)
                return -1;
        loop.now = 0;
        Usec span = loop.timers->key > loop_now() ? loop.timers->key - loop_now() : 0;
        return (int) MIN((span + MSEC - 1) / MSEC, INT_MAX);
}

int loop_iterate(void) {
        int timeout = msec_to_wait();
        loop.now = 0;
        int r = loop.waiter ? loop.waiter(timeout) : loop_take_events(timeout);
        if (r < 0 && r != -EINTR)
                return r;

        LIST_FOREACH (Task, task, &loop.yielded, link) {
                task_cancel(task);
                task_post(task);
        }
        /* What has arrived is dealt with before anything is found to be late. */
        tasks_run();
        timers_run();
        tasks_run();
        return 0;
}

int loop_open(void) {
        if (loop.users == 0 && (loop.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
                return negative_errno();
        loop.users++;
        return 0;
}

void loop_close(void) {
        if (--loop.users > 0)
                return;
        loop.now = 0;
        closep(&loop.epoll);
}

int loop_descriptor(void) {
        return loop.epoll;
}

void loop_set_waiter(LoopWaiter *waiter) {
        loop.waiter = waiter;
}
