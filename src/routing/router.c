/* The order of precedence: Allow*, health, metrics, Deny, the program's handlers, files, the app. */
#include "routing/router.h"

#include <assert.h>

#include "apps/idleness.h"
#include "apps/wake-log.h"
#include "backend/lookups.h"
#include "backend/upstream.h"
#include "base/log.h"
#include "proto/target.h"
#include "routing/access-log.h"
#include "routing/guard.h"
#include "routing/waiting-page.h"
#include "sys/peer.h"

/* A smaller response fits into its socket, and so is over whether or not its client reads. */
#define DOWNLOAD_LEAST (64 * KIB)

static struct {
        RouterHooks hooks;
        Config *config;
        App *const *apps;
        uint64_t serial; /* of the config */
        bool has_deny, has_passive, refuses_all;
        Usec woken_at; /* 0 unless the next request is to be logged as the wake */
        RouterCounters counters;

        bool wakes_at_next_request;
        const Config *expected; /* see router_expect() */
        App *const *expected_apps;
        List held; /* of exchanges, each on a connection; so MaxConnections= is their limit */
} router = { .held = { &router.held, &router.held } };

void router_open(const RouterHooks *hooks) {
        router.hooks = *hooks;
        admission_open(hooks->capacity);
        router.refuses_all = false;
        router.wakes_at_next_request = false;
        router.woken_at = 0;
        router.counters = (RouterCounters){ 0 };
}

void router_use(Config *config, App *const *apps) {
        lookups_forget();
        router.config = config;
        router.apps = apps;
        router.serial++;
        router.has_deny = false;
        router.has_passive = config->server.no_wake_agents[0] != NULL;
        for (size_t i = 0; i < config->n_routes; i++) {
                router.has_deny |= config->routes[i].deny;
                router.has_passive |= !config->routes[i].wake;
        }
}

static void end_hold(Exchange *exchange) {
        Routing *routing = &exchange->routing;
        list_remove(&routing->held_link);
        timer_stop(&routing->page_timer);
        routing->awaited = app_unref(routing->awaited);
}

static void route_held_again(Exchange *exchange) {
        end_hold(exchange);
        exchange_wake(exchange);
}

void router_expect(const Config *config, App *const *apps) {
        router.expected = config;
        router.expected_apps = apps;
        LIST_FOREACH (Exchange, exchange, &router.held, routing.held_link)
                route_held_again(exchange);
}

void router_review(void) {
        LIST_FOREACH (Exchange, exchange, &router.held, routing.held_link)
                if (exchange->routing.awaited && app_readiness(exchange->routing.awaited) != PROOF_PENDING)
                        route_held_again(exchange);
}

void router_wake_at_next_request(void) {
        router.wakes_at_next_request = true;
}

void router_log_next_as_wake(Usec started_at) {
        router.woken_at = started_at;
}

void router_close(void) {
        lookups_forget();
}

void router_refuse_all(void) {
        router.refuses_all = true;
}

const RouterCounters *router_counters(void) {
        return &router.counters;
}

/* Asks the kernel only on need, and once for each connection and config. */
static void identify_peer(Exchange *exchange) {
        const ServerConfig *settings = &router.config->server;
        Routing *routing = &exchange->routing;
        if (routing->identified_under == router.serial)
                return;
        routing->identified_under = router.serial;
        peer_identify(&exchange->peer, exchange->client_fd, exchange->local, &settings->trusted_proxies);
        routing->allowed = !access_is_restricted(settings) ||
                           peer_is_among(&exchange->peer, exchange->client_fd, &settings->allow_users,
                                         &settings->allow_groups);
}

static bool peer_is_allowed(Exchange *exchange) {
        if (!access_is_restricted(&router.config->server))
                return true;
        identify_peer(exchange);
        return exchange->routing.allowed;
}

static void refuse_peer(Exchange *exchange) {
        const Peer *peer = &exchange->peer;
        if (peer->local)
                log_warning("refused user %u (group %u, process %d): not in AllowUsers= or AllowGroups=",
                            peer->uid, peer->gid, peer->pid);
        else
                log_warning("refused %s: a TCP peer has no user for AllowUsers= or AllowGroups=",
                            peer->address);
        exchange_answer(exchange, 403, "This server admits only certain users.");
}

/* A proxy that guards the monitoring paths may not take %2F for a slash, as Apache does not. */
static bool is_monitoring_path(const Request *request, const char *path) {
        if (!path || !streq(request->path, path))
                return false;
        const char *slash = strcasestr(request->origin_form, "%2f");
        return !slash || slash > strchrnul(request->origin_form, '?');
}

