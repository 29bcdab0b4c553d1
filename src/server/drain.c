/* Joins what a stop waits for: the connections, and work that goes on without one. */
#include "server/drain.h"

#include "backend/upstream.h"
#include "base/log.h"
#include "base/value.h"
#include "http/http.h"
#include "routing/router.h"
#include "server/rollout.h"
#include "server/state.h"
#include "sys/notify.h"

/* For a job that a request has started just before the deadline. */
#define LATE_JOB_TIMEOUT (5 * SECOND)

static Usec began_at;

void drain_inherit(Sockets *sockets) {
        if (sockets->n_connections == 0)
                return;
        for (size_t i = 0; i < sockets->n_connections; i++)
                http_adopt(take_fd(&sockets->connections[i]));
        /* The store's copies would keep them open after lull has closed them. */
        (void) notify("FDSTOREREMOVE=1\nFDNAME=" FDNAME_CONNECTION);
        log_info("adopted %zu connection(s) from the previous instance", sockets->n_connections);
}

void drain_begin(bool manager_listens) {
        const char *store = getenv("FDSTORE");
        uint64_t store_size = 0;
        if (!server.broken && manager_listens && store)
                (void) parse_number(store, &store_size);
        began_at = loop_now();
        http_drain_begin(store_size);
}

void drain_mark_earlier(void) {
        http_drain_mark_earlier();
        upstreams_mark_orphans();
        apps_mark_holds();
        server.earlier_holds = server.holds;
}

static bool earlier_work_remains(void) {
        return server.earlier_holds > 0 || upstreams_have_earlier_orphans() || apps_have_earlier_holds() ||
               rollout_is_under_way() || (server.broken && http_has_backlog());
}

static bool background_work_remains(void) {
        return server.holds > 0 || upstreams_have_orphans() || apps_are_held();
}

/* Jobs are treated like requests: while new ones are all that is left, no client is accepted. Else a steady
 * flow of requests that each start a job would keep the server until the deadline. */
ServerEvent drain_assess(void) {
        apps_end_passive_streams();
        DrainState state = http_drain_assess();
        if (state == DRAIN_WAITING || earlier_work_remains())
                return EVENTS;
        return state == DRAIN_DONE && !background_work_remains() ? EVENT_DRAINED : EVENT_EARLIER_GONE;
}

ServerEvent drain_enforce(Usec timeout) {
        if (!http_drain_enforce(timeout))
                return EVENTS;
        if (server.broken || !background_work_remains())
                return EVENT_DRAINED;

        Usec last_request = router_counters()->last_request;
        if (last_request > began_at && loop_now() - last_request < MIN(timeout, LATE_JOB_TIMEOUT))
                return EVENTS;
        log_warning("DrainTimeoutSec is over: cutting background work that holds the service");
        return EVENT_DRAINED;
}
