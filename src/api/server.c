/* The public lull_server: routes, hooks and limits, plugged into the server that `lull serve` runs. */
#include "server/server.h"

#include <limits.h>

#include "api/defer.h"
#include "api/event.h"
#include "api/handler.h"
#include "base/log.h"

#define DEFAULT_WORKERS 4
#define DEFAULT_QUEUE 1024
#define DEFAULT_RESPONSE_TIMEOUT (60 * SECOND)

/* Workers have had DrainTimeoutSec by then. This is for those that were just told of a cut client. */
#define WORKER_STOP_PATIENCE (2 * SECOND)

typedef struct Hook {
        lull_hook function;
        void *userdata;
} Hook;

struct lull_server {
        RouteTree routes;
        Hook hooks[LULL_STAGE_STOP + 1];
        Dispatcher dispatcher;
        bool has_run, running;
        bool stop_failed;
        bool abandoned; /* to a worker that never came back, and may yet */
};

/* The loop and the signals belong to the process, so two servers could not share it. */
static lull_server *the_server;

int lull_server_new(lull_server **server) {
        if (!server)
                return -EINVAL;
        if (the_server)
                return -EBUSY;
        CLEANUP(freep) lull_server *fresh = calloc(1, sizeof(*fresh));
        if (!fresh)
                return -ENOMEM;

        Dispatcher *dispatcher = &fresh->dispatcher;
        int r = mailbox_init(&dispatcher->mailbox);
        if (r >= 0)
                r = event_open();
        if (r < 0) {
                mailbox_release(&dispatcher->mailbox);
                return r;
        }
        holds_init(&dispatcher->holds, &dispatcher->mailbox);
        pool_init(&dispatcher->pool, DEFAULT_WORKERS, DEFAULT_QUEUE);
        list_init(&dispatcher->shared_calls);
        dispatcher->response_timeout = DEFAULT_RESPONSE_TIMEOUT;

        server_block_signals();
        the_server = TAKE(fresh);
        *server = the_server;
        return 0;
}

void lull_server_free(lull_server *server) {
        if (!server || server->abandoned)
                return;
        if (server->running) {
                log_error("lull_server_free() is ignored until lull_server_main() has returned");
                return;
        }
        dispatcher_free_calls(&server->dispatcher);
        pool_release(&server->dispatcher.pool);
        mailbox_release(&server->dispatcher.mailbox);
        route_tree_release(&server->routes);
        event_close();
        free(server);
        the_server = NULL;
}

static int add_route(lull_server *server, const char *method, const char *pattern, Action action) {
        if (!server || !pattern || !action.handler)
                return -EINVAL;
        return route_tree_add(&server->routes, method, pattern, action);
}

int lull_server_route(lull_server *server, const char *method, const char *pattern, lull_handler handler,
                      void *userdata) {
        return add_route(server, method, pattern, (Action){ handler, userdata, .blocking = false });
}

int lull_server_route_blocking(lull_server *server, const char *method, const char *pattern,
                               lull_handler handler, void *userdata) {
        return add_route(server, method, pattern, (Action){ handler, userdata, .blocking = true });
}

int lull_server_set_limit(lull_server *server, lull_limit limit, uint64_t value) {
        if (!server)
                return -EINVAL;
        switch (limit) {
        case LULL_LIMIT_WORKERS:
                if (value < 1 || value > POOL_THREADS_MAX)
                        return -ERANGE;
                server->dispatcher.pool.max_threads = (unsigned) value;
                return 0;
        case LULL_LIMIT_QUEUE:
                if (value > INT_MAX)
                        return -ERANGE;
                server->dispatcher.pool.max_waiting = (unsigned) value;
                return 0;
        case LULL_LIMIT_RESPONSE_MSEC:
                if (value < 1 || value > UINT32_MAX)
                        return -ERANGE;
                server->dispatcher.response_timeout = value * MSEC;
                return 0;
        }
        return -EINVAL;
}

int lull_server_set_hook(lull_server *server, lull_stage stage, lull_hook hook, void *userdata) {
        if (!server || (size_t) stage >= ELEMENTS(server->hooks))
                return -EINVAL;
        server->hooks[stage] = (Hook){ hook, userdata };
        return 0;
}

struct sd_event *lull_server_event(lull_server *server) {
        return server ? event_use() : NULL;
}

int lull_server_hold(lull_server *server) {
        return server ? holds_take(&server->dispatcher.holds) : -EINVAL;
}

