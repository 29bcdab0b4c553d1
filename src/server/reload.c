/* The steps of a reload. */
#include "server/reload.h"

#include "base/log.h"
#include "config/environment-file.h"
#include "http/http.h"
#include "routing/router.h"
#include "server/state.h"

/* Apps that overlap are proved first, so that their failure costs those with Replace=stop-first nothing. */
typedef enum Step {
        STEP_NONE,
        STEP_LOAD,
        STEP_PROVE_BESIDE,
        STEP_STOP_OLD,
        STEP_PROVE_INSTEAD,
} Step;

static void reload_advance(Task *task);

static struct {
        Step step;
        Task task;
        bool keep_apps;
        void (*done)(const char *problem);
        Generation *next;
} reload = { .task.run = reload_advance };

int reload_read_config(Config **result, Error *error) {
        CLEANUP(config_unrefp) Config *config = NULL;
        int r = config_load(server.config_path, &config, error);
        if (r < 0)
                return r;

        bool restricted = access_is_restricted(&config->server);
        for (size_t i = 0; i < server.sockets.n_listeners && !restricted; i++) {
                const Address *address = &server.sockets.listeners[i].address;
                if (address_is_abstract(address))
                        return error_set(
                                error, -EINVAL,
                                "the abstract socket %s has no owner or mode, so anyone could connect; "
                                "set AllowUsers= or AllowGroups= in [Server]",
                                address_format(address).text);
        }

        CLEANUP(buffer_release) Buffer warnings = { 0 };
        environment_collect_warnings(config, &warnings);
        log_lines(LOG_WARNING, buffer_data(&warnings));
        *result = TAKE(config);
        return 0;
}

static App *predecessor_of(const App *app) {
        return generation_find_app(server.generation, app_config(app)->name);
}

static bool app_must_wait(const App *app) {
        const App *predecessor = predecessor_of(app);
        return app_config(app)->replace == REPLACE_STOP_FIRST && predecessor && predecessor != app;
}

void reload_abandon(void) {
        reload.step = STEP_NONE;
        task_cancel(&reload.task);
        if (!reload.next)
                return;
        generation_retire(TAKE(reload.next), server.generation, 0);
        generation_resume(server.generation);
}

static void reload_fail(const char *problem) {
        reload_abandon();
        reload.done(problem);
}

static void reload_prove(bool waiting) {
        for (size_t i = 0; i < reload.next->config->n_apps; i++) {
                App *app = reload.next->apps[i];
                if (predecessor_of(app) != app && app_must_wait(app) == waiting)
                        app_begin_trial(app);
        }
}

static int reload_load(Error *error) {
        CLEANUP(config_unrefp) Config *config = NULL;
        int r = reload_read_config(&config, error);
        if (r < 0)
                return r;
        if (config->n_routes == 0 && server.generation->config->n_routes > 0 && !server.hooks.claim)
                return error_set(error, -EINVAL,
                                 "%s has no [Route] any more; to answer every request with 404, "
                                 "write [Route /] and Deny=yes",
                                 server.config_path);
        r = generation_new(config, server.generation, reload.keep_apps, &reload.next);
        if (r < 0)
                return error_set(error, r, "%m");
        reload_prove(false);
        return 0;
}

/* Returns true once all of them have stopped. */
static bool reload_stop_predecessors(void) {
        bool stopped = true;
        for (size_t i = 0; i < reload.next->config->n_apps; i++) {
                if (!app_must_wait(reload.next->apps[i]))
                        continue;
                App *old = predecessor_of(reload.next->apps[i]);
                app_pause(old, reload.next->config->server.drain_timeout);
                stopped &= app_is_at_rest(old);
        }
        return stopped;
}

static int reload_switch(Error *error) {
        int r = server.hooks.reload ? server.hooks.reload(server.hooks.userdata, error) : 0;
        if (r < 0)
                return r;
        Generation *previous = server.generation;
        server.generation = TAKE(reload.next);
        router_use(server.generation->config, server.generation->apps);
        http_configure(server.generation->config);
        generation_resume(server.generation);
        generation_retire(previous, server.generation, server_settings()->drain_timeout);
        reload.step = STEP_NONE;
        reload.done(NULL);
        return 0;
}

/* Returns 1 if it moved on to the next step, 0 if it must wait or is over, or an error. */
static int reload_step(Error *error) {
        int r = 0;
        switch (reload.step) {
        case STEP_NONE:
                return 0;
        case STEP_LOAD:
                r = reload_load(error);
                break;
        case STEP_PROVE_BESIDE:
                break;
        case STEP_STOP_OLD:
                if (!reload_stop_predecessors())
                        return 0;
                reload_prove(true);
                break;
        case STEP_PROVE_INSTEAD:
                return reload_switch(error);
        }
        reload.step++;
        return r < 0 ? r : 1;
}

/* An app that has passed can still fail, while another is being proved. */
static const App *reload_find_app(Proof proof) {
        for (size_t i = 0; reload.next && i < reload.next->config->n_apps; i++)
                if (app_proof(reload.next->apps[i]) == proof)
                        return reload.next->apps[i];
        return NULL;
}

static void reload_advance(Task *task) {
        Error error;
        int r = 1;
        while (r > 0) {
                const App *failed = reload_find_app(PROOF_FAILED);
                if (failed) {
                        reload_fail(app_last_error(failed) ? app_last_error(failed) : "out of memory");
                        return;
                }
                r = reload_find_app(PROOF_PENDING) ? 0 : reload_step(&error);
        }
        if (r < 0)
                reload_fail(error.text);
}

void reload_review(void) {
        if (reload.step != STEP_NONE)
                task_post(&reload.task);
}

void reload_begin(bool keep_apps, void (*done)(const char *problem)) {
        reload.step = STEP_LOAD;
        reload.keep_apps = keep_apps;
        reload.done = done;
        reload_review();
}
