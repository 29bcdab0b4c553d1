/* The way of a request through an app: queue, connection, sending, receiving, and what can go wrong. */
#include "backend/pump.h"

#include <sys/wait.h>

#include "apps/apache.h"
#include "backend/warn-once.h"
#include "base/log.h"
#include "base/value.h"
#include "proto/fields.h"

/* Between attempts to start a CGI program while descriptors are short. */
#define START_DELAY (10 * MSEC)
/* A CGI program's output ends just before its exit, and only the exit tells a crash from an end. */
#define EXIT_PATIENCE (100 * MSEC)
/* Between looks at whether a worker of php-fpm has taken a request. Each is an eighth longer. */
#define WORKER_POLL_FIRST (10 * MSEC)
#define WORKER_POLL_MAX SECOND

enum {
        READS_PER_TURN = 8,
};

static const AppConfig *pump_config(const Pump *pump) {
        return app_config(pump->ticket.app);
}

static Link *pump_link(const Pump *pump) {
        return pump->ticket.slot.connection;
}

/* A hash for the pool, which learns what an app does after each kind of reply. Many apps write their usual
 * body after a status that has none, and for some clients only, so nothing is learnt from those. */
static uint32_t pump_reply_kind(const Pump *pump) {
        if (!status_has_body(pump->reply.status))
                return REPLY_KIND_UNTRUSTED;
        return pump->target_hash + (uint32_t) pump->reply.status;
}

static bool pump_has_output(const Pump *pump) {
        return buffer_size(&pump->out) > pump->sent;
}

/* Whether both the request and the reply have ended on the connection, and another may follow them. */
static bool pump_leaves_link_clean(const Pump *pump) {
        if (!pump_link(pump) || !pump->reply.reusable || !pump->forward.keep_connection || pump->failure != 0)
                return false;
        if (!pump->ticket.slot.has_effects)
                return true;
        return pump_config(pump)->keep_post_connections && pump->body_over && !pump->output_over &&
               !pump_has_output(pump) && spool_size(&pump->upload) == 0;
}

/* Whether the request may yet have to be sent on another connection. */
static bool pump_may_resend(const Pump *pump) {
        const Link *link = pump_link(pump);
        if (pump->ticket.slot.has_effects)
                return link->awaited_head > 0;
        return link->reused;
}

void pump_finish(Pump *pump) {
        ticket_log_output(&pump->ticket, &pump->diagnostics, true);
        if (pump_leaves_link_clean(pump))
                ticket_park_connection(&pump->ticket, pump_reply_kind(pump));
        /* What a program leaves in the background after a whole reply runs on until the app sleeps. */
        if (pump->script && !pump->reply.complete)
                process_terminate(&pump->script->process, pump_config(pump)->stop_timeout);
        pump->script = child_let_go(pump->script);
        ticket_release(&pump->ticket);
        timer_stop(&pump->deadline);
        timer_stop(&pump->delay);
        pump->output_over = true;
        pump->finished = true;
}

static void pump_fail(Pump *pump, int error, int status, const char *detail) {
        pump->error = error;
        pump->failure = status;
        pump->detail = detail;
        pump->retry_after = ticket_retry_after(&pump->ticket);
        pump_finish(pump);
}

void pump_fail_for_lack(Pump *pump, int error) {
        if (error == -ENOMEM) {
                log_errno(error, "cannot pass a request on: %m");
                pump_fail(pump, error, 503, "The server is out of memory.");
                return;
        }
        log_errno(error, "cannot spool to %s: %m", spool_directory());
        pump_fail(pump, error, error == -ENOSPC || error == -EDQUOT ? 507 : 500,
                  "The server cannot spool the body.");
}

/* It has a safe method, and no body of which its app could get a part. */
static bool request_is_repeatable(const Request *request) {
        return (request->is_get || request->is_head || streq(request->method, "OPTIONS")) &&
               request->length == 0;
}

static bool request_may_share_connection(const Request *request, const AppConfig *config) {
        if (!config->keep_connections || config->protocol == PROTOCOL_CGI || request->wants_upgrade)
                return false;
        return request_is_repeatable(request) || config->keep_post_connections;
}

