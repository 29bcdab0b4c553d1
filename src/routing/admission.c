/* Counts the connections that wait for each app, and queues the requests that would take the reserve. */
#include "routing/admission.h"

#include <assert.h>

#include "base/log.h"

/* Those that wait fill the reserve. They are refused once their app has answered nothing for this long, or
 * has answered too little to let the first of them in. */
#define STUCK_AFTER SECOND
#define REVIEW_EVERY (100 * MSEC)

enum {
        RESERVE_SHARE = 8,
        RESERVE_MAX = 16,
};

typedef struct Load {
        size_t admitted;
        Usec progress_at; /* its last answer, or the start of its first request */
        bool refusing;    /* until it makes progress */
} Load;

static void admission_review(Timer *timer);

static struct {
        Capacity (*capacity)(void);
        Load loads[ADMISSION_DOWNLOADS + 1];
        size_t admitted;
        List waiting; /* of exchanges, oldest first */
        Timer review;
} admission = {
        .waiting = { &admission.waiting, &admission.waiting },
        .review.expired = admission_review,
};

void admission_open(Capacity (*capacity)(void)) {
        admission.capacity = capacity;
}

/* Half of the reserve is for the apps that have hardly any connection. */
static bool has_room(const Load *load) {
        size_t limit = admission.capacity().limit;
        size_t reserve = MIN(limit / RESERVE_SHARE, RESERVE_MAX);
        if (reserve == 0 || admission.admitted < limit - reserve)
                return true;
        return load->admitted < MAX(reserve / 2, 1) && admission.admitted < limit - reserve / 2;
}

static void admit(Routing *routing) {
        Load *load = &admission.loads[routing->app];
        if (load->admitted == 0)
                *load = (Load){ .progress_at = loop_now() };
        load->admitted++;
        admission.admitted++;
        routing->admission = ADMISSION_GRANTED;
}

static void warn_of_refusals(const Exchange *exchange, const Load *load) {
        size_t app = exchange->routing.app;
        if (app == ADMISSION_DOWNLOADS)
                log_warning(
                        "%zu downloads are slow: further ones get 503, so that MaxConnections= leaves room "
                        "for others",
                        load->admitted);
        else
                log_warning("app %s has %zu requests and does not keep up: further ones get 503, so that "
                            "MaxConnections= leaves room for others",
                            exchange->config->apps[app].name, load->admitted);
}

static Usec longest_wait(const Exchange *exchange) {
        size_t app = exchange->routing.app;
        if (app == ADMISSION_DOWNLOADS)
                return exchange->config->server.transfer_timeout;
        return exchange->config->apps[app].response_timeout;
}

/* One that has nothing admitted waits for the others, and is not stuck itself. */
static Usec waiting_in_vain_since(const Load *load, const Routing *routing) {
        if (load->admitted == 0)
                return routing->waiting_since;
        return MIN(load->progress_at, routing->waiting_since);
}

static bool must_refuse(const Exchange *exchange) {
        const Routing *routing = &exchange->routing;
        Load *load = &admission.loads[routing->app];
        if (!load->refusing && admission.capacity().crowded &&
            loop_now() - waiting_in_vain_since(load, routing) >= STUCK_AFTER) {
                warn_of_refusals(exchange, load);
                load->refusing = true;
        }
        return load->refusing || loop_now() - routing->waiting_since >= longest_wait(exchange);
}

static void admission_review(Timer *timer) {
        LIST_FOREACH (Exchange, exchange, &admission.waiting, routing.link) {
                Routing *routing = &exchange->routing;
                if (has_room(&admission.loads[routing->app]))
                        admit(routing);
                else if (must_refuse(exchange))
                        routing->admission = ADMISSION_REFUSED;
                else
                        continue;
                list_remove(&routing->link);
                exchange_wake(exchange);
        }
        timer_start(timer, list_is_empty(&admission.waiting) ? FOREVER : REVIEW_EVERY);
}

int admission_ask(Exchange *exchange, size_t app) {
        assert(app <= ADMISSION_DOWNLOADS);
        Routing *routing = &exchange->routing;
        if (routing->admission == ADMISSION_NONE) {
                routing->app = app;
                if (has_room(&admission.loads[app])) {
                        admit(routing);
                        return 0;
                }
                routing->admission = ADMISSION_WAITING;
                routing->waiting_since = loop_now();
                list_append(&admission.waiting, &routing->link);
                timer_start(&admission.review, 0);
        }
        if (routing->admission == ADMISSION_WAITING)
                return -EAGAIN;
        return routing->admission == ADMISSION_GRANTED ? 0 : -EBUSY;
}

void admission_release(Exchange *exchange, int status) {
        Routing *routing = &exchange->routing;
        if (routing->admission == ADMISSION_GRANTED) {
                Load *load = &admission.loads[routing->app];
                assert(load->admitted > 0);
                /* A stuck app sheds requests too, as clients leave and time runs out. */
                if (status != 0 && status != 503 && status != 504)
                        *load = (Load){ .admitted = load->admitted, .progress_at = loop_now() };
                load->admitted--;
                admission.admitted--;
        }
        list_remove(&routing->link);
        routing->admission = ADMISSION_NONE;
        admission_review(&admission.review);
}
