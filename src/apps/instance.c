/* Carries out the life of an instance. */
#include "apps/instance.h"

#include <stdio.h>

#include "apps/launch.h"
#include "apps/link.h"
#include "base/log.h"
#include "base/value.h"

#define BACKOFF_FIRST (100 * MSEC)
#define BACKOFF_MAX (5 * SECOND)
/* A process that lasted this long has a clean record. */
#define STABLE_AFTER (10 * SECOND)
/* Waiting for a listener adds at most this share of the time that the app has already taken,
 * within bounds. */
#define POLL_SHARE 100
#define POLL_MIN MSEC
#define POLL_MAX (10 * MSEC)

static bool instance_has_process(const Instance *instance) {
        const AppConfig *config = instance->app->config;
        return config->protocol != PROTOCOL_CGI && config->connect.length == 0;
}

bool instance_is_open(const Instance *instance) {
        return (instance->state == LIFE_STARTING || instance->state == LIFE_RUNNING) && instance->bound;
}

bool instance_is_refusing(const Instance *instance) {
        return instance->state == LIFE_FAILING || instance->state == LIFE_BACKING_OFF;
}

const Address *instance_address(const Instance *instance) {
        return instance_has_process(instance) ? &instance->endpoint.address : &instance->app->config->connect;
}

static void instance_poll_soon(Instance *instance) {
        Usec span = MAX((loop_now() - instance->started_at) / POLL_SHARE, POLL_MIN);
        timer_start(&instance->poll, instance->bound ? POLL_MAX : MIN(span, POLL_MAX));
}

static void instance_poll(Timer *timer) {
        Instance *instance = CONTAINER_OF(timer, Instance, poll);
        /* An empty queue shows nothing unless a connection was put in it. */
        if ((instance->bound && instance->active == 0) || !endpoint_is_accepting(&instance->endpoint)) {
                instance_poll_soon(instance);
                return;
        }
        instance->bound = true;
        instance->accepting_since = loop_now();
        if (instance->state == LIFE_RUNNING)
                timer_stop(&instance->timer);
        app_review_soon(instance->app);
}

bool instance_await_listener(Instance *instance) {
        if (!instance_has_process(instance) || instance->endpoint.listener >= 0)
                return false;
        instance->bound = false;
        instance_poll_soon(instance);
        if (instance->state == LIFE_RUNNING && timer_remaining(&instance->timer) == FOREVER)
                timer_start(&instance->timer, instance->app->config->start_timeout);
        return true;
}

static int instance_describe_listener(const Instance *instance, Launch *launch) {
        const Endpoint *endpoint = &instance->endpoint;
        char port[sizeof("65535")];
        switch (instance->app->config->listen) {
        case LISTEN_BY_FDS:
                launch->plan.listener = endpoint->listener;
                return environment_set(&launch->environment, "LISTEN_FDS", "1");
        case LISTEN_BY_STDIN:
                launch->plan.input = endpoint->listener;
                return 0;
        case LISTEN_BY_PATH:
                return environment_set(&launch->environment, "PORT", endpoint->address.local.sun_path);
        case LISTEN_BY_PORT:
                (void) snprintf(port, sizeof(port), "%u", endpoint_port(endpoint));
                return environment_set(&launch->environment, "PORT", port);
        }
        return -EINVAL;
}

static int instance_spawn(Instance *instance, Error *error) {
        App *app = instance->app;
        instance->started_at = loop_now();
        instance->accepting_since = 0;
        app->starts++;

        CLEANUP(launch_release) Launch launch = { 0 };
        int r = launch_prepare(&launch, app, NULL, error);
        if (r >= 0)
                r = endpoint_open(&instance->endpoint, app->config->listen, error);
        if (r < 0)
                return r;
        r = instance_describe_listener(instance, &launch);
        if (r < 0)
                return error_set(error, r, "%m");
        r = launch_start(&launch, app->config->exec_start, &instance->process, error);
        if (r < 0)
                return r;

        log_info("started app %s as process %d", app->config->name, instance->process.pid);
        instance->bound = instance->endpoint.listener >= 0;
        instance_poll_soon(instance);
        return 0;
}

static Usec instance_backoff(const Instance *instance) {
        Usec span = BACKOFF_FIRST;
        for (unsigned i = 1; i < instance->streak && span < BACKOFF_MAX; i++)
                span *= 2;
        return MIN(span, BACKOFF_MAX);
}

