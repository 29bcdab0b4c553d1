/* The life and the state of a call. */
#include "api/call.h"

#include "base/log.h"

#define SPARE_BYTES_MAX (64 * KIB)

static void on_source_ready(Watch *watch, uint32_t events) {
        watch_stop(watch);
        call_wake(CONTAINER_OF(watch, lull_request, source_watch));
}

lull_request *call_new(Dispatcher *dispatcher, const HandlerRoute *route, Exchange *exchange) {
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

void call_drop_output(lull_request *call) {
        watch_stop(&call->source_watch);
        closep(&call->source_fd);
        closep(&call->response.fd);
        buffer_release(&call->unsent);
}

void call_free(lull_request *call) {
        if (!call)
                return;
        call_drop_output(call);
        buffer_release(&call->response.fields);
        buffer_release(&call->response.bytes);
        input_release(&call->input);
        free(call);
}

void call_recycle(lull_request *call) {
        if (call->dispatcher->spare || call->response.bytes.capacity > SPARE_BYTES_MAX) {
                call_free(call);
                return;
        }
        call_drop_output(call);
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
