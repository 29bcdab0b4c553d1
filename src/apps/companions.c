/* Keeps the lease on the --with units while it is wanted. Its holder restarts a unit that dies, and this file
 * replaces a holder that does. */
#include "apps/companions.h"

#include "apps/lease.h"
#include "base/log.h"
#include "base/value.h"

#define RETRY_FIRST (100 * MSEC)
#define RETRY_MAX (5 * SECOND)

static void companions_hear(Task *task);
static void companions_retry(Timer *timer);
static void companions_time_up(Timer *timer);

typedef struct Companions {
        Task *changed;
        bool exist, wanted, settled;
        char *problem;
        uint64_t problem_serial;
        Usec retry_span;
} Companions;

static Companions companions;
static Task news = { .run = companions_hear };
static Lease lease = { .changed = &news };
static Timer retry = { .expired = companions_retry };
static Timer start_timeout = { .expired = companions_time_up };

void companions_open(Task *changed) {
        companions = (Companions){ changed, .exist = getenv(LEASE_WITH_VARIABLE) != NULL };
}

static void companions_reset(void) {
        timer_stop(&retry);
        timer_stop(&start_timeout);
        free(TAKE(companions.problem));
        companions.settled = false;
        companions.retry_span = 0;
}

void companions_close(void) {
        companions_reset();
        companions.wanted = false;
        lease_release(&lease);
        task_cancel(&news);
}

/* `problem` is NULL if they all run. */
static void companions_settle(const char *problem) {
        timer_stop(&start_timeout);
        companions.settled = true;
        task_post(companions.changed);
        if (problem && companions.problem && streq(problem, companions.problem))
                return;
        if (!problem && companions.problem)
                log_info("the --with units run again");
        free(companions.problem);
        companions.problem = problem ? strdup(problem) : NULL;
        companions.problem_serial++;
}

static void companions_hear(Task *task) {
        task_post(companions.changed);
        if (!companions.wanted || lease.state == LEASE_ASKING)
                return;
        companions_settle(lease_problem(&lease));
        if (lease.state == LEASE_GRANTED)
                companions.retry_span = 0;
        if (lease.state == LEASE_CLOSED) {
                companions.retry_span = MIN(MAX(2 * companions.retry_span, RETRY_FIRST), RETRY_MAX);
                timer_start(&retry, companions.retry_span);
        }
}

static void companions_retry(Timer *timer) {
        lease_open(&lease, LEASE_WITH);
}

static void companions_time_up(Timer *timer) {
        Error error;
        error_format(&error, 0, "they have not started within %s", format_span(LEASE_WITH_TIMEOUT).text);
        companions_settle(error.text);
}

void companions_set_wanted(bool wanted) {
        if (!companions.exist || wanted == companions.wanted)
                return;
        companions.wanted = wanted;
        companions_reset();
        if (!wanted) {
                lease_end(&lease, LEASE_RELEASE);
                return;
        }

        /* The holder of a lease that is still ending goes on alone, and the new one waits for it. */
        lease_release(&lease);
        timer_start(&start_timeout, LEASE_WITH_TIMEOUT);
        lease_open(&lease, LEASE_WITH);
}

bool companions_exist(void) {
        return companions.exist;
}

bool companions_are_wanted(void) {
        return companions.wanted;
}

bool companions_are_settled(void) {
        return !companions.exist || companions.settled;
}

bool companions_are_at_rest(void) {
        return !companions.wanted && lease.state == LEASE_CLOSED;
}

const char *companions_problem(void) {
        return companions.problem;
}

uint64_t companions_problem_serial(void) {
        return companions.problem_serial;
}
