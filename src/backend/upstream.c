/* Joins an exchange to a pump. */
#include "backend/upstream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "backend/apache-screen.h"
#include "backend/pump.h"
#include "proto/target.h"

/* On top of MaxBodySize, so that an app can echo the largest body that it can get. */
#define EARLY_REPLY_SLACK (16 * MIB)

/* A chunked body that takes longer may be a live stream, which its app wants to see as it comes. */
#define STREAM_UPLOAD_AFTER SECOND

/* A reply that is whole by then is sent with its length and in one write, however its app has framed it. */
#define GATHER_REPLY_FOR (10 * MSEC)

/* An app that goes on sending what nobody will get is most likely sending a stream. */
#define ORPHAN_OUTPUT_MAX MIB
#define HEAD_PATIENCE SECOND
#define KEEP_ALIVE_PROBES 4

typedef struct Upstream {
        Pump pump;
        Exchange *exchange; /* NULL for an orphan */
        Script script;
        void (*route_anew)(Exchange *exchange); /* NULL for a probe */
        bool lacks_destination;                 /* the router has answered it, or is being asked */
        App *collecting_for; /* a reference, while the app gets nothing until the body is whole */
        Timer stream_upload;
        Timer gather;
        bool gathering_began;
        bool responded;
        bool awaits_room, awaits_reply;
        List link; /* in `attached` or `orphans` */
        uint64_t discarded;
        bool earlier; /* it was an orphan at the last mark */
} Upstream;

static List attached = { &attached, &attached }; /* oldest first */

/* An app may work on after its client has left, or has had the last byte that it needs. The request keeps its
 * place in the app until then. */
static List orphans = { &orphans, &orphans };

static void upstream_free(Upstream *upstream) {
        list_remove(&upstream->link);
        timer_stop(&upstream->stream_upload);
        timer_stop(&upstream->gather);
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
        if (!pump->begun && !upstream->collecting_for)
                return spool_size(&pump->upload) < PUMP_AHEAD_MAX / 2;
        return upstream->collecting_for ||
               (spool_size(&pump->upload) == 0 && buffer_size(&pump->out) < PUMP_AHEAD_MAX);
}

static bool reply_is_event_stream(const Reply *reply) {
        Response view = { reply->status, reply->fields, BODY_STREAM, .length = reply->length };
        return reply->has_head && response_is_endless(&view);
}

static bool reply_is_worth_gathering(const Reply *reply) {
        const char *buffering = fields_get(&reply->fields, "X-Accel-Buffering");
        return (reply->length <= PUMP_AHEAD_MAX || reply->length == LENGTH_UNKNOWN) &&
               !reply_is_event_stream(reply) && !(buffering && strcaseeq(buffering, "no"));
}

static void upstream_stop_gathering(Timer *timer) {
        task_post(&CONTAINER_OF(timer, Upstream, gather)->pump.step);
}

static bool upstream_can_respond(Upstream *upstream) {
        const Pump *pump = &upstream->pump;
        if (pump->finished || !upstream_has_head(upstream))
                return pump->finished;
        if (!upstream->gathering_began && reply_is_worth_gathering(&pump->reply)) {
                upstream->gather.expired = upstream_stop_gathering;
                timer_start(&upstream->gather, GATHER_REPLY_FOR);
        }
        upstream->gathering_began = true;
        return timer_remaining(&upstream->gather) == FOREVER || spool_size(&pump->body) >= PUMP_AHEAD_MAX;
}

static bool upstream_can_read(Upstream *upstream) {
        if (!upstream->responded)
                return upstream_can_respond(upstream);
        return upstream->pump.finished || spool_size(&upstream->pump.body) > 0;
}

/* No app has seen a byte of it, and its body so far is in the spool, so it can still go anywhere. */
static void upstream_route_anew(Upstream *upstream) {
        upstream->pump.ticket.has_moved = false;
        upstream->lacks_destination = true;
        upstream->collecting_for = app_unref(upstream->collecting_for);
        timer_stop(&upstream->stream_upload);
        upstream->route_anew(upstream->exchange);
        if (upstream->lacks_destination)
                pump_finish(&upstream->pump);
        task_post(&upstream->pump.step);
}

static void upstream_advance(Upstream *upstream) {
        Pump *pump = &upstream->pump;
        if (pump->ticket.has_moved && !pump->begun && !pump->finished)
                upstream_route_anew(upstream);
        pump_advance(pump);
}

