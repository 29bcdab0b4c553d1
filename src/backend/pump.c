/* The way of a request through an app: queue, connection, sending, receiving, and what can go wrong. */
#include "backend/pump.h"

#include <sys/wait.h>

#include "base/log.h"
#include "base/value.h"

/* Between attempts while the app's listener is full, or descriptors are short. */
#define CONNECT_DELAY (10 * MSEC)
/* A CGI program's output ends just before its exit, and only the exit tells a crash from an end. */
#define EXIT_PATIENCE (100 * MSEC)

enum {
        READS_PER_TURN = 8,
};

static const AppConfig *pump_config(const Pump *pump) {
        return pump->ticket.app->config;
}

static void pump_finish(Pump *pump) {
        if (pump->ticket.app)
                output_take_lines(&pump->ticket.app->output, &pump->diagnostics, true);
        if (pump->link && pump->reply.reusable && pump->forward.keep_connection && pump->failure == 0 &&
            pump->ticket.state == TICKET_GRANTED && pump->ticket.instance->state == LIFE_RUNNING)
                link_park(TAKE(pump->link), &pump->ticket.instance->pool, pump->target_hash);
        pump->link = link_free(pump->link);
        pump->run = run_let_go(pump->run, !pump->reply.complete);
        ticket_release(&pump->ticket);
        timer_stop(&pump->deadline);
        timer_stop(&pump->delay);
        pump->output_over = true;
        pump->finished = true;
}

void pump_fail(Pump *pump, int status, const char *detail) {
        pump->failure = status;
        pump->detail = detail;
        pump->retry_after = pump->ticket.app ? app_retry_after(pump->ticket.app) : 1;
        pump_finish(pump);
}

void pump_fail_for_lack(Pump *pump, int error) {
        if (error == -ENOMEM) {
                log_errno(error, "cannot pass a request on: %m");
                pump_fail(pump, 503, "The server is out of memory.");
                return;
        }
        log_errno(error, "cannot spool to %s: %m", spool_directory());
        pump_fail(pump, error == -ENOSPC || error == -EDQUOT ? 507 : 500,
                  "The server cannot spool the body.");
}

static int pump_describe_miss(const Pump *pump, int r, Error *error) {
        return error_set(error, r, "%s: %m", address_format(instance_address(pump->ticket.instance)).text);
}

static int pump_open(Pump *pump, Error *error) {
        if (pump->forward.protocol == PROTOCOL_CGI)
                return run_start(pump->ticket.app, &pump->variables, &pump->step, &pump->run, &pump->link,
                                 error);

        Instance *instance = pump->ticket.instance;
        int r = link_connect(&instance->pool, instance_address(instance), pump->repeatable, &pump->step,
                             &pump->link);
        return r < 0 ? pump_describe_miss(pump, r, error) : 0;
}

/* No byte of the request has reached the app. */
static void pump_miss(Pump *pump, int r, const Error *error) {
        pump->link = link_free(pump->link);
        if (pump->ticket.state != TICKET_GRANTED)
                return;
        if ((r == -ECONNREFUSED || r == -ENOENT) && instance_await_listener(pump->ticket.instance)) {
                ticket_requeue(&pump->ticket);
                return;
        }
        app_set_error(pump->ticket.app, "cannot be reached: %s", error->text);
        pump_fail(pump, 502, "The app cannot be reached.");
}

static void pump_connect(Pump *pump) {
        Error error;
        int r = pump_open(pump, &error);
        if (r >= 0) {
                timer_start(&pump->deadline, pump_config(pump)->response_timeout);
        } else if (r == -EAGAIN || r == -EMFILE || r == -ENFILE) {
                timer_start(&pump->delay, CONNECT_DELAY);
        } else if (r == -ENOMEM) {
                pump_fail_for_lack(pump, r);
        } else {
                pump_miss(pump, r, &error);
        }
}

/* A kept connection was closed by the app, or is not free yet. */
static void pump_take_new_connection(Pump *pump) {
        pump->link = link_free(pump->link);
        pump->repeatable = false;
        pump->output_over = false;
        pump->sent = 0;
        reply_release(&pump->reply);
        pump->reply = (Reply){ .protocol = pump->reply.protocol, .to_head = pump->reply.to_head };
        task_post(&pump->step);
}

