/* Joins an exchange to a pump. */
#include "backend/upstream.h"

#include "backend/pump.h"
#include "proto/target.h"

/* On top of MaxBodySize, so that an app can echo the largest body that it can get. */
#define EARLY_REPLY_SLACK (16 * MIB)

/* A chunked body that takes longer may be a live stream, which its app wants to see as it comes. */
#define STREAM_UPLOAD_AFTER SECOND

typedef struct Upstream {
        Pump pump;
        Exchange *exchange; /* NULL for an orphan */
        Script script;
        App *collecting_for; /* a reference, while the app gets nothing until the body is whole */
        Timer stream_upload;
        bool body_over, responded;
        bool awaits_room, awaits_reply;
        List orphan_link;
} Upstream;

/* A script may work on after the last byte that its client needs. It keeps its place in the app
 * until then. */
static List orphans = { &orphans, &orphans };

static void upstream_free(Upstream *upstream) {
        list_remove(&upstream->orphan_link);
        timer_stop(&upstream->stream_upload);
        pump_release(&upstream->pump);
        script_release(&upstream->script);
        app_unref(upstream->collecting_for);
        free(upstream);
}

static bool upstream_has_head(const Upstream *upstream) {
        const Pump *pump = &upstream->pump;
        return pump->finished || (pump->reply.has_head && !pump->reply.complete);
}

/* Once the app takes no more, the client is kept waiting until there is an answer to give it. */
static bool upstream_can_write(const Upstream *upstream) {
        const Pump *pump = &upstream->pump;
        if (pump->output_over)
                return upstream_has_head(upstream);
        return upstream->collecting_for ||
               (spool_size(&pump->upload) == 0 && buffer_size(&pump->out) < PUMP_AHEAD_MAX);
}

static bool upstream_can_read(const Upstream *upstream) {
        if (!upstream->responded)
                return upstream_has_head(upstream);
        return upstream->pump.finished || spool_size(&upstream->pump.body) > 0;
}

static void upstream_step(Task *task) {
        Upstream *upstream = CONTAINER_OF(task, Upstream, pump.step);
        Pump *pump = &upstream->pump;
        pump_advance(pump);

        if (!upstream->exchange) {
                if (spool_size(&pump->body) > 0)
                        task_yield(task);
                spool_release(&pump->body);
                if (pump->finished)
                        upstream_free(upstream);
        } else if ((upstream->awaits_room && upstream_can_write(upstream)) ||
                   (upstream->awaits_reply && upstream_can_read(upstream)))
                exchange_wake(upstream->exchange);
}

static ssize_t upstream_collect(Upstream *upstream, const char *data, size_t size) {
        Pump *pump = &upstream->pump;
        buffer_append(&pump->upload.memory, data, size);
        int r = buffer_error(&pump->upload.memory);
        if (r >= 0)
                r = spool_spill(&pump->upload);
        if (r >= 0)
                return (ssize_t) size;
        pump_fail_for_lack(pump, r);
        spool_release(&pump->upload);
        return -EPIPE;
}

static ssize_t upstream_write(Exchange *exchange, const char *data, size_t size) {
        Upstream *upstream = exchange->backend;
        Pump *pump = &upstream->pump;
        upstream->awaits_room = size > 0 && !upstream_can_write(upstream);
        if (upstream->awaits_room)
                return -EAGAIN;
        if (pump->output_over)
                return -EPIPE;
        if (upstream->collecting_for)
                return upstream_collect(upstream, data, size);

        if (size > 0)
                forward_body(&pump->forward, data, size, &pump->out);
        else
                pump->input_ends = true;
        task_post(&pump->step);
        return (ssize_t) size;
}

static void upstream_stop_collecting(Upstream *upstream) {
        timer_stop(&upstream->stream_upload);
        if (!upstream->pump.finished)
                pump_start(&upstream->pump, upstream->collecting_for);
        upstream->collecting_for = app_unref(upstream->collecting_for);
}

static void upstream_stream_upload(Timer *timer) {
        Upstream *upstream = CONTAINER_OF(timer, Upstream, stream_upload);
        upstream_stop_collecting(upstream);
        task_post(&upstream->pump.step);
}

static void upstream_end_body(Upstream *upstream) {
        Pump *pump = &upstream->pump;
        upstream->body_over = true;
        upstream->awaits_room = false;
        pump->uploading = false;
        pump->input_ends = pump->forward.protocol == PROTOCOL_CGI;
        if (upstream->collecting_for) {
                pump->forward.length = spool_size(&pump->upload);
                upstream_stop_collecting(upstream);
        }
        if (spool_size(&pump->upload) == 0)
                forward_end(&pump->forward, &pump->out);
        pump_advance(pump);
}

static void buffer_move(Buffer *to, Buffer *from) {
        buffer_release(to);
        *to = *from;
        *from = (Buffer){ 0 };
}

static TicketKind stream_kind(const Response *response) {
        if (response->status == 101)
                return TICKET_TUNNEL;
        return response_is_endless(response) ? TICKET_STREAM : TICKET_DOWNLOAD;
}

static void upstream_give_reply(Upstream *upstream, Response *response) {
        Pump *pump = &upstream->pump;
        response->status = pump->reply.status;
        buffer_move(&response->fields, &pump->reply.fields);
        if (pump->finished && !pump->body.has_file && status_has_body(response->status) &&
            !pump->reply.to_head) {
                response->kind = BODY_BYTES;
                buffer_move(&response->bytes, &pump->body.memory);
                return;
        }

        response->kind = BODY_STREAM;
        response->length = pump->reply.length;
        timer_stop(&pump->deadline);
        buffer_release(&pump->variables);
        if (pump->ticket.kind != TICKET_PROBE)
                pump->ticket.kind = stream_kind(response);
}

