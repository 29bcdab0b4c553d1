/* The event loop. One sd-event source per upstream connection costs four times nginx's CPU at 256
 * connections, so all watches share one nested epoll, and all timers one pairing heap behind a single time
 * source. */
#include "sys/loop.h"

#include <poll.h>
#include <time.h>

enum {
        EVENTS_PER_WAIT = 128,
        STARVED_PAUSE_MSEC = 10,
};

static struct {
        unsigned users;
        sd_event *event;
        Usec now; /* 0 until someone asks */

        sd_event_source *alarm;
        Usec alarm_time;
        Timer *timers;

        int epoll;
        sd_event_source *epoll_source;
        struct epoll_event ready[EVENTS_PER_WAIT];
        int n_ready;

        List tasks, yielded;
} loop = {
        .epoll = -1,
        .tasks = { &loop.tasks, &loop.tasks },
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

static int on_alarm(sd_event_source *source, uint64_t time, void *userdata) {
        loop.alarm_time = FOREVER;
        /* Strictly before now: a timer that its own callback starts with a span of 0 waits for the
         * next turn. */
        while (loop.timers && loop.timers->key < loop_now()) {
                Timer *timer = loop.timers;
                heap_remove(timer);
                if (timer->due >= loop_now())
                        heap_insert(timer);
                else
                        timer->expired(timer);
        }
        return 0;
}

/* The alarm only ever moves earlier. Going off for nothing is cheaper than a system call per request. */
static int alarm_update(void) {
        if (!loop.timers || loop.timers->key >= loop.alarm_time)
                return 0;
        loop.alarm_time = loop.timers->key;
        int r = sd_event_source_set_time(loop.alarm, loop.alarm_time);
        return r < 0 ? r : sd_event_source_set_enabled(loop.alarm, SD_EVENT_ONESHOT);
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

static int on_watches(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        loop.n_ready = epoll_wait(loop.epoll, loop.ready, EVENTS_PER_WAIT, 0);
        for (int i = 0; i < loop.n_ready; i++) {
                Watch *watch = loop.ready[i].data.ptr;
                if (watch)
                        watch->ready(watch, loop.ready[i].events);
        }
        loop.n_ready = 0;
        return 0;
}

void task_post(Task *task) {
        if (!list_is_linked(&task->link))
                list_append(&loop.tasks, &task->link);
}

void task_yield(Task *task) {
        if (!list_is_linked(&task->link))
                list_append(&loop.yielded, &task->link);
}

void task_cancel(Task *task) {
        list_remove(&task->link);
}

static void tasks_run(void) {
        while (!list_is_empty(&loop.tasks)) {
                Task *task = CONTAINER_OF(loop.tasks.next, Task, link);
                list_remove(&task->link);
                task->run(task);
        }
}

int loop_iterate(void) {
        int r = alarm_update();
        if (r < 0)
                return r;

        bool busy = !list_is_empty(&loop.tasks) || !list_is_empty(&loop.yielded);
        loop.now = 0;
        r = sd_event_run(loop.event, busy ? 0 : FOREVER);
        if (r == -ENOMEM) /* sd-event could not grow its table of events, and has consumed none */
                (void) poll(NULL, 0, STARVED_PAUSE_MSEC);
        else if (r < 0 && r != -EINTR)
                return r;

        LIST_FOREACH (Task, task, &loop.yielded, link) {
                task_cancel(task);
                task_post(task);
        }
        tasks_run();
        return 0;
}

static int loop_create(void) {
        int r = sd_event_new(&loop.event);
        if (r < 0)
                return r;
        loop.epoll = epoll_create1(EPOLL_CLOEXEC);
        if (loop.epoll < 0)
                return negative_errno();
        r = sd_event_add_io(loop.event, &loop.epoll_source, loop.epoll, EPOLLIN, on_watches, NULL);
        if (r < 0)
                return r;
        loop.alarm_time = FOREVER;
        r = sd_event_add_time(loop.event, &loop.alarm, CLOCK_MONOTONIC, 0, 1, on_alarm, NULL);
        /* sd-event makes its queue for the first event, which it loses if that fails. Let it be this alarm.
         */
        if (r >= 0)
                r = sd_event_run(loop.event, 0);
        return MIN(r, 0);
}

int loop_open(void) {
        if (loop.users++ > 0)
                return 0;
        int r = loop_create();
        if (r < 0)
                loop_close();
        return r;
}

void loop_close(void) {
        if (--loop.users > 0)
                return;
        loop.alarm = sd_event_source_disable_unref(loop.alarm);
        loop.epoll_source = sd_event_source_disable_unref(loop.epoll_source);
        loop.event = sd_event_unref(loop.event);
        loop.now = 0;
        closep(&loop.epoll);
}

sd_event *loop_event(void) {
        return loop.event;
}