/* The connection ends with it, so that a monitor keeps nothing awake. */
static void answer_monitor(Exchange *exchange, void (*report)(Exchange *exchange)) {
        exchange->routing.monitoring = true;
        if (exchange->request.is_get || exchange->request.is_head) {
                report(exchange);
        } else {
                exchange_answer(exchange, 405, NULL);
                fields_add(&exchange->response.fields, "Allow", "GET, HEAD");
        }
        exchange->response.closes = true;
}

/* A denied path looks like a missing one of the route around it, unless its route has a look of its own. */
static const RouteConfig *route_for_response(const Config *config, const RouteConfig *route) {
        if (!route || !route->deny || route->error_pages.count > 0 || buffer_size(&route->headers) > 0)
                return route;
        for (const RouteConfig *outer = route; outer > config->routes;) {
                outer--;
                if (!outer->deny && route_serves(outer) && path_after_prefix(route->prefix, outer->prefix))
                        return outer;
        }
        return route;
}

static void refuse_large_body(Exchange *exchange) {
        const Config *config = exchange->config;
        exchange->route = route_for_response(config, config_find_route(config, exchange->request.path));
        exchange_answer_too_large(exchange);
}

static bool is_for_monitor(const Request *request) {
        const ServerConfig *settings = &router.config->server;
        return is_monitoring_path(request, settings->health_path) ||
               is_monitoring_path(request, settings->metrics_path);
}

/* What [Server] says of a request. */
static void screen_checked_request(Exchange *exchange) {
        const ServerConfig *settings = &router.config->server;
        const Request *request = &exchange->request;
        if (router.refuses_all)
                exchange_answer_unavailable(exchange, 1, "The server could not start; its log says why.");
        else if (!peer_is_allowed(exchange))
                refuse_peer(exchange);
        else if (is_monitoring_path(request, settings->health_path))
                answer_monitor(exchange, router.hooks.health);
        else if (is_monitoring_path(request, settings->metrics_path))
                answer_monitor(exchange, router.hooks.metrics);
        else if (request->length != LENGTH_UNKNOWN && request->length > settings->max_body_size)
                refuse_large_body(exchange);
}

static void log_wake_of_server(Exchange *exchange) {
        identify_peer(exchange);
        wake_log_end(wake_log_begin(WAKE_SERVER, NULL, &exchange->request, &exchange->peer, router.woken_at),
                     true);
        router.woken_at = 0;
}

void router_screen(Exchange *exchange) {
        assert(!exchange->config);
        exchange->config = config_ref(router.config);
        Routing *routing = &exchange->routing;
        routing->monitoring = routing->passive = routing->has_looked = false;
        routing->woke_at = 0;
        routing->came_at = loop_now();

        bool checked = exchange->response.status == 0;
        if (router.woken_at != 0 && checked)
                log_wake_of_server(exchange);

        /* Until a change is decided, it is open whose limits apply. */
        bool is_undecided = router.expected || router.wakes_at_next_request;
        routing->is_screened = checked && (!is_undecided || is_for_monitor(&exchange->request));
        if (routing->is_screened)
                screen_checked_request(exchange);
        router.counters.monitor_requests += routing->monitoring;
        if (routing->monitoring)
                return;

        router.counters.requests++;
        if (router.config->server.access_log) {
                identify_peer(exchange);
                access_log_note(exchange, checked);
        }
}

static int refuse_for_room(Exchange *exchange, const char *detail) {
        exchange_answer_unavailable(exchange, 1, detail);
        exchange->response.closes = true;
        return 0;
}

static int admit_download(Exchange *exchange) {
        const Response *response = &exchange->response;
        if (response->kind != BODY_FILE || response->length < DOWNLOAD_LEAST || exchange->request.is_head)
                return 0;
        int r = admission_ask(exchange, ADMISSION_DOWNLOADS);
        return r == -EBUSY ? refuse_for_room(exchange, "The server has too many downloads.") : r;
}

static bool routes_are_alike(const RouteConfig *a, const RouteConfig *b) {
        return a && b ? route_config_equal(a, b) : a == b;
}

/* An app that is awake serves on beside the copy that is being proved. One that sleeps is not started only to
 * be replaced. */