static int pump_begin(Pump *pump) {
        const Request *request = pump->forward.request;
        const AppConfig *config = pump_config(pump);
        pump->begun = true;

        /* Nothing in HTTP marks the end of what an app does for a HEAD: many write the body all the same. */
        Protocol protocol = config->protocol;
        pump->forward.keep_connection = request_may_share_connection(request, config) &&
                                        !(request->is_head && protocol == PROTOCOL_HTTP);
        pump->target_hash = pump->forward.keep_connection ? text_hash(request->target) : 0;
        pump->reply = (Reply){
                .protocol = protocol,
                .to_head = request->is_head,
                .may_upgrade = request->wants_upgrade && protocol == PROTOCOL_HTTP,
        };

        pump->forward.apache_key = config->is_own_apache ? apache_key() : NULL;
        Buffer *head = protocol == PROTOCOL_CGI ? &pump->variables : &pump->out;
        forward_head(&pump->forward, head);
        if (buffer_error(head) < 0)
                return -ENOMEM;
        if (pump->ticket.slot.has_effects && pump_link(pump) && pump_link(pump)->reused)
                link_await_receipt(pump_link(pump), buffer_size(head));
        if (pump->body_over)
                pump_end_body(pump);
        timer_start(&pump->deadline, config->response_timeout);
        return buffer_error(head);
}

void pump_end_body(Pump *pump) {
        pump->body_over = true;
        pump->uploading = false;
        if (!pump->begun)
                return;
        pump->input_ends = pump->forward.protocol == PROTOCOL_CGI;
        if (spool_size(&pump->upload) == 0)
                forward_end(&pump->forward, &pump->out);
}

static void pump_start_script(Pump *pump) {
        Error error;
        int r = ticket_start_cgi(&pump->ticket, &pump->variables, &pump->script, &error);
        if (r == -EAGAIN || r == -EMFILE || r == -ENFILE) {
                timer_start(&pump->delay, START_DELAY);
        } else if (r == -ENOMEM) {
                pump_fail_for_lack(pump, r);
        } else if (r < 0) {
                app_set_error(pump->ticket.app, "cannot be reached: %s", error.text);
                pump_fail(pump, -EIO, 502, "The app cannot be reached.");
        }
}

/* A kept connection was closed by the app, or is not free yet. A request with a body is still whole in `out`
 * and `upload`. Any other begins anew. */
static void pump_take_new_connection(Pump *pump) {
        ticket_retry(&pump->ticket);
        pump->output_over = false;
        pump->sent = 0;
        if (pump->ticket.slot.has_effects)
                return;
        pump->begun = false;
        pump->heard = false;
        buffer_clear(&pump->out);
        reply_release(&pump->reply);
        pump->reply = (Reply){ 0 };
}

/* The connection broke, or ended, before the reply did. `error` is 0 for a plain end. */
static void pump_break(Pump *pump, int error) {
        /* A hangup makes the instance suspect, so ask before that. */
        bool was_running = pump->ticket.state == TICKET_GRANTED && ticket_instance_is_running(&pump->ticket);

        /* What is no head, on a kept connection, may be the late remains of the reply before. */
        if (!pump->reply.has_head && pump_link(pump)->reused && !pump->ticket.slot.has_effects) {
                if (pump->heard)
                        links_distrust();
                pump_take_new_connection(pump);
        } else if (!pump->heard &&
                   (pump->ticket.state != TICKET_GRANTED || ticket_note_hangup(&pump->ticket) ||
                    (error == -ECONNRESET && !was_running))) {
                /* The instance has the better explanation. */
                pump_fail(pump, -EAGAIN, 503, "The app has failed.");
        } else {
                if (error < 0)
                        app_set_error(pump->ticket.app, "broke its connection: %s", strerror(-error));
                else
                        app_set_error(pump->ticket.app, "sent %s", pump->reply.problem);
                pump_fail(pump, -EBADMSG, 502, "The app did not send a valid reply.");
        }
}

static int pump_refill(Pump *pump) {
        char data[PUMP_AHEAD_MAX];
        ssize_t n = spool_read(&pump->upload, data, sizeof(data));
        if (n < 0)
                return (int) n;
        forward_body(&pump->forward, data, (size_t) n, &pump->out);
        if (spool_size(&pump->upload) == 0 && pump->body_over)
                forward_end(&pump->forward, &pump->out);
        return 0;
}

