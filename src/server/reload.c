/* The steps of a reload. */
#include "server/reload.h"

#include "http/http.h"
#include "routing/router.h"
#include "server/probe.h"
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
        size_t n_probes;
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
        *result = TAKE(config);
        return 0;
}

static App *predecessor_of(const App *app) {
        return generation_find_app(server.generation, app->config->name);
}

static bool app_must_wait(const App *app) {
        const App *predecessor = predecessor_of(app);
        return app->config->replace == REPLACE_STOP_FIRST && predecessor && predecessor != app;
}

static void reload_probed(App *app, bool passed);

void reload_abandon(void) {
        reload.step = STEP_NONE;
        reload.n_probes = 0;
        task_cancel(&reload.task);
        probes_cancel(reload_probed);
        if (!reload.next)
                return;
        generation_retire(TAKE(reload.next), server.generation, 0);
        for (size_t i = 0; i < server.generation->config->n_apps; i++)
                if (server.generation->apps[i]->paused)
                        app_resume(server.generation->apps[i]);
}

static void reload_fail(const char *problem) {
        reload_abandon();
        reload.done(problem);
}

static void reload_fail_for(const App *app) {
        reload_fail(app->last_error ? app->last_error : "out of memory");
}

static void reload_probed(App *app, bool passed) {
        reload.n_probes--;
        if (passed)
                reload_review();
        else
                reload_fail_for(app);
}

/* A CGI program is not run for a test, but it must at least be there. */
static int check_program(const AppConfig *config, Error *error) {
        const char *program = config->exec_start[0];
        if (!program || program[0] != '/' || strchr(program, '$') || access(program, X_OK) == 0)
                return 0;
        return error_set(error, negative_errno(), "app %s cannot run %s: %m", config->name, program);
}

static int reload_prove(bool waiting, Error *error) {
        int r = 0;
        for (size_t i = 0; i < reload.next->config->n_apps && r >= 0; i++) {
                App *app = reload.next->apps[i];
                if (predecessor_of(app) == app || app_must_wait(app) != waiting)
                        continue;
                if (app->config->protocol == PROTOCOL_CGI) {
                        r = check_program(app->config, error);
                        continue;
                }
                app->on_trial = true;
                for (unsigned k = 0; k < app->config->instances; k++, reload.n_probes++)
                        if (probe_start(&app->instances[k], reload_probed) < 0)
                                return error_set(error, -ENOMEM, "%m");
        }
        return r;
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
        return r < 0 ? error_set(error, r, "%m") : reload_prove(false, error);
}

/* Returns true once all of them have stopped. */
static bool reload_stop_predecessors(void) {
        bool stopped = true;
        for (size_t i = 0; i < reload.next->config->n_apps; i++) {
                if (!app_must_wait(reload.next->apps[i]))
                        continue;
                App *old = predecessor_of(reload.next->apps[i]);
                if (!old->paused)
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
        for (size_t i = 0; i < server.generation->config->n_apps; i++)
                if (server.generation->apps[i]->on_trial)
                        app_resume(server.generation->apps[i]);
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
                r = reload_prove(true, error);
                break;
        case STEP_PROVE_INSTEAD:
                return reload_switch(error);
        }
        reload.step++;
        return r < 0 ? r : 1;
}

/* Also one that has passed its probe, while another app is still being proved. */
static App *reload_find_crashed(void) {
        for (size_t i = 0; reload.next && i < reload.next->config->n_apps; i++)
                if (reload.next->apps[i]->on_trial && reload.next->apps[i]->failures > 0)
                        return reload.next->apps[i];
        return NULL;
}

static void reload_advance(Task *task) {
        App *crashed = reload_find_crashed();
        if (crashed) {
                reload_fail_for(crashed);
                return;
        }

        Error error;
        int r = 1;
        while (r > 0 && reload.n_probes == 0)
                r = reload_step(&error);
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