static bool expected_change_affects(const Request *request) {
        const Config *next = router.expected;
        if (!router.expected_apps || !server_config_equal(&router.config->server, &next->server))
                return true;
        const RouteConfig *route = config_find_route(router.config, request->path);
        const RouteConfig *next_route = config_find_route(next, request->path);
        if (!routes_are_alike(route, next_route))
                return true;
        if (!route || !route->app)
                return false;
        const App *app = router.apps[route->app - router.config->apps];
        return app != router.expected_apps[next_route->app - next->apps] && app_is_asleep(app);
}

/* Returns true if the request must be routed anew, because the look has changed what serves, or may. */
static bool wake_for(Exchange *exchange, const App *app) {
        Routing *routing = &exchange->routing;
        if (routing->has_looked || routing->passive || !router.hooks.wake(app))
                return false;
        routing->has_looked = true;
        router.wakes_at_next_request = false;
        if (router.expected)
                routing->woke_at = loop_now();
        return router.expected || exchange->config != router.config;
}

/* The proof has started its app, so the app itself has seen no request wake it. */
static void log_wake_by_proof(Exchange *exchange, const App *app) {
        Routing *routing = &exchange->routing;
        if (!app_is_asleep(app) && !app_config_is_unmanaged(app_config(app)))
                wake_log_end(wake_log_begin(WAKE_COLD, app_config(app)->name, &exchange->request,
                                            &exchange->peer, routing->woke_at),
                             true);
        routing->woke_at = 0;
}

/* One that is routed anew is in a queue already. */
static bool may_get_waiting_page(const Exchange *exchange, const RouteConfig *route) {
        return route && route->app && route->waiting_page_after != FOREVER && !route->deny &&
               !exchange->routing.passive && !exchange->ops && request_is_navigation(&exchange->request);
}

static void page_is_due(Timer *timer) {
        route_held_again(CONTAINER_OF(timer, Exchange, routing.page_timer));
}

/* Answers with the page, or returns false and has the request routed again when that is due. */
static bool give_waiting_page_if_due(Exchange *exchange, const RouteConfig *route) {
        Routing *routing = &exchange->routing;
        Usec waited = loop_now() - routing->came_at;
        if (waited >= route->waiting_page_after) {
                waiting_page_answer(exchange, route);
                return true;
        }
        routing->page_timer.expired = page_is_due;
        timer_start(&routing->page_timer, route->waiting_page_after - waited);
        return false;
}

/* The browser will ask again, so the app must not have this request: it might be for a link that works once.
 */
static int keep_from_app(Exchange *exchange, const RouteConfig *route, App *app) {
        if (app_readiness(app) == PROOF_FAILED) {
                waiting_page_answer_failure(exchange, route);
                return 0;
        }
        app_summon(app, &exchange->request, &exchange->peer);
        if (give_waiting_page_if_due(exchange, route))
                return 0;
        exchange->routing.awaited = app_ref(app);
        list_append(&router.held, &exchange->routing.held_link);
        return -EAGAIN;
}

static int dispatch_to_app(Exchange *exchange, Destination *destination) {
        const RouteConfig *route = destination->route;
        int r = router.has_deny ? guard_denies(router.config, route, &exchange->request, &destination->script)
                                : 0;
        if (r > 0)
                exchange_answer(exchange, 404, NULL);
        if (r != 0)
                return MIN(r, 0);

        size_t index = (size_t) (route->app - router.config->apps);
        /* For an unmanaged server there is nothing to wake. */
        destination->passive = exchange->routing.passive && !app_config_is_unmanaged(route->app);
        if (destination->passive && !app_takes_passive(router.apps[index])) {
                exchange_answer_unavailable(exchange, PASSIVE_RETRY_AFTER, PASSIVE_REFUSAL);
                return 0;
        }

        if (!app_config_is_unmanaged(route->app) && wake_for(exchange, router.apps[index])) {
                exchange_wake(exchange);
                return -EAGAIN;
        }

        r = admission_ask(exchange, index);
        if (r == -EBUSY)
                return refuse_for_room(exchange, "The app is overloaded.");
        if (r < 0)
                return r;

        identify_peer(exchange);
        destination->app = router.apps[index];
        if (exchange->routing.woke_at != 0)
                log_wake_by_proof(exchange, destination->app);
        if (may_get_waiting_page(exchange, route) && app_readiness(destination->app) != PROOF_PASSED)
                return keep_from_app(exchange, route, destination->app);
        return upstream_attach(exchange, destination);
}

static void router_route_anew(Exchange *exchange);