static void pump_end_output(Pump *pump) {
        link_end_output(pump_link(pump));
        pump->output_over = true;
}

static void pump_send(Pump *pump) {
        while (!pump->output_over) {
                int r = !pump_has_output(pump) && spool_size(&pump->upload) > 0 ? pump_refill(pump) : 0;
                if (r < 0 || buffer_error(&pump->out) < 0) {
                        pump_fail_for_lack(pump, r < 0 ? r : -ENOMEM);
                        return;
                }
                size_t size = buffer_size(&pump->out) - pump->sent;
                if (size == 0 && pump->input_ends)
                        pump_end_output(pump);
                if (size == 0)
                        return;

                ssize_t n = link_write(pump_link(pump), buffer_data(&pump->out) + pump->sent, size);
                if (n == -EAGAIN)
                        return;
                if (n == -ESTALE) {
                        pump_take_new_connection(pump);
                        return;
                }
                if (n < 0 && n != -EPIPE && n != -ECONNRESET && !pump_link(pump)->written) {
                        /* TCP reports only now that the connection was never made. */
                        ticket_note_miss(&pump->ticket, (int) n);
                        return;
                }
                if (n < 0) {
                        /* It may have answered first. Reading tells. */
                        pump->output_over = true;
                        pump_link(pump)->readable = true;
                } else if (pump_may_resend(pump)) {
                        pump->sent += (size_t) n;
                } else {
                        buffer_consume(&pump->out, pump->sent + (size_t) n);
                        pump->sent = 0;
                        if (timer_remaining(&pump->deadline) != FOREVER)
                                timer_start(&pump->deadline, pump_config(pump)->response_timeout);
                }
        }
}

/* A client cannot be answered before its body is over, so an app that answers as it reads must be read too,
 * or each would wait for the other. */
static bool pump_has_room(Pump *pump) {
        uint64_t size = spool_size(&pump->body);
        if (size < PUMP_AHEAD_MAX)
                return true;
        if (pump->uploading && !pump->output_over && size >= pump->body_max) {
                app_set_error(pump->ticket.app, "sent more than %s before it had read the request",
                              format_size(pump->body_max).text);
                pump_end_output(pump);
        }
        return pump->uploading && !pump->output_over;
}

static void pump_report_bad_fields(const Pump *pump) {
        const Buffer *names = &pump->reply.bad_fields;
        const Script *script = pump->forward.script;
        const char *end = buffer_data(names) + buffer_size(names);
        for (const char *name = buffer_data(names); name < end; name = fields_after(name))
                warn_once("app %s: %s sent the malformed field \"%s\", %s", pump_config(pump)->name,
                          script && script->filename ? script->filename : "its program", name,
                          pump->reply.blames_field && fields_after(name) >= end ? "so its answer is 502"
                                                                                : "which is dropped");
}

/* The body has grown from `before` bytes. A tunnel's is all in memory. */
static void pump_follow_frames(Pump *pump, size_t before, bool is_head) {
        const char *protocol = is_head ? fields_get(&pump->reply.fields, "Upgrade") : NULL;
        if (protocol && field_has_token(protocol, "websocket"))
                pump->frames = calloc(1, sizeof(Frames));
        if (pump->frames)
                frames_follow(pump->frames, buffer_data(&pump->body.memory) + before,
                              buffer_size(&pump->body.memory) - before);
}

static void pump_take(Pump *pump, const char *data, size_t size) {
        bool had_head = pump->reply.has_head;
        size_t before = buffer_size(&pump->body.memory);
        pump->heard = true;
        (void) buffer_reserve(&pump->body.memory, size); /* once, and not for each chunk */
        int r = reply_feed(&pump->reply, data, size, &pump->body.memory, &pump->diagnostics);
        if (buffer_size(&pump->diagnostics) > 0)
                ticket_log_output(&pump->ticket, &pump->diagnostics, false);
        bool is_head = pump->reply.has_head && !had_head;
        if (is_head || pump->reply.blames_field)
                pump_report_bad_fields(pump);
        ticket_note_output(&pump->ticket, is_head);
        if (pump->ticket.passive && pump_is_tunnel(pump))
                pump_follow_frames(pump, before, is_head);
        const Request *request = pump->forward.request;
        if (is_head && request && request->host && pump->reply.status / 100 == 2 &&
            !pump->ticket.slot.is_probe)
                app_set_good_host(pump->ticket.app, request->host);

        if (r >= 0 && pump->uploading)
                r = spool_spill(&pump->body);
        if (r == -EBADMSG)
                pump_break(pump, 0);
        else if (r < 0)
                pump_fail_for_lack(pump, r);
}

