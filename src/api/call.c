/* A handler as a back end: collects the body, runs the handler and hands its answer to the adapter. */
#include "api/call.h"

#include "base/log.h"

#define SPARE_BYTES_MAX (64 * KIB)

static void on_source_ready(Watch *watch, uint32_t events) {
        watch_stop(watch);
        call_wake(CONTAINER_OF(watch, lull_request, source_watch));
}

static lull_request *call_new(Dispatcher *dispatcher, const HandlerRoute *route, Exchange *exchange) {
        lull_request *call = dispatcher->spare ? TAKE(dispatcher->spare) : calloc(1, sizeof(*call));
        if (!call)
                return NULL;
        call->dispatcher = dispatcher;
        call->route = route;
        call->state = (CallState){ 0 };
        call->response =
                (Response){ .fields = call->response.fields, .bytes = call->response.bytes, .fd = -1 };
        call->source_fd = -1;
        call->client_fd = exchange->client_fd;
        call->exchange = exchange;
        call->dispatched = false;
        call->awaited = false;
        call->source_watch.ready = on_source_ready;
        return call;
}

static void drop_output(lull_request *call) {
        watch_stop(&call->source_watch);
        closep(&call->source_fd);
        closep(&call->response.fd);
        buffer_release(&call->unsent);
}

void call_free(lull_request *call) {
        if (!call)
                return;
        drop_output(call);
        buffer_release(&call->response.fields);
        buffer_release(&call->response.bytes);
        input_release(&call->input);
        free(call);
}

/* Ends a call that was never shared. */
static void call_recycle(lull_request *call) {
        if (call->dispatcher->spare || call->response.bytes.capacity > SPARE_BYTES_MAX) {
                call_free(call);
                return;
        }
        drop_output(call);
        buffer_clear(&call->response.fields);
        buffer_clear(&call->response.bytes);
        input_clear(&call->input);
        call->dispatcher->spare = call;
}

Input *call_input(lull_request *call) {
        /* A shared call has its head already, so only the loop gets to look at the exchange. */
        if (!call->input.has_head)
                (void) input_copy_head(&call->input, call->exchange, call->route,
                                       call->dispatcher->under_lull);
        return &call->input;
}

void call_log(lull_request *call, int level, int code, const char *problem) {
        const Input *input = call_input(call);
        if (code < 0)
                log_format(level, code, "%s %s: %s: %m", input->method, input->path, problem);
        else
                log_format(level, 0, "%s %s: %s", input->method, input->path, problem);
}

void call_changed(lull_request *call) {
        if (call->shared)
                mailbox_post(&call->dispatcher->mailbox, &call->update);
}

void call_wake(lull_request *call) {
        if (call->exchange && call->awaited)
                exchange_wake(call->exchange);
        call->awaited = false;
}

void call_refuse(lull_request *call, int status) {
        call->state.refusal = status;
        call->state.gone = true;
        call_changed(call);
}

void call_conclude(lull_request *call, int result) {
        CallState *state = &call->state;
        if (result < 0 && !(state->gone && result == -ECONNRESET))
                call_log(call, LOG_ERR, result, "the handler failed");
        if (state->gone)
                return;

        if (state->answer == ANSWER_NONE) {
                if (result >= 0)
                        call_log(
                                call, LOG_ERR, 0,
                                "the handler gave no answer; it must call lull_respond(), or defer the request "
                                "and answer before finishing it");
                call_refuse(call, 500);
        } else if (state->answer == ANSWER_STREAMING) {
                state->answer = ANSWER_COMPLETE;
                state->stream_end = result < 0 ? -ECONNABORTED : 0;
                state->gone = result < 0;
        }
}

int call_run_handler(lull_request *call) {
        return call->route->action.handler(call, call->route->action.userdata);
}

void call_handler_returned(lull_request *call, int result) {
        CALL_GUARD(call);
        call->state.running = false;
        if (!call->state.deferred || result < 0)
                call_conclude(call, result);
        call_changed(call);
}