static int dispatch_to_route(Exchange *exchange, const RouteConfig *route) {
        Destination destination = { .route = route, .route_anew = router_route_anew };
        int r = lookups_serve(exchange, route, &destination.script);
        if (r == FILES_SCRIPT || r == FILES_PASS)
                r = dispatch_to_app(exchange, &destination);
        else if (r == FILES_ANSWERED)
                r = admit_download(exchange);
        script_release(&destination.script);
        return MIN(r, 0);
}

static bool request_is_passive(const Config *config, const Request *request) {
        bool wakes = config_path_wakes(config, request->path);
        if (wakes && !config->server.no_wake_agents[0])
                return false;
        CLEANUP(buffer_release) Buffer agent = { 0 };
        request_append_agent(request, &agent);
        if (after_prefix(buffer_data(&agent), OWN_AGENT))
                return false;
        return !wakes || (buffer_error(&agent) == 0 && !config_agent_wakes(config, buffer_data(&agent)));
}

static int dispatch_to_owner(Exchange *exchange) {
        const RouteConfig *route = config_find_route(exchange->config, exchange->request.path);
        exchange->route = route_for_response(exchange->config, route);
        bool denied = route && route->deny;
        if (!denied && router.hooks.claim && !exchange->ops) {
                identify_peer(exchange);
                if (router.hooks.claim(exchange, router.hooks.userdata))
                        return 0;
        }
        if (!route || denied) {
                exchange_answer(exchange, 404, NULL);
                return 0;
        }

        int r = dispatch_to_route(exchange, route);
        if (r < 0)
                exchange_forget_response(exchange);
        return r;
}

/* A reload may have come while the request waited. */
static void take_present_config(Exchange *exchange) {
        if (exchange->config == router.config)
                return;
        if (exchange->routing.admission == ADMISSION_WAITING)
                admission_release(exchange, 0);
        config_unref(exchange->config);
        exchange->config = config_ref(router.config);
        exchange->route = NULL;
        exchange->routing.is_screened = false;
}

static int dispatch_by_present_config(Exchange *exchange) {
        Routing *routing = &exchange->routing;
        take_present_config(exchange);
        if (!routing->is_screened)
                screen_checked_request(exchange);
        routing->is_screened = true;
        return exchange->response.status != 0 ? 0 : dispatch_to_owner(exchange);
}

/* It has been admitted, and has had its look at the disk, so nothing makes it wait. */
static void router_route_anew(Exchange *exchange) {
        exchange->routing.has_looked = true;
        exchange->routing.passive =
                router.has_passive && request_is_passive(router.config, &exchange->request);
        if (dispatch_by_present_config(exchange) < 0)
                exchange_answer_unavailable(exchange, 1, "The server is out of memory or descriptors.");
}

/* The proof of a change is a wake like any other to a browser, so it gets the live release's waiting page. */
static int hold_for_change(Exchange *exchange) {
        Routing *routing = &exchange->routing;
        const RouteConfig *route = config_find_route(router.config, exchange->request.path);
        if (may_get_waiting_page(exchange, route) && peer_is_allowed(exchange) &&
            give_waiting_page_if_due(exchange, route)) {
                identify_peer(exchange);
                if (routing->woke_at != 0)
                        wake_log_end(wake_log_begin(WAKE_COLD, route->app->name, &exchange->request,
                                                    &exchange->peer, routing->woke_at),
                                     false);
                return 0;
        }
        list_append(&router.held, &routing->held_link);
        return -EAGAIN;
}

int router_dispatch(Exchange *exchange) {
        assert(!exchange->ops && exchange->response.status == 0);
        Routing *routing = &exchange->routing;
        if (list_is_linked(&routing->held_link))
                return -EAGAIN;
        bool passive = router.has_passive && request_is_passive(router.config, &exchange->request);
        routing->passive = passive;
        if (router.wakes_at_next_request)
                (void) wake_for(exchange, NULL);
        if (router.expected && expected_change_affects(&exchange->request))
                return hold_for_change(exchange);

        int r = dispatch_by_present_config(exchange);

        /* A kept connection would be all that keeps the server awake. */
        if (passive && exchange->response.status != 0 && apps_are_at_rest())
                exchange->response.closes = true;
        return r;
}

bool router_finish(Exchange *exchange, const Outcome *outcome) {
        end_hold(exchange);
        admission_release(exchange, outcome->status);
        if (exchange->routing.monitoring)
                return false;
        access_log_write(exchange, outcome);
        router.counters.responses[MIN(outcome->status / 100, STATUS_CLASSES - 1)]++;
        router.counters.last_request = loop_now();
        return !exchange->routing.passive;
}