/* Returns false if a process should have been started and was not. */
static bool instance_step(Instance *instance, LifeEvent event) {
        App *app = instance->app;
        LifeStep step = life_step(instance->state, event);
        if (step.state != instance->state) {
                instance->state = step.state;
                timer_stop(&instance->timer);
                timer_stop(&instance->poll);
                app_review_soon(app);
        }

        if (step.actions & LIFE_RECORD_FAILURE) {
                instance->failed = true;
                instance->streak++;
                app->failures++;
                app_refuse_tickets(app, instance);
        }
        if (step.actions & LIFE_CLOSE_LISTENER)
                closep(&instance->endpoint.listener);
        if (step.actions & LIFE_TERMINATE) {
                /* Before the signal: a graceful server waits for its idle connections. */
                links_free(&instance->pool);
                process_terminate(&instance->process, app->config->stop_timeout);
        }
        if (step.actions & LIFE_TIME_START)
                timer_start(&instance->timer, app->config->start_timeout);
        if (step.actions & LIFE_TIME_BACKOFF)
                timer_start(&instance->timer, instance_backoff(instance));
        if (step.actions & LIFE_OFFER_RETRY)
                app_offer_retry(instance);

        Error error;
        if (step.actions & LIFE_SPAWN && instance_spawn(instance, &error) < 0) {
                app_set_error(app, "did not start: %s", error.text);
                return false;
        }
        return true;
}

void instance_handle(Instance *instance, LifeEvent event) {
        if (!instance_has_process(instance))
                return;
        if (event == LIFE_ANSWERED && instance->state == LIFE_STARTING) {
                instance->failed = false;
                instance->accepting_since =
                        instance->accepting_since ? instance->accepting_since : loop_now();
        }
        if (!instance_step(instance, event)) {
                instance_step(instance, LIFE_CRASHED);
                instance_step(instance, LIFE_GONE);
        }
        /* The answer came on a connection from before the listener closed. */
        if (event == LIFE_ANSWERED && instance->state == LIFE_RUNNING && !instance->bound)
                (void) instance_await_listener(instance);
}

static void instance_time_up(Timer *timer) {
        Instance *instance = CONTAINER_OF(timer, Instance, timer);
        const AppConfig *config = instance->app->config;
        if (instance->state == LIFE_RUNNING) {
                app_set_error(instance->app,
                              "has closed its listener, and opened none within StartTimeoutSec=%s",
                              format_span(config->start_timeout).text);
                instance_handle(instance, LIFE_CRASHED);
                return;
        }
        if (instance->state != LIFE_STARTING) {
                instance_handle(instance, LIFE_TIME_UP);
                return;
        }
        /* Slow to answer, or never asked, is not the same as slow to start. */
        if (instance->bound && endpoint_is_accepting(&instance->endpoint)) {
                instance_handle(instance, LIFE_ANSWERED);
                return;
        }
        app_set_error(instance->app,
                      "took no connection within StartTimeoutSec=%s; does Listen= fit the program?",
                      format_span(config->start_timeout).text);
        instance_handle(instance, LIFE_TIME_UP);
}

static void instance_exited(Process *process) {
        Instance *instance = CONTAINER_OF(process, Instance, process);
        bool starting = instance->state == LIFE_STARTING;
        if (!starting && (instance->state != LIFE_RUNNING || process->status == 0 ||
                          loop_now() - instance->started_at >= STABLE_AFTER))
                instance->streak = instance->failed ? instance->streak : 0;

        bool crashed = instance->state == LIFE_RUNNING && process->status != 0;
        if (starting || crashed)
                app_set_error(instance->app, "%s%s", process_describe_exit(process).text,
                              starting ? " before it answered" : "");
        if (crashed && instance->streak > 0) {
                instance_handle(instance, LIFE_CRASHED);
                return;
        }
        if (crashed) {
                instance->streak = 1;
                instance->app->failures++;
        }
        instance_handle(instance, LIFE_EXITED);
}

static void instance_gone(Process *process) {
        Instance *instance = CONTAINER_OF(process, Instance, process);
        if (instance->endpoint.listener < 0)
                endpoint_close(&instance->endpoint);
        instance_handle(instance, LIFE_GONE);
}

void instance_init(Instance *instance, App *app) {
        *instance = (Instance){
                .app = app,
                .timer.expired = instance_time_up,
                .poll.expired = instance_poll,
                .process = { .exited = instance_exited, .gone = instance_gone },
                .endpoint.listener = -1,
        };
        list_init(&instance->pool);
        if (!instance_has_process(instance)) {
                instance->state = LIFE_RUNNING;
                instance->bound = true;
        }
}

void instance_release(Instance *instance) {
        timer_stop(&instance->timer);
        timer_stop(&instance->poll);
        links_free(&instance->pool);
        endpoint_close(&instance->endpoint);
}
