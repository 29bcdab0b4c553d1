/* Runs lull's loop inside sd-event, but only for a program that has asked for that: it costs each turn three
 * more system calls. */
#include "api/event.h"

#include <poll.h>
#include <stdatomic.h>

#include "sys/signals.h"

enum {
        STARVED_PAUSE_MSEC = 10,
};

static sd_event *event;
static sd_event_source *inner;
static atomic_bool in_use;

static int on_inner_ready(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        (void) loop_take_events(0);
        return 0;
}

static int wait_for_events(int timeout_msec) {
        if (!in_use)
                return loop_take_events(timeout_msec);
        int r = sd_event_source_set_enabled(inner, SD_EVENT_ON);
        if (r >= 0)
                r = sd_event_run(event, timeout_msec < 0 ? FOREVER : (Usec) timeout_msec * MSEC);
        /* sd-event could not grow a table, and has consumed no event. */
        return r == -ENOMEM ? poll(NULL, 0, STARVED_PAUSE_MSEC) : r;
}

static int on_first_event(sd_event_source *source, void *userdata) {
        return 0;
}

/* sd-event makes its queue for the first event, and loses that event if it cannot. Let it be this one. */
static int make_queue(void) {
        sd_event_source *first = NULL;
        int r = sd_event_add_defer(event, &first, on_first_event, NULL);
        sd_event_source_unref(first);
        return r;
}

int event_open(void) {
        int r = loop_open();
        if (r < 0)
                return r;
        r = sd_event_new(&event);
        if (r >= 0)
                r = make_queue();
        if (r >= 0)
                r = sd_event_add_io(event, &inner, loop_descriptor(), EPOLLIN, on_inner_ready, NULL);
        if (r < 0) {
                event_close();
                return r;
        }
        /* Watched from outside, the set would pass on each of its events for nothing. */
        (void) sd_event_source_set_enabled(inner, SD_EVENT_OFF);
        loop_set_waiter(wait_for_events);
        signals_share(event);
        return 0;
}

void event_close(void) {
        loop_set_waiter(NULL);
        signals_share(NULL);
        in_use = false;
        inner = sd_event_source_disable_unref(inner);
        event = sd_event_unref(event);
        loop_close();
}

sd_event *event_use(void) {
        in_use = true;
        return event;
}
