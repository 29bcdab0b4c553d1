/* One copy of an app: its processes, its private listener, and the requests that it has. */
#pragma once

#include "apps/children.h"
#include "apps/companions.h"
#include "apps/crash-loop.h"
#include "apps/endpoint.h"
#include "apps/instance-state.h"
#include "apps/link.h"

/* A request's place in an instance, and what the instance may know of that request. */
typedef struct Slot {
        List link;
        Link *connection; /* owned; NULL until a CGI program has started */
        bool is_probe;
        bool has_effects;      /* it has a body or an unsafe method, so it matters whether it runs */
        bool waits_for_client; /* to send more, or to read */
        Usec overdue_at;       /* when ResponseTimeoutSec ran out; or 0 */
} Slot;

typedef enum InstanceNews {
        NEWS_CHANGED,   /* it may take a request now, or want a probe */
        NEWS_PREPARING, /* the owner runs ExecStartPre=, and answers with INSTANCE_PREPARED */
        NEWS_SPAWNED,
        NEWS_AILS,        /* it hangs, or no longer listens */
        NEWS_PROBE_STUCK, /* the owner cuts it, and sends another */
        NEWS_CRASHED,     /* another process may start at once */
        NEWS_FAILED,      /* the owner turns its requests away */
} InstanceNews;

typedef struct Instance Instance;

/* `problem` continues "app NAME ...". It is NULL if there is none, or if it has been reported already. */
typedef void (*InstanceReport)(Instance *instance, InstanceNews news, const char *problem);

/* With Connect= it has no child. A start is then that of its unit, if it has one, and ends when a probe is
 * answered. For CGI and an unmanaged server there is no start: it is INSTANCE_RUNNING unless it is being
 * proved, or is suspect. */
struct Instance {
        InstanceReport report;
        Children *children; /* the app's */
        const AppConfig *config;

        InstanceState state;
        Timer timer; /* of the state */
        Child *child;
        Task child_changed;
        Endpoint endpoint;
        List pool;           /* of idle connections */
        List slots;          /* oldest first */
        unsigned n_requests; /* slots that are not probes */

        Usec started_at; /* StartTimeoutSec counts from here */
        Usec spawned_at;
        bool started_warm;    /* with entries in the compile cache */
        Usec accepting_since; /* 0 until the process is seen to take connections */
        Timer watch;          /* over a start */
        Usec watched_at;
        CrashLoop crash_loop;
        bool behind_shell, warned_of_shell; /* a shell runs it, and nothing has taken the listener */
        Timer silence;                      /* since the first request after its last sign of life */

        Timer full; /* runs while its listener has no room */
        Usec full_span;
        bool was_absent;    /* at the last attempt to connect, nothing listened */
        Usec awaited_until; /* a server with Connect= may still be starting */

        bool has_been_ready; /* since this start */
        bool probing;
        int probe_status; /* the last of this start; or 0 */
        Timer probe_pause;

        uint64_t served;          /* by this process */
        unsigned failed_starts;   /* since its last answer */
        unsigned failures_in_row; /* each soon after its start */
};

void instance_init(Instance *instance, Children *children, InstanceReport report);
void instance_release(Instance *instance);

void instance_handle(Instance *instance, InstanceEvent event);
void instance_fail(Instance *instance, const char *problem);
void instance_failf(Instance *instance, const char *format, ...) PRINTF(2, 3);
void instance_fail_unready(Instance *instance); /* StartTimeoutSec is over */
void instance_stop(Instance *instance, Usec patience);

/* With Lease=yes: takes the news of its unit. */
void instance_follow_unit(Instance *instance);

/* With Connect=: a probe has been sent during its start. */
void instance_watch_probe(Instance *instance);

/* With Connect=: nothing listens, or what does closes every connection. */
void instance_note_absence(Instance *instance, const char *problem);

/* Kills its process or its unit. False if there is none, or if that has been done. */
bool instance_kill(Instance *instance);

/* Whether lull starts it, or at least waits for its start. */
static inline bool app_config_has_start(const AppConfig *app) {
        return app->protocol != PROTOCOL_CGI && !app_config_is_unmanaged(app);
}

static inline bool instance_connects(const Instance *instance) {
        return instance->config->connect.length > 0;
}

static inline bool instance_has_answered(const Instance *instance) {
        return instance->state >= INSTANCE_RUNNING && instance->state <= INSTANCE_HUNG;
}

static inline bool instance_is_starting(const Instance *instance) {
        return instance->state >= INSTANCE_BINDING && instance->state <= INSTANCE_WARMING;
}

static inline bool instance_is_suspect(const Instance *instance) {
        return instance->state == INSTANCE_SUSPECT || instance->state == INSTANCE_HUNG;
}

/* A request may be sent. */
static inline bool instance_is_open(const Instance *instance) {
        return instance->state == INSTANCE_STARTING || instance->state == INSTANCE_RUNNING ||
               instance_is_suspect(instance);
}

/* It has failed, and may not start again yet. */
static inline bool instance_is_refusing(const Instance *instance) {
        return instance->state == INSTANCE_FAILING || instance->state == INSTANCE_BACKING_OFF;
}

static inline bool instance_is_sick(const Instance *instance) {
        return instance->failed_starts > 0 || instance->state == INSTANCE_HUNG;
}

/* How long a probe may go unanswered before the instance is replaced. */
Usec instance_hang_patience(const Instance *instance);

Usec instance_start_time_left(const Instance *instance);

/* For polling a start: a wait that adds at most this share of the time that it has taken, within bounds. */
Usec instance_share_of_start(const Instance *instance, unsigned share, Usec least, Usec most);