static void pump_take_end(Pump *pump, int error) {
        /* An app that closes with input unread causes a reset, which says nothing against its reply. */
        if (error == -ECONNRESET && pump->reply.has_head)
                error = 0;
        if (error < 0 || reply_end(&pump->reply) < 0)
                pump_break(pump, error);
        else if (pump->script)
                timer_start(&pump->delay, EXIT_PATIENCE);
}

static void pump_receive(Pump *pump) {
        for (unsigned turn = 0; pump_link(pump) && !pump->reply.complete && pump_has_room(pump); turn++) {
                if (turn == READS_PER_TURN) {
                        task_yield(&pump->step);
                        return;
                }
                char data[PUMP_AHEAD_MAX];
                ssize_t n = link_read(pump_link(pump), data, sizeof(data));
                if (n == -EAGAIN)
                        return;
                if (n > 0)
                        pump_take(pump, data, (size_t) n);
                else if (n == -ESTALE)
                        pump_take_new_connection(pump);
                else
                        pump_take_end(pump, (int) n);
        }
}

static void pump_conclude(Pump *pump) {
        const Child *script = pump->script;
        if (script && !script->exited && timer_remaining(&pump->delay) != FOREVER)
                return;
        if (script && script->exited && WIFSIGNALED(script->process.status) &&
            pump->reply.length == LENGTH_UNKNOWN) {
                app_set_error(pump->ticket.app, "%s", process_describe_exit(&script->process).text);
                pump_fail(pump, -EIO, 502, "The app crashed.");
        } else
                pump_finish(pump);
}

static bool pump_awaits_upload(const Pump *pump) {
        return pump_link(pump) && pump->uploading && !pump->output_over && !pump_has_output(pump);
}

static void pump_take_refusal(Pump *pump) {
        int error = pump->ticket.error;
        if (error == -ENOMEM)
                pump_fail_for_lack(pump, error);
        else if (error == 0 || error == -EAGAIN)
                pump_fail(pump, -EAGAIN, 503, "The app has failed.");
        else
                pump_fail(pump, -EIO, 502, "The app cannot be reached.");
}

/* An event stream or a tunnel is whole wherever it ends. Any other answer must not pass for that. */
static void pump_take_cut(Pump *pump) {
        if (!pump->ticket.passive) {
                pump_fail(pump, -EAGAIN, 503, "The app was stopped.");
        } else if (pump->ticket.kind < TICKET_STREAM) {
                pump_fail(pump, -EAGAIN, 503, PASSIVE_REFUSAL);
                pump->retry_after = PASSIVE_RETRY_AFTER;
        } else {
                if (pump->frames)
                        frames_close(pump->frames, &pump->body.memory);
                pump_finish(pump);
        }
}

static void pump_await_worker(Pump *pump) {
        if (pump->heard || pump_link(pump)->reused || timer_remaining(&pump->delay) != FOREVER)
                return;
        if (pump->worker_poll > 0 && !ticket_ask_for_worker(&pump->ticket))
                return;
        Usec longer = pump->worker_poll + pump->worker_poll / 8;
        pump->worker_poll = MIN(MAX(longer, WORKER_POLL_FIRST), WORKER_POLL_MAX);
        timer_start(&pump->delay, pump->worker_poll);
}

