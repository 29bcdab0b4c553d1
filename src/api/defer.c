/* Shared calls: those that are deferred or run on a worker, and so may outlive their exchange. */
#include "api/defer.h"

#include "base/log.h"

static CallState snapshot(lull_request *call) {
        CALL_GUARD(call);
        return call->state;
}

static void set_holding(lull_request *call, bool holding) {
        if (call->holding != holding)
                holds_count_request(&call->dispatcher->holds, holding);
        call->holding = holding;
}

/* Until its answer is complete, a call's connection keeps the server. A hold on top of that would let
 * requests that overlap put off a stop for ever. */
static void hold_if_work_outlasts_exchange(lull_request *call, const CallState *state) {
        bool working = state->running || (state->deferred && !state->finished);
        if (working && !call->overdue && (!call->exchange || state->answer == ANSWER_COMPLETE))
                set_holding(call, true);
}

static void destroy(lull_request *call) {
        if (call->state.callback)
                call->state.callback(call, LULL_EVENT_FREE, call->state.userdata);
        mailbox_cancel(&call->dispatcher->mailbox, &call->update);
        timer_stop(&call->timer);
        list_remove(&call->link);
        set_holding(call, false);
        pthread_cond_destroy(&call->room);
        pthread_mutex_destroy(&call->lock);
        call_free(call);
}

/* Picks the event that the program is owed next, and counts it as told. */
static bool take_event(lull_request *call, lull_event *event) {
        CALL_GUARD(call);
        CallState *state = &call->state;
        if (!state->callback || state->running || state->finished || call->told_gone)
                return false;

        if (state->gone) {
                call->told_gone = true;
                *event = LULL_EVENT_GONE;
        } else if (call->dispatcher->draining && !call->told_drain) {
                call->told_drain = true;
                *event = LULL_EVENT_DRAIN;
        } else if (state->wants_room && buffer_size(&call->unsent) < STREAM_UNSENT_MAX) {
                state->wants_room = false;
                *event = LULL_EVENT_WRITABLE;
        } else
                return false;
        return true;
}

/* Takes the call out of the workers' queue if it is still there. */
static bool withdraw(lull_request *call) {
        if (!pool_withdraw(&call->dispatcher->pool, &call->job))
                return false;
        CALL_GUARD(call);
        call->state.running = false;
        return true;
}

static void on_update(Task *task) {
        lull_request *call = CONTAINER_OF(task, lull_request, update);
        for (lull_event event; take_event(call, &event);)
                call->state.callback(call, event, call->state.userdata);

        CallState state = snapshot(call);
        hold_if_work_outlasts_exchange(call, &state);
        if (state.answer != ANSWER_NONE || state.refusal != 0)
                call_wake(call);
        if (call->exchange || state.running)
                return;
        if (!state.deferred || state.finished)
                destroy(call);
        else if (call->overdue && call->holding) {
                call_log(call, LOG_WARNING, 0,
                         "the deferred request is long over but was not given to lull_request_finish()");
                set_holding(call, false);
        }
}

/* Limits two waits in turn: for the answer, and after the exchange for lull_request_finish(). */
static void on_timeout(Timer *timer) {
        lull_request *call = CONTAINER_OF(timer, lull_request, timer);
        bool queued = withdraw(call);

        CALL_GUARD(call);
        call->overdue = !call->exchange;
        call_changed(call);
        if (call->state.answer != ANSWER_NONE || call->state.gone)
                return;
        call_log(call, LOG_ERR, 0,
                 queued ? "no worker came free within LULL_LIMIT_RESPONSE_MSEC"
                        : "the handler gave no answer within LULL_LIMIT_RESPONSE_MSEC");
        call_refuse(call, queued ? 503 : 500);
}

static int share(lull_request *call) {
        int r = input_error(call_input(call));
        if (r < 0)
                return r;
        pthread_mutex_init(&call->lock, NULL);
        pthread_cond_init(&call->room, NULL);
        call->update.run = on_update;
        call->timer.expired = on_timeout;
        call->shared = true;

        list_append(&call->dispatcher->shared_calls, &call->link);
        timer_start(&call->timer, call->dispatcher->response_timeout);
        return 0;
}

void call_orphan(lull_request *call) {
        call->exchange = NULL;
        if (call->state.running && pool_withdraw(&call->dispatcher->pool, &call->job))
                call->state.running = false;
        if (call->state.answer != ANSWER_COMPLETE)
                call->state.gone = true;
        hold_if_work_outlasts_exchange(call, &call->state);
        holds_publish(&call->dispatcher->holds); /* one that was taken before the answer */
        pthread_cond_broadcast(&call->room);
        timer_start(&call->timer, call->dispatcher->response_timeout);
        call_changed(call);
}

static void on_job(Job *job) {
        lull_request *call = CONTAINER_OF(job, lull_request, job);
        call->worker = pthread_self();
        call->job_result = call_run_handler(call);
}

static void on_job_done(Job *job) {
        lull_request *call = CONTAINER_OF(job, lull_request, job);
        call_handler_returned(call, call->job_result);
}

void call_send_to_worker(lull_request *call) {
        call->job = (Job){ .run = on_job, .done = on_job_done };
        int r = share(call);
        if (r >= 0)
                r = pool_submit(&call->dispatcher->pool, &call->job);
        if (r >= 0)
                return;

        CALL_GUARD(call);
        call->state.running = false;
        if (r == -ENOBUFS)
                call_log(call, LOG_WARNING, 0, "every worker is busy and LULL_LIMIT_QUEUE is reached");
        else
                call_log(call, LOG_ERR, r, "cannot start a worker");
        call_refuse(call, 503);
}

void dispatcher_drain(Dispatcher *dispatcher) {
        dispatcher->draining = true;
        LIST_FOREACH (lull_request, call, &dispatcher->shared_calls, link)
                call_changed(call);
}

void dispatcher_free_calls(Dispatcher *dispatcher) {
        while (!list_is_empty(&dispatcher->shared_calls)) {
                lull_request *call = LIST_FIRST(lull_request, &dispatcher->shared_calls, link);
                call->state.finished = true;
                destroy(call);
        }
        call_free(TAKE(dispatcher->spare));
}

int lull_request_defer(lull_request *request, lull_callback callback, void *userdata) {
        if (!request)
                return -EINVAL;
        if (!request->shared) {
                int r = request->state.running ? share(request) : -EINVAL;
                if (r < 0)
                        return r;
        }

        CALL_GUARD(request);
        if (request->state.deferred)
                return -EALREADY;
        request->state.deferred = true;
        request->state.callback = callback;
        request->state.userdata = userdata;
        return 0;
}

int lull_request_finish(lull_request *request, int result) {
        if (!request)
                return -EINVAL;
        CALL_GUARD(request);
        if (!request->state.deferred)
                return -EINVAL;
        if (request->state.finished)
                return -EALREADY;
        request->state.finished = true;
        call_conclude(request, result);
        call_changed(request);
        return 0;
}
