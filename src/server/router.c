/* The order of precedence: Allow*, health, metrics, Deny, the program's handlers, files, the app. */
#include "server/router.h"

#include "backend/files.h"
#include "backend/upstream.h"
#include "base/log.h"
#include "base/value.h"
#include "server/memo.h"
#include "server/report.h"
#include "server/state.h"
#include "sys/peer.h"

void router_identify(Connection *connection) {
        const ServerConfig *settings = server_settings();
        if (connection->identified_in == server.generation->number)
                return;
        connection->identified_in = server.generation->number;
        peer_identify(&connection->peer, connection->fd, connection->local, &settings->trusted_proxies);
        connection->allowed = !access_is_restricted(settings) ||
                              peer_is_among(&connection->peer, connection->fd, &settings->allow_users,
                                            &settings->allow_groups);
}

static bool turn_away(Connection *connection) {
        if (!access_is_restricted(server_settings()))
                return false;
        router_identify(connection);
        if (connection->allowed)
                return false;

        const Peer *peer = &connection->peer;
        if (peer->local)
                log_warning("refused user %u (group %u, process %d): not in AllowUsers= or AllowGroups=",
                            peer->uid, peer->gid, peer->pid);
        else
                log_warning("refused %s: a TCP peer has no user for AllowUsers= or AllowGroups=",
                            peer->address);
        exchange_answer(&connection->exchange, 403, "This server admits only certain users.");
        return true;
}

/* A proxy that guards the monitoring paths may not take %2F for a slash, as Apache does not. */
static bool has_escaped_slash(const Request *request) {
        const char *slash = strcasestr(request->origin_form, "%2f");
        return slash && slash < strchrnul(request->origin_form, '?');
}

static bool monitor(Connection *connection, const char *path, void (*report)(Exchange *exchange)) {
        Exchange *exchange = &connection->exchange;
        if (!path || !streq(exchange->request.path, path) || has_escaped_slash(&exchange->request))
                return false;
        connection->progress.monitoring = true;
        if (exchange->request.is_get || exchange->request.is_head) {
                report(exchange);
                return true;
        }
        exchange_answer(exchange, 405, NULL);
        fields_add(&exchange->response.fields, "Allow", "GET, HEAD");
        return true;
}

void router_refuse_body(Exchange *exchange) {
        exchange_answer(exchange, 413, NULL);
        buffer_printf(&exchange->response.bytes, "The body is larger than MaxBodySize=%s.\n",
                      format_size(exchange->config->server.max_body_size).text);
}

bool router_screen(Connection *connection) {
        Exchange *exchange = &connection->exchange;
        const ServerConfig *settings = server_settings();
        if (server.broken) {
                exchange_answer_unavailable(exchange, 1, "The server could not start; its log says why.");
                return true;
        }
        if (turn_away(connection) || monitor(connection, settings->health_path, report_health) ||
            monitor(connection, settings->metrics_path, report_metrics))
                return true;

        if (exchange->request.length == LENGTH_UNKNOWN || exchange->request.length <= settings->max_body_size)
                return false;
        router_refuse_body(exchange);
        return true;
}

static int look_beneath_root(Exchange *exchange, const RouteConfig *route, Script *script) {
        if (!route->root)
                return FILES_PASS;
        if (memo_recall_script(&exchange->request, script))
                return FILES_SCRIPT;
        int r = files_serve(exchange, route, script);
        if (r == FILES_SCRIPT)
                memo_offer_script(exchange, script);
        return r;
}

static int dispatch_to_route(Connection *connection, const RouteConfig *route) {
        Exchange *exchange = &connection->exchange;
        Destination destination = { .route = route };
        int r = look_beneath_root(exchange, route, &destination.script);
        if (r == FILES_ANSWERED || r < 0)
                return MIN(r, 0);

        router_identify(connection);
        destination.app = generation_route_app(server.generation, route);
        r = upstream_attach(exchange, &destination);
        script_release(&destination.script);
        return r;
}

int router_dispatch(Connection *connection) {
        Exchange *exchange = &connection->exchange;
        if (exchange->config != server.generation->config) {
                /* A reload came while the request waited for a descriptor. */
                config_unref(exchange->config);
                exchange->config = config_ref(server.generation->config);
        }

        const RouteConfig *route = config_find_route(exchange->config, exchange->request.path);
        bool denied = route && route->deny;
        if (!denied && server.hooks.claim) {
                router_identify(connection);
                if (server.hooks.claim(exchange, server.hooks.userdata))
                        return 0;
        }
        if (!route || denied) {
                exchange_answer(exchange, 404, NULL);
                return 0;
        }

        int r = dispatch_to_route(connection, route);
        if (r < 0)
                exchange_forget_response(exchange);
        return r;
}
