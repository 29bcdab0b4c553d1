/* Readiness probes: requests that the server makes up, and sends the way of any other. */
#include "server/probe.h"

#include "backend/files.h"
#include "backend/upstream.h"
#include "base/value.h"

/* An app that answers 503 is still warming up. */
#define ASK_AGAIN_AFTER (100 * MSEC)

typedef struct Probe {
        Exchange exchange;
        App *app; /* a reference */
        Instance *instance;
        ProbeDone done;
        Usec deadline;
        Timer again;
        Field fields[2];
        Buffer target, storage;
        List link;
} Probe;

static List probes = { &probes, &probes };

static void probe_free(Probe *probe) {
        list_remove(&probe->link);
        timer_stop(&probe->again);
        exchange_release(&probe->exchange);
        buffer_release(&probe->target);
        buffer_release(&probe->storage);
        app_unref(probe->app);
        free(probe);
}

static void probe_end(Probe *probe, bool passed) {
        App *app = probe->app; /* freed from the loop, if at all */
        ProbeDone done = probe->done;
        probe_free(probe);
        if (done)
                done(app, passed);
}

/* Scripts are found through a route: the one that ReadyPath leads to, else the app's first, with ReadyPath
 * below its prefix. */
static const RouteConfig *probe_choose_route(Probe *probe) {
        const Config *config = probe->app->owner;
        const AppConfig *app = probe->app->config;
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
        buffer_clear(&probe->target);
        if (probe->app->config->protocol != PROTOCOL_HTTP)
                destination.route = probe_choose_route(probe);
        buffer_append_text(&probe->target, probe->app->config->ready_path);

        const char *reason = NULL;
        exchange->config = config_ref(probe->app->owner);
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
        if (r >= 0)
                r = upstream_attach(exchange, &destination);
        script_release(&destination.script);
        return r < 0 ? error_set(error, r, "%m") : 0;
}

static void probe_judge(Probe *probe) {
        const AppConfig *config = probe->app->config;
        int status = probe->exchange.response.status;
        bool failed = upstream_has_failed(&probe->exchange);
        exchange_finish(&probe->exchange, true);

        if (!failed && status == 503 && probe->done && loop_now() < probe->deadline) {
                timer_start(&probe->again, ASK_AGAIN_AFTER);
                return;
        }
        if (!failed && status == 503 && probe->done)
                app_set_error(probe->app, "still answered 503 at ReadyPath=%s after StartTimeoutSec=%s",
                              config->ready_path, format_span(config->start_timeout).text);
        else if (!failed && status >= 500)
                app_set_error(probe->app, "answered %d at ReadyPath=%s", status, config->ready_path);
        probe_end(probe, status < 500);
}

static void probe_advance(Task *task) {
        Probe *probe = CONTAINER_OF(task, Probe, exchange.wake);
        Error error;
        if (!probe->exchange.ops && probe_send(probe, &error) < 0) {
                app_set_error(probe->app, "cannot be asked for ReadyPath=%s: %s",
                              probe->app->config->ready_path, error.text);
                probe_end(probe, false);
        } else if (probe->exchange.ops->respond(&probe->exchange) == 0)
                probe_judge(probe);
}

static void probe_again(Timer *timer) {
        exchange_wake(&CONTAINER_OF(timer, Probe, again)->exchange);
}

static Field field_of(const char *name, const char *value) {
        return (Field){ name, value, strlen(name), strlen(value) };
}

int probe_start(Instance *instance, ProbeDone done) {
        Probe *probe = malloc(sizeof(Probe));
        if (!probe)
                return -ENOMEM;
        *probe = (Probe){
                .exchange = { .peer = { .local = true, .uid = geteuid(), .gid = getegid(), .pid = getpid() },
                              .client_fd = -1,
                              .response.fd = -1,
                              .wake.run = probe_advance },
                .app = app_ref(instance->app),
                .instance = instance,
                .done = done,
                .deadline = usec_add(loop_now(), instance->app->config->start_timeout),
                .again.expired = probe_again,
                .fields = { field_of("Host", "localhost"), field_of("User-Agent", "lull-probe") },
        };
        list_append(&probes, &probe->link);
        exchange_wake(&probe->exchange);
        return 0;
}

void probes_cancel(ProbeDone done) {
        LIST_FOREACH (Probe, probe, &probes, link)
                if (probe->done == done)
                        probe_free(probe);
}