/* The connection broke, or ended, before the reply did. `error` is 0 for a plain end. */
static void pump_break(Pump *pump, int error) {
        Instance *instance = pump->ticket.instance;
        if (!pump->heard && pump->link->reused) {
                pump_take_new_connection(pump);
        } else if (!pump->heard && error == -ECONNRESET && instance->state != LIFE_RUNNING) {
                pump_fail(pump, 503, "The app has failed.");
        } else {
                if (error < 0)
                        app_set_error(pump->ticket.app, "broke its connection: %s", strerror(-error));
                else
                        app_set_error(pump->ticket.app, "sent %s", pump->reply.problem);
                pump_fail(pump, 502, "The app did not send a valid reply.");
        }
}

static int pump_refill(Pump *pump) {
        char data[PUMP_AHEAD_MAX];
        ssize_t n = spool_read(&pump->upload, data, sizeof(data));
        if (n < 0)
                return (int) n;
        forward_body(&pump->forward, data, (size_t) n, &pump->out);
        if (spool_size(&pump->upload) == 0 && !pump->uploading)
                forward_end(&pump->forward, &pump->out);
        return 0;
}

static void pump_end_output(Pump *pump) {
        link_end_output(pump->link);
        pump->output_over = true;
}

static void pump_send(Pump *pump) {
        while (!pump->output_over) {
                int r = buffer_size(&pump->out) == 0 && spool_size(&pump->upload) > 0 ? pump_refill(pump) : 0;
                if (r < 0 || buffer_error(&pump->out) < 0) {
                        pump_fail_for_lack(pump, r < 0 ? r : -ENOMEM);
                        return;
                }
                size_t size = buffer_size(&pump->out) - pump->sent;
                if (size == 0 && pump->input_ends)
                        pump_end_output(pump);
                if (size == 0)
                        return;

                ssize_t n = link_write(pump->link, buffer_data(&pump->out) + pump->sent, size);
                if (n == -EAGAIN)
                        return;
                if (n == -ESTALE) {
                        pump_take_new_connection(pump);
                        return;
                }
                if (n < 0 && n != -EPIPE && n != -ECONNRESET && !pump->link->written) {
                        /* TCP reports only now that the connection was never made. */
                        Error error;
                        pump_miss(pump, pump_describe_miss(pump, (int) n, &error), &error);
                        return;
                }
                if (n < 0) {
                        /* It may have answered first. Reading tells. */
                        pump->output_over = true;
                        pump->link->readable = true;
                } else if (pump->link->reused) {
                        pump->sent += (size_t) n;
                } else {
                        buffer_consume(&pump->out, (size_t) n);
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

static void pump_take(Pump *pump, const char *data, size_t size) {
        bool had_head = pump->reply.has_head;
        pump->heard = true;
        int r = reply_feed(&pump->reply, data, size, &pump->body.memory, &pump->diagnostics);
        if (buffer_size(&pump->diagnostics) > 0)
                output_take_lines(&pump->ticket.app->output, &pump->diagnostics, false);
        if (pump->reply.has_head && !had_head)
                instance_handle(pump->ticket.instance, LIFE_ANSWERED);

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
        else if (pump->run)
                timer_start(&pump->delay, EXIT_PATIENCE);
}

static void pump_receive(Pump *pump) {
        for (unsigned turn = 0; pump->link && !pump->reply.complete && pump_has_room(pump); turn++) {
                if (turn == READS_PER_TURN) {
                        task_yield(&pump->step);
                        return;
                }
                char data[PUMP_AHEAD_MAX];
                ssize_t n = link_read(pump->link, data, sizeof(data));
                if (n == -EAGAIN)
                        return;
                if (n > 0)
                        pump_take(pump, data, (size_t) n);
                else
                        pump_take_end(pump, (int) n);
        }
}

static void pump_conclude(Pump *pump) {
        Run *run = pump->run;
        if (run && !run->exited && timer_remaining(&pump->delay) != FOREVER)
                return;
        if (run && run->exited && WIFSIGNALED(run->process.status) && pump->reply.length == LENGTH_UNKNOWN) {
                app_set_error(pump->ticket.app, "%s", process_describe_exit(&run->process).text);
                pump_fail(pump, 502, "The app crashed.");
        } else
                pump_finish(pump);
}

void pump_advance(Pump *pump) {
        if (pump->ticket.state == TICKET_GRANTED && !pump->link && timer_remaining(&pump->delay) == FOREVER)
                pump_connect(pump);
        if (pump->link)
                pump_send(pump);
        if (pump->link && pump->ticket.state != TICKET_CUT)
                pump_receive(pump);

        if (pump->finished)
                return;
        if (pump->reply.complete)
                pump_conclude(pump);
        else if (pump->ticket.state == TICKET_CUT)
                pump_fail(pump, 503, "The app was stopped.");
        else if (pump->ticket.state == TICKET_REFUSED && !pump->reply.has_head)
                pump_fail(pump, 503, "The app has failed.");
}

/* How much longer the wait may last, given that its time so far was not all the app's to answer in. */
static Usec pump_extension(const Pump *pump) {
        Usec timeout = pump_config(pump)->response_timeout;
        if (pump->ticket.state == TICKET_WAITING)
                return app_is_coming(pump->ticket.app) ? timeout : 0;
        if (pump->link && pump->uploading && !pump->output_over && buffer_size(&pump->out) == 0)
                return timeout;

        const Instance *instance = pump->ticket.instance;
        if (instance->state == LIFE_STARTING && instance->accepting_since == 0)
                return timeout;
        Usec due = usec_add(instance->accepting_since, timeout);
        return due > loop_now() ? due - loop_now() : 0;
}

static void pump_deadline_expired(Timer *timer) {
        Pump *pump = CONTAINER_OF(timer, Pump, deadline);
        task_post(&pump->step);
        if (pump->ticket.state != TICKET_WAITING && pump->ticket.state != TICKET_GRANTED)
                return;

        Usec extension = pump_extension(pump);
        if (extension > 0) {
                timer_start(timer, extension);
                return;
        }
        ValueText limit = format_span(pump_config(pump)->response_timeout);
        if (pump->link) {
                app_set_error(pump->ticket.app, "did not answer within ResponseTimeoutSec=%s", limit.text);
                pump_fail(pump, 504, "The app did not answer in time.");
        } else {
                app_set_error(pump->ticket.app, "had no room for a request for ResponseTimeoutSec=%s",
                              limit.text);
                pump_fail(pump, 503, "The app is overloaded.");
        }
}

static void pump_delay_expired(Timer *timer) {
        task_post(&CONTAINER_OF(timer, Pump, delay)->step);
}

void pump_init(Pump *pump, void (*step)(Task *task)) {
        pump->step.run = step;
        pump->ticket.wake = &pump->step;
        pump->deadline.expired = pump_deadline_expired;
        pump->delay.expired = pump_delay_expired;
}

void pump_start(Pump *pump, App *app) {
        const Request *request = pump->forward.request;
        Protocol protocol = app->config->protocol;

        /* Only a request that can be sent again may risk a connection that the app is just closing. */
        bool idempotent = request->is_get || request->is_head || streq(request->method, "OPTIONS");
        pump->repeatable = app->config->keep_connections && protocol != PROTOCOL_CGI && idempotent &&
                           request->length == 0 && !request->wants_upgrade;
        /* Nothing in HTTP marks the end of what an app does for a HEAD: many write the body all the same. */
        pump->forward.keep_connection = pump->repeatable && !(request->is_head && protocol == PROTOCOL_HTTP);
        pump->target_hash = pump->forward.keep_connection ? text_hash(request->target) : 0;
        pump->reply = (Reply){
                .protocol = protocol,
                .to_head = request->is_head,
                .may_upgrade = request->wants_upgrade && protocol == PROTOCOL_HTTP,
        };

        Buffer *head = protocol == PROTOCOL_CGI ? &pump->variables : &pump->out;
        forward_head(&pump->forward, head);
        if (buffer_error(head) < 0) {
                pump_fail_for_lack(pump, -ENOMEM);
        } else if (ticket_take(&pump->ticket, app) < 0) {
                log_warning("app %s has MaxQueue=%u requests waiting", app->config->name,
                            app->config->max_queue);
                pump_fail(pump, 503, "The app is overloaded.");
        } else
                timer_start(&pump->deadline, pump_config(pump)->response_timeout);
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
}