static void dispatch(lull_request *call) {
        call->dispatched = true;
        if (input_error(&call->input) < 0) {
                call_log(call, LOG_ERR, -ENOMEM, "cannot take the body");
                call_refuse(call, 500);
                return;
        }
        call->state.running = true;
        if (call->route->action.blocking)
                call_send_to_worker(call);
        else
                call_handler_returned(call, call_run_handler(call));
}

static ssize_t call_write(Exchange *exchange, const char *data, size_t size) {
        lull_request *call = exchange->backend;
        buffer_append(&call->input.body, data, size);
        return buffer_error(&call->input.body) < 0 ? -EPIPE : (ssize_t) size;
}

static int hand_over(lull_request *call, Exchange *exchange) {
        CALL_GUARD(call);
        if (call->state.refusal != 0) {
                if (call->state.refusal == 503)
                        exchange_answer_unavailable(exchange, 1, NULL);
                else
                        exchange_answer(exchange, call->state.refusal, NULL);
                return 0;
        }
        if (call->state.answer == ANSWER_NONE) {
                call->awaited = true;
                return -EAGAIN;
        }
        /* A swap copies no bytes, and leaves both sides with buffers for the next request. */
        Response empty = exchange->response;
        exchange->response = call->response;
        call->response = empty;
        return 0;
}

static int call_respond(Exchange *exchange) {
        lull_request *call = exchange->backend;
        if (!call->dispatched)
                dispatch(call);
        return hand_over(call, exchange);
}

static ssize_t read_source(lull_request *call, char *data, size_t size) {
        ssize_t n = TEMP_FAILURE_RETRY(read(call->source_fd, data, size));
        if (n >= 0)
                return n;
        if (errno != EAGAIN)
                return negative_errno();
        int r = watch_start(&call->source_watch, call->source_fd, EPOLLIN);
        return r < 0 ? r : -EAGAIN;
}

static ssize_t read_unsent(lull_request *call, char *data, size_t size) {
        size_t n = MIN(size, buffer_size(&call->unsent));
        if (n == 0) {
                /* Thousands of quiet streams should not each keep their largest burst. */
                buffer_release(&call->unsent);
                return call->state.answer == ANSWER_STREAMING ? -EAGAIN : call->state.stream_end;
        }
        memcpy(data, buffer_data(&call->unsent), n);
        buffer_consume(&call->unsent, n);
        if (call->shared && buffer_size(&call->unsent) < STREAM_UNSENT_MAX) {
                pthread_cond_broadcast(&call->room);
                if (call->state.wants_room)
                        call_changed(call);
        }
        return (ssize_t) n;
}

static ssize_t call_read(Exchange *exchange, char *data, size_t size) {
        lull_request *call = exchange->backend;
        CALL_GUARD(call);
        ssize_t n = call->source_fd >= 0 ? read_source(call, data, size) : read_unsent(call, data, size);
        call->awaited = n == -EAGAIN;
        return n;
}

static void call_release(Exchange *exchange, bool delivered) {
        lull_request *call = exchange->backend;
        if (!call->shared) {
                call_recycle(call);
                return;
        }
        CALL_GUARD(call);
        drop_output(call);
        call_orphan(call);
}

void call_begin(Dispatcher *dispatcher, const HandlerRoute *route, Exchange *exchange) {
        static const BackendOps ops = { call_write, call_respond, call_read, call_release };
        lull_request *call = call_new(dispatcher, route, exchange);
        if (!call) {
                log_errno(-ENOMEM, "%s %s: %m", exchange->request.method, exchange->request.path);
                exchange_answer(exchange, 500, NULL);
                return;
        }

        /* With no body to wait for, the call is usually over at once, and one spare serves every client. */
        if (exchange->request.length == 0) {
                dispatch(call);
                if (!call->shared && call->response.kind != BODY_STREAM) {
                        (void) hand_over(call, exchange);
                        call_recycle(call);
                        return;
                }
        }
        exchange->ops = &ops;
        exchange->backend = call;
}
