/* A service as its flags describe it, with all that they leave open decided. */
#pragma once

#include "cli/host/sandbox.h"
#include "cli/service/flags.h"
#include "cli/service/proxy.h"
#include "cli/service/shorthand.h"

typedef struct Plan {
        /* Set by plan_init(), and then by the caller. */
        Pool *pool;
        const Layout *layout;
        Flags flags;
        const char *first_release; /* the folder to which a missing link is about to lead, or NULL */

        /* Set by plan_init(), and then by plan_load(). */
        unsigned format;      /* of the files that it was read from, or 0 */
        const char *app_name; /* of its [App] section, which the user may have renamed */
        bool lacks_app;       /* the config shows neither an app nor files, so --static is a stand-in */
        bool has_other_naps;  /* a NapSec= that is not the home of --nap */

        /* Set by plan_decide(). */
        Shorthand app; /* empty with --connect and --image */
        const Proxy *proxy;
        const char *lull;
        const char *socket_user, *socket_group; /* the group is NULL if the proxy is not installed */
        bool shares_socket;                     /* of a user's service, with a proxy of another account */
        const char *shown[2];                   /* the account's home, if the app has files there */
        const char *release_link;               /* a link named `current` on the app's path, or NULL */
        bool awaits_release;                    /* that link is yet to be made, by the first deploy */
        Sandbox sandbox;
        bool selinux;

        /* Who serves --php or --static, and what its route needs: set by plan_verify(). */
        Site site;
} Plan;

Plan plan_init(const Layout *layout);

/* It judges nothing, so it also works for a service whose files are gone. Call it again after a change to the
 * flags. */
int plan_decide(Plan *plan, Error *error);

void plan_release(Plan *plan);

/* Whether an absolute path leads through a link named `current` that does not exist yet. */
bool path_awaits_release(Pool *pool, const char *path);

static inline const char *plan_flag(const Plan *plan, Flag flag) {
        return flag_value(&plan->flags, flag);
}

static inline bool plan_is_outbound(const Plan *plan) {
        return flag_is(&plan->flags, FLAG_NETWORK, "outbound");
}

/* Whether its app stays between requests, as a CGI program does not. */
static inline bool plan_has_process(const Plan *plan) {
        return (plan->app.program && !plan->app.cgi_program) || plan_flag(plan, FLAG_IMAGE);
}

/* Whether the service's own processes have the host's network. A container never has. */
static inline bool plan_calls_out_directly(const Plan *plan) {
        return plan_is_outbound(plan) && !plan_flag(plan, FLAG_IMAGE);
}

static inline bool plan_needs_port(const Plan *plan) {
        return plan->app.program && plan->app.listen == LISTEN_BY_PORT;
}

/* Whether its unit gives lull the cgroup that a nap needs. */
static inline bool plan_delegates(const Plan *plan) {
        return plan_flag(plan, FLAG_NAP) || plan->has_other_naps;
}

static inline bool plan_has_own_account(const Plan *plan) {
        return !plan->layout->user && !plan_flag(plan, FLAG_ACCOUNT);
}

/* Whether --connect names an address in the host's network, as opposed to a file. */
static inline bool plan_connects_by_network(const Plan *plan) {
        return plan_flag(plan, FLAG_CONNECT) && plan_flag(plan, FLAG_CONNECT)[0] != '/';
}

/* Whether root copies this --env-file for the service. It does not where the app could put a link to any
 * other file in its place, nor for a user's service: there the server reads the file itself. */
bool plan_copies_secret(const Plan *plan, const char *path);

/* The proxy's part, or NULL for a user's service that no proxy is known to reach. */
const char *plan_snippet(const Plan *plan);

/* Appends that after a comment on where it goes, or else a comment on how to get one. */
void plan_write_snippet(const Plan *plan, Buffer *out);

/* The name that a request should carry, or NULL. */
const char *plan_host(const Plan *plan);