static void upstream_step(Task *task) {
        Upstream *upstream = CONTAINER_OF(task, Upstream, pump.step);
        Pump *pump = &upstream->pump;
        upstream_advance(upstream);

        if (!upstream->exchange) {
                if (spool_size(&pump->body) > 0)
                        task_yield(task);
                upstream->discarded += spool_size(&pump->body);
                spool_release(&pump->body);
                if (pump->finished || upstream->discarded > ORPHAN_OUTPUT_MAX ||
                    reply_is_event_stream(&pump->reply))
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
        if (upstream->collecting_for || !pump->begun)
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
                pump_start(&upstream->pump, upstream->collecting_for, NULL);
        upstream->collecting_for = app_unref(upstream->collecting_for);
}

static void upstream_stream_upload(Timer *timer) {
        Upstream *upstream = CONTAINER_OF(timer, Upstream, stream_upload);
        upstream_stop_collecting(upstream);
        task_post(&upstream->pump.step);
}

static void upstream_end_body(Upstream *upstream) {
        Pump *pump = &upstream->pump;
        upstream->awaits_room = false;
        pump_end_body(pump);
        if (upstream->collecting_for) {
                pump->forward.length = spool_size(&pump->upload);
                upstream_stop_collecting(upstream);
        }
        upstream_advance(upstream);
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

/* A TCP client that loses its network sends no FIN, and would keep a quiet stream's app awake for ever. */
static void watch_for_vanishing(const Exchange *exchange) {
        Usec timeout = exchange->config->server.transfer_timeout;
        if (exchange->peer.local || timeout == FOREVER)
                return;
        int limit = (int) (MIN(timeout, 3600 * SECOND) / MSEC);
        int interval = MAX(limit / (int) (SECOND / MSEC) / KEEP_ALIVE_PROBES, 1);
        (void) setsockopt(exchange->client_fd, IPPROTO_TCP, TCP_KEEPIDLE, &interval, sizeof(int));
        (void) setsockopt(exchange->client_fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof(int));
        (void) setsockopt(exchange->client_fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof(int));
        (void) setsockopt(exchange->client_fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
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
        ticket_set_kind(&pump->ticket, stream_kind(response));
        response->closes = pump->ticket.passive && pump->ticket.kind == TICKET_STREAM;
        if (response_length(response) == LENGTH_UNKNOWN || pump_is_tunnel(pump))
                watch_for_vanishing(upstream->exchange);
}

static void upstream_give_screened_reply(Upstream *upstream, Exchange *exchange) {
        Pump *pump = &upstream->pump;
        int r = apache_screen_reply(exchange->config, exchange->request.path, pump->reply.status,
                                    &pump->reply.fields);
        if (r < 0)
                exchange_answer_unavailable(exchange, 1, NULL);
        else if (r > 0)
                exchange_answer(exchange, 404, NULL);
        else
                upstream_give_reply(upstream, &exchange->response);
}

static int upstream_respond(Exchange *exchange) {
        Upstream *upstream = exchange->backend;
        Pump *pump = &upstream->pump;
        if (!pump->body_over)
                upstream_end_body(upstream);
        upstream->awaits_reply = !upstream_can_respond(upstream);
        if (upstream->awaits_reply)
                return -EAGAIN;

        upstream->responded = true;
        script_release(&upstream->script);
        if (upstream->lacks_destination)
                return 0;
        if (pump->failure == 503)
                exchange_answer_unavailable(exchange, pump->retry_after, pump->detail);
        else if (pump->failure != 0)
                exchange_answer(exchange, pump->failure, pump->detail);
        else if (pump->forward.apache_key && !pump->ticket.slot.is_probe)
                upstream_give_screened_reply(upstream, exchange);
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

/* To close the connection would not stop most apps, only hide their work. A request with a safe method may be
 * cut all the same, and its app can then save itself the trouble. */
static bool pump_outlives_client(const Pump *pump) {
        const Ticket *ticket = &pump->ticket;
        return ticket->state == TICKET_GRANTED && ticket->slot.has_effects && pump->begun &&
               pump->body_over && !ticket_instance_is_frozen(ticket);
}

static void upstream_release(Exchange *exchange, bool delivered) {
        Upstream *upstream = exchange->backend;
        Pump *pump = &upstream->pump;
        if (pump_is_tunnel(pump))
                pump_advance(pump); /* the client's last words */
        if (exchange->cut_by_stop)
                ticket_take_back(&pump->ticket);
        if (pump->finished || pump->ticket.kind >= TICKET_STREAM || pump_is_tunnel(pump) ||
            !(delivered ? pump->reply.has_head : pump_outlives_client(pump))) {
                upstream_free(upstream);
                return;
        }

        upstream->exchange = NULL;
        pump->forward.request = NULL;
        list_remove(&upstream->link);
        list_append(&orphans, &upstream->link);
        Usec timeout = app_config(pump->ticket.app)->response_timeout;
        if (pump->reply.has_head)
                timer_start(&pump->deadline, pump->reply.to_head ? MIN(timeout, HEAD_PATIENCE) : timeout);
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

static Upstream *upstream_new(Exchange *exchange) {
        /* Unlike calloc(), malloc() takes the block that the last request has freed. */
        Upstream *upstream = malloc(sizeof(Upstream));
        if (!upstream)
                return NULL;
        *upstream = (Upstream){ .exchange = exchange, .stream_upload.expired = upstream_stream_upload };
        list_append(&attached, &upstream->link);
        pump_init(&upstream->pump, upstream_step);
        upstream->pump.uploading = exchange->request.length > 0;
        exchange->ops = &upstream_ops;
        exchange->backend = upstream;
        return upstream;
}

/* A script cannot tell a cut body from a whole one, and a WSGI app reads none that has no length. */
static void upstream_start(Upstream *upstream, const Destination *destination) {
        Pump *pump = &upstream->pump;
        const AppConfig *config = app_config(destination->app);
        bool runs_scripts = config->protocol != PROTOCOL_HTTP || config->is_own_apache;
        bool collects = pump->uploading && (runs_scripts || pump->forward.length == LENGTH_UNKNOWN);

        /* One that is routed anew keeps its place in the queue, if that is still the right one. */
        if (!collects && pump->ticket.passive == destination->passive &&
            ticket_leads_to(&pump->ticket, destination->app))
                return;
        ticket_release(&pump->ticket);
        pump->ticket.passive = destination->passive;
        if (!collects) {
                pump_start(pump, destination->app, destination->probed);
                return;
        }
        upstream->collecting_for = app_ref(destination->app);
        if (!runs_scripts && !config->collect_uploads)
                timer_start(&upstream->stream_upload, STREAM_UPLOAD_AFTER);
}

int upstream_attach(Exchange *exchange, Destination *destination) {
        const Request *request = &exchange->request;
        const RouteConfig *route = destination->route;
        const AppConfig *config = app_config(destination->app);
        if (config->protocol != PROTOCOL_HTTP && !destination->script.name &&
            script_from_route(&destination->script, route, request->path) < 0)
                return -ENOMEM;
        Upstream *upstream = upstream_is_attached(exchange) ? exchange->backend : upstream_new(exchange);
        if (!upstream)
                return -ENOMEM;

        script_release(&upstream->script);
        upstream->script = destination->script;
        destination->script = (Script){ 0 };
        upstream->route_anew = destination->route_anew;
        upstream->lacks_destination = false;

        Pump *pump = &upstream->pump;
        bool is_collected = pump->body_over && request->length == LENGTH_UNKNOWN;
        pump->forward = (Forward){
                .protocol = config->protocol,
                .request = request,
                .peer = &exchange->peer,
                .strip_prefix = route && route->strip_prefix ? route->prefix : NULL,
                .script = &upstream->script,
                .length = is_collected ? spool_size(&pump->upload) : request->length,
                .php = app_config_runs_php(config),
        };
        pump->body_max = usec_add(exchange->config->server.max_body_size, EARLY_REPLY_SLACK);
        upstream_start(upstream, destination);
        return 0;
}

void upstreams_route_anew(void) {
        LIST_FOREACH (Upstream, upstream, &attached, link) {
                const Pump *pump = &upstream->pump;
                bool waits = upstream->collecting_for || pump->ticket.state == TICKET_WAITING;
                if (waits && !pump->begun && !pump->finished && upstream->route_anew)
                        upstream_route_anew(upstream);
        }
}

int upstream_error(const Exchange *exchange) {
        return ((const Upstream *) exchange->backend)->pump.error;
}

void upstreams_mark_orphans(void) {
        LIST_FOREACH (Upstream, upstream, &orphans, link)
                upstream->earlier = true;
}

bool upstreams_have_earlier_orphans(void) {
        const Upstream *oldest = LIST_FIRST(Upstream, &orphans, link);
        return oldest && oldest->earlier;
}

bool upstream_is_attached(const Exchange *exchange) {
        return exchange->ops == &upstream_ops;
}

bool upstreams_have_orphans(void) {
        return !list_is_empty(&orphans);
}

void upstreams_close(void) {
        LIST_FOREACH (Upstream, upstream, &orphans, link)
                upstream_free(upstream);
}
