/* Readiness probes: requests that the server makes up, and sends the way of any other. */
#include "server/probe.h"

#include "backend/files.h"
#include "backend/upstream.h"

typedef struct Probe {
        Exchange exchange;
        App *app; /* a reference */
        Instance *instance;
        int result; /* 0 unless it could not be sent */
        char *host;
        Field fields[2];
        Buffer target, storage;
        List link;
} Probe;

static List probes = { &probes, &probes };

static void probe_free(Probe *probe) {
        list_remove(&probe->link);
        exchange_release(&probe->exchange);
        buffer_release(&probe->target);
        buffer_release(&probe->storage);
        app_unref(probe->app);
        free(probe->host);
        free(probe);
}

/* Scripts are found through a route: the one that ReadyPath leads to, else the app's first, with ReadyPath
 * below its prefix. */
static const RouteConfig *probe_choose_route(Probe *probe) {
        const Config *config = app_owner(probe->app);
        const AppConfig *app = app_config(probe->app);
        CLEANUP(freep) char *path = strndup(app->ready_path, strcspn(app->ready_path, "?"));
        const RouteConfig *route = path ? config_find_route(config, path) : NULL;
        if (route && route->app == app)
                return route;
        for (route = config->routes; route < config->routes + config->n_routes; route++)
                if (route->app == app) {
                        buffer_append_text(&probe->target, streq(route->prefix, "/") ? "" : route->prefix);
                        return route;
                }
        static const RouteConfig unrouted = { .prefix = "/" };
        return &unrouted;
}

static int probe_send(Probe *probe, Error *error) {
        Exchange *exchange = &probe->exchange;
        Destination destination = { .app = probe->app, .probed = probe->instance };
        const AppConfig *config = app_config(probe->app);
        if (config->protocol != PROTOCOL_HTTP)
                destination.route = probe_choose_route(probe);
        buffer_append_text(&probe->target, config->ready_path);

        const char *reason = NULL;
        exchange->config = config_ref(app_owner(probe->app));
        exchange->request = (Request){
                .method = "GET",
                .target = buffer_data(&probe->target),
                .fields = probe->fields,
                .n_fields = ELEMENTS(probe->fields),
        };
        if (request_check(&exchange->request, &probe->storage, &reason) != 0)
                return error_set(error, -EINVAL, "%s", reason);

        int r = 0;
        if (destination.route && destination.route->root) {
                r = files_serve(exchange, destination.route, &destination.script);
                exchange_forget_response(exchange); /* a file would prove nothing of the app */
        }
        bool needs_script =
                destination.route && config->protocol == PROTOCOL_CGI &&
                (!config->exec_start[0] || (destination.route->root && destination.route->scripts[0]));
        if (r >= 0 && needs_script && !destination.script.name)
                r = -ENOENT;
        if (r >= 0)
                r = upstream_attach(exchange, &destination);
        script_release(&destination.script);
        return r < 0 ? error_set(error, r, "%m") : 0;
}

static void probe_advance(Task *task) {
        Probe *probe = CONTAINER_OF(task, Probe, exchange.wake);
        Exchange *exchange = &probe->exchange;
        if (probe->result == 0 && exchange->ops->respond(exchange) != 0)
                return;
        if (probe->result == 0)
                probe->result =
                        upstream_error(exchange) < 0 ? upstream_error(exchange) : exchange->response.status;
        exchange_finish(exchange, true);
        app_take_probe_result(probe->app, probe->instance, probe->result);
        probe_free(probe);
}

static Field field_of(const char *name, const char *value) {
        return (Field){ name, value, strlen(name), strlen(value) };
}

int probe_start(App *app, Instance *instance) {
        CLEANUP(freep) char *host = strdup(app_probe_host(app));
        Probe *probe = host ? malloc(sizeof(Probe)) : NULL;
        if (!probe)
                return -ENOMEM;
        *probe = (Probe){
                .exchange = { .peer = { .local = true, .uid = geteuid(), .gid = getegid(), .pid = getpid() },
                              .client_fd = -1,
                              .response.fd = -1,
                              .wake.run = probe_advance },
                .app = app_ref(app),
                .instance = instance,
                .fields = { field_of("Host", host), field_of("User-Agent", "lull-probe") },
        };
        probe->host = TAKE(host);
        list_append(&probes, &probe->link);

        Error error;
        probe->result = probe_send(probe, &error);
        if (probe->result < 0 && probe->result != -ENOENT)
                app_set_error(app, "cannot be asked for ReadyPath=%s: %s", app_config(app)->ready_path,
                              error.text);
        exchange_wake(&probe->exchange);
        return 0;
}

void probes_cancel(void) {
        LIST_FOREACH (Probe, probe, &probes, link)
                probe_free(probe);
}