int lull_server_release(lull_server *server) {
        return server ? holds_drop(&server->dispatcher.holds) : -EINVAL;
}

static int run_hook(lull_server *server, lull_stage stage, Error *error) {
        static const char *const names[] = {
                [LULL_STAGE_START] = "start",
                [LULL_STAGE_RELOAD] = "reload",
                [LULL_STAGE_DRAIN] = "drain",
                [LULL_STAGE_STOP] = "stop",
        };
        const Hook *hook = &server->hooks[stage];
        const char *reason = NULL;
        int r = hook->function ? hook->function(server, &reason, hook->userdata) : 0;
        if (r >= 0)
                return 0;
        if (reason)
                return error_set(error, r, "the program's %s hook failed: %s", names[stage], reason);
        return error_set(error, r, "the program's %s hook failed: %m", names[stage]);
}

static bool on_claim(Exchange *exchange, void *userdata) {
        lull_server *server = userdata;
        const Request *request = &exchange->request;
        const HandlerRoute *route = route_tree_find(&server->routes, request->method, request->path);
        if (route) {
                handler_attach(&server->dispatcher, route, exchange);
                return true;
        }

        CLEANUP(buffer_release) Buffer allow = { 0 };
        route_tree_list_methods(&server->routes, request->path, &allow);
        if (buffer_size(&allow) == 0)
                return false;
        exchange_answer(exchange, 405, NULL);
        fields_add(&exchange->response.fields, "Allow", buffer_data(&allow));
        return true;
}

static int on_start(void *userdata, Error *error) {
        lull_server *server = userdata;
        Dispatcher *dispatcher = &server->dispatcher;
        holds_start(&dispatcher->holds, getenv("LULL_HOLD"));

        int r = mailbox_start(&dispatcher->mailbox);
        if (r < 0)
                return error_set(error, r, "cannot listen to the program's other threads: %m");
        return run_hook(server, LULL_STAGE_START, error);
}

static int on_reload(void *userdata, Error *error) {
        return run_hook(userdata, LULL_STAGE_RELOAD, error);
}

static void on_drain(void *userdata) {
        lull_server *server = userdata;
        Error error;
        dispatcher_drain(&server->dispatcher);
        if (run_hook(server, LULL_STAGE_DRAIN, &error) < 0)
                log_error("%s", error.text);
}

static void on_leave(void *userdata) {
        lull_server *server = userdata;
        holds_stop(&server->dispatcher.holds);
}

static void on_stop(void *userdata) {
        lull_server *server = userdata;
        Dispatcher *dispatcher = &server->dispatcher;
        holds_stop(&dispatcher->holds);

        /* An idle exit has nothing to drain, but a stop hook may rely on what the drain hook has done. */
        if (!dispatcher->draining)
                on_drain(server);
        unsigned stuck = pool_stop(&dispatcher->pool, WORKER_STOP_PATIENCE);

        /* The loop turns no more, but the last calls are owed their events while the program is whole. */
        mailbox_deliver(&dispatcher->mailbox);

        Error error;
        if (stuck > 0) {
                /* The hook would wait for what those handlers have locked, or free what they use. */
                log_error("%u blocking handler(s) outlasted DrainTimeoutSec; ending without the stop hook",
                          stuck);
                server->abandoned = true;
                server->stop_failed = true;
        } else if (run_hook(server, LULL_STAGE_STOP, &error) < 0) {
                log_error("%s", error.text);
                server->stop_failed = true;
        }
}

int lull_server_main(lull_server *server, int argc, char **argv) {
        if (!server || argc < 1 || !argv || server->has_run) {
                log_error(
                        "lull_server_main() needs a server that has not run yet, and the arguments of main()");
                return EXIT_FAILURE;
        }
        server->has_run = true;
        server->dispatcher.under_lull = getenv("LULL_HOLD") != NULL;

        const ServerHooks hooks = {
                .userdata = server,
                .supervised = server->dispatcher.under_lull,
                .claim = on_claim,
                .start = on_start,
                .reload = on_reload,
                .drain = on_drain,
                .leave = on_leave,
                .stop = on_stop,
        };
        server->running = true;
        int status = server_main(argc, argv, &hooks);
        server->running = false;
        holds_stop(&server->dispatcher.holds);
        mailbox_stop(&server->dispatcher.mailbox);
        return status == EXIT_SUCCESS && server->stop_failed ? EXIT_FAILURE : status;
}