void pump_advance(Pump *pump) {
        Ticket *ticket = &pump->ticket;
        if (ticket->state == TICKET_GRANTED && !pump->begun && pump_begin(pump) < 0)
                pump_fail_for_lack(pump, -ENOMEM);
        else if (ticket->state == TICKET_GRANTED && pump->forward.protocol != pump_config(pump)->protocol)
                pump_fail(pump, -EPROTO, 503, "The app was replaced.");

        if (ticket->state == TICKET_GRANTED && !pump_link(pump) && timer_remaining(&pump->delay) == FOREVER)
                pump_start_script(pump);
        if (ticket->state == TICKET_GRANTED && pump_link(pump))
                pump_send(pump);
        if (pump->begun && pump_link(pump) && ticket->state != TICKET_CUT)
                pump_receive(pump);

        if (pump->finished)
                return;
        if (ticket->state == TICKET_GRANTED && pump_link(pump) && pump_config(pump)->is_own_fpm)
                pump_await_worker(pump);
        ticket->slot.waits_for_client = spool_size(&pump->body) >= PUMP_AHEAD_MAX || pump_awaits_upload(pump);
        if (pump->reply.complete)
                pump_conclude(pump);
        else if (ticket->state == TICKET_CUT)
                pump_take_cut(pump);
        else if (ticket->state == TICKET_REFUSED && !pump->reply.has_head)
                pump_take_refusal(pump);
}

static void pump_deadline_expired(Timer *timer) {
        Pump *pump = CONTAINER_OF(timer, Pump, deadline);
        task_post(&pump->step);
        if (pump->reply.has_head && !pump->forward.request) {
                pump_finish(pump); /* nobody wants the rest */
                return;
        }
        if (pump->ticket.state != TICKET_WAITING && pump->ticket.state != TICKET_GRANTED)
                return;

        Usec timeout = pump_config(pump)->response_timeout;
        Usec extension = pump_awaits_upload(pump) ? timeout : ticket_time_out(&pump->ticket);
        if (extension > 0) {
                timer_start(timer, extension);
        } else if (pump_link(pump)) {
                app_set_error(pump->ticket.app, "did not answer within ResponseTimeoutSec=%s",
                              format_span(timeout).text);
                pump_fail(pump, -ETIMEDOUT, 504, "The app did not answer in time.");
        } else if (ticket_app_is_suspended(&pump->ticket)) {
                pump_fail(pump, -ETIMEDOUT, 503, "The service is paused.");
        } else {
                app_set_error(pump->ticket.app, "had no room for a request for ResponseTimeoutSec=%s",
                              format_span(timeout).text);
                pump_fail(pump, -ETIMEDOUT, 503, "The app is overloaded.");
        }
}

static void pump_delay_expired(Timer *timer) {
        task_post(&CONTAINER_OF(timer, Pump, delay)->step);
}

void pump_init(Pump *pump, void (*step)(Task *task)) {
        pump->step.run = step;
        pump->ticket.wake = &pump->step;
        pump->ticket.forward = &pump->forward;
        pump->deadline.expired = pump_deadline_expired;
        pump->delay.expired = pump_delay_expired;
}

void pump_start(Pump *pump, App *app, Instance *probed) {
        const Request *request = pump->forward.request;
        const AppConfig *config = app_config(app);
        pump->ticket.may_reuse = request_may_share_connection(request, config);
        pump->ticket.slot.has_effects = !request_is_repeatable(request);
        if (probed) {
                ticket_take_for_probe(&pump->ticket, app, probed);
        } else if (ticket_take(&pump->ticket, app) < 0) {
                log_warning("app %s has MaxQueue=%u requests waiting", config->name, config->max_queue);
                pump_fail(pump, -ENOBUFS, 503, "The app is overloaded.");
                return;
        }
        timer_start(&pump->deadline, pump_config(pump)->response_timeout);

        /* So that the body which follows need not wait in `upload`. */
        if (pump->ticket.state == TICKET_GRANTED && config == pump_config(pump) && pump_begin(pump) < 0)
                pump_fail_for_lack(pump, -ENOMEM);
}

void pump_release(Pump *pump) {
        pump_finish(pump);
        task_cancel(&pump->step);
        reply_release(&pump->reply);
        spool_release(&pump->upload);
        spool_release(&pump->body);
        buffer_release(&pump->variables);
        buffer_release(&pump->out);
        buffer_release(&pump->diagnostics);
        free(TAKE(pump->frames));
}