static int upstream_respond(Exchange *exchange) {
        Upstream *upstream = exchange->backend;
        Pump *pump = &upstream->pump;
        if (!upstream->body_over)
                upstream_end_body(upstream);
        upstream->awaits_reply = !upstream_has_head(upstream);
        if (upstream->awaits_reply)
                return -EAGAIN;

        upstream->responded = true;
        script_release(&upstream->script);
        if (pump->failure == 503)
                exchange_answer_unavailable(exchange, pump->retry_after, pump->detail);
        else if (pump->failure != 0)
                exchange_answer(exchange, pump->failure, pump->detail);
        else
                upstream_give_reply(upstream, &exchange->response);
        return 0;
}

/* A quiet stream holds no buffer. */
static void upstream_rest(Upstream *upstream) {
        Pump *pump = &upstream->pump;
        spool_release(&pump->body);
        if (buffer_size(&pump->out) == pump->sent) {
                buffer_release(&pump->out);
                pump->sent = 0;
        }
}

static ssize_t upstream_read(Exchange *exchange, char *data, size_t size) {
        Upstream *upstream = exchange->backend;
        Pump *pump = &upstream->pump;
        if (spool_size(&pump->body) == 0) {
                pump_advance(pump);
                if (upstream->awaits_room && upstream_can_write(upstream))
                        exchange_wake(exchange);
        }
        upstream->awaits_reply = !upstream_can_read(upstream);
        if (upstream->awaits_reply) {
                upstream_rest(upstream);
                return -EAGAIN;
        }
        ssize_t n = spool_read(&pump->body, data, size);
        return n == 0 && pump->failure != 0 ? -ECONNABORTED : n;
}

static void upstream_release(Exchange *exchange, bool delivered) {
        Upstream *upstream = exchange->backend;
        Pump *pump = &upstream->pump;
        if (pump_is_tunnel(pump))
                pump_advance(pump); /* the client's last words */
        if (!delivered || pump->finished || pump_is_tunnel(pump)) {
                upstream_free(upstream);
                return;
        }
        upstream->exchange = NULL;
        list_append(&orphans, &upstream->orphan_link);
        timer_start(&pump->deadline, pump->ticket.app->config->response_timeout);
        task_post(&pump->step);
}

static const BackendOps upstream_ops = {
        .write = upstream_write,
        .respond = upstream_respond,
        .read = upstream_read,
        .release = upstream_release,
};

/* Without a file to run, the route's prefix stands for the program and the rest is its PATH_INFO. */
static int script_from_route(Script *script, const RouteConfig *route, const char *path) {
        const char *rest = path_after_prefix(path, route->prefix);
        script->name = strdup(streq(route->prefix, "/") ? "" : route->prefix);
        script->path_info = strdup(rest ? rest : "");
        return script->name && script->path_info ? 0 : -ENOMEM;
}

int upstream_attach(Exchange *exchange, Destination *destination) {
        const Request *request = &exchange->request;
        const RouteConfig *route = destination->route;
        Protocol protocol = destination->app->config->protocol;
        if (protocol != PROTOCOL_HTTP && !destination->script.name &&
            script_from_route(&destination->script, route, request->path) < 0)
                return -ENOMEM;
        /* Unlike calloc(), malloc() takes the block that the last request has freed. */
        Upstream *upstream = malloc(sizeof(Upstream));
        if (!upstream)
                return -ENOMEM;

        *upstream = (Upstream){ .exchange = exchange, .script = destination->script };
        destination->script = (Script){ 0 };
        exchange->ops = &upstream_ops;
        exchange->backend = upstream;

        Pump *pump = &upstream->pump;
        pump_init(pump, upstream_step);
        pump->forward = (Forward){
                .protocol = protocol,
                .request = request,
                .peer = &exchange->peer,
                .strip_prefix = route && route->strip_prefix ? route->prefix : NULL,
                .script = &upstream->script,
                .length = request->length,
                .php = app_config_runs_php(destination->app->config),
        };
        pump->uploading = request->length > 0;
        pump->body_max = usec_add(exchange->config->server.max_body_size, EARLY_REPLY_SLACK);
        pump->ticket.kind = destination->probed ? TICKET_PROBE : TICKET_REQUEST;
        pump->ticket.instance = destination->probed;

        /* A script cannot tell a cut body from a whole one, and a WSGI app reads none that has no length. */
        if (protocol == PROTOCOL_HTTP ? request->length != LENGTH_UNKNOWN : request->length == 0) {
                pump_start(pump, destination->app);
                return 0;
        }
        upstream->collecting_for = app_ref(destination->app);
        upstream->stream_upload.expired = upstream_stream_upload;
        if (protocol == PROTOCOL_HTTP && !destination->app->config->collect_uploads)
                timer_start(&upstream->stream_upload, STREAM_UPLOAD_AFTER);
        return 0;
}

bool upstream_has_failed(const Exchange *exchange) {
        return ((const Upstream *) exchange->backend)->pump.failure != 0;
}

bool upstreams_have_orphans(void) {
        return !list_is_empty(&orphans);
}

void upstreams_close(void) {
        LIST_FOREACH (Upstream, upstream, &orphans, orphan_link)
                upstream_free(upstream);
}
