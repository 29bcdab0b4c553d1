/* A handler as a back end: collects the body, runs the handler and hands its answer to the exchange. */
#include "api/handler.h"

#include "api/defer.h"
#include "base/log.h"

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
        call_drop_output(call);
        call_orphan(call);
}

void handler_attach(Dispatcher *dispatcher, const HandlerRoute *route, Exchange *exchange) {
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
