/* Generations of the config. */
#include "server/generation.h"

App *generation_find_app(const Generation *generation, const char *name) {
        for (size_t i = 0; i < generation->config->n_apps; i++)
                if (streq(generation->config->apps[i].name, name))
                        return generation->apps[i];
        return NULL;
}

int generation_new(Config *config, const Generation *previous, bool (*keeps)(const AppConfig *app),
                   Generation **result) {
        Generation *generation = calloc(1, sizeof(Generation) + config->n_apps * sizeof(App *));
        if (!generation)
                return -ENOMEM;
        generation->number = previous ? previous->number + 1 : 1;
        generation->config = config_ref(config);

        for (size_t i = 0; i < config->n_apps; i++) {
                App *former = previous ? generation_find_app(previous, config->apps[i].name) : NULL;
                if (former && keeps(&config->apps[i])) {
                        generation->apps[i] = app_ref(former);
                } else if (app_new(config, &config->apps[i], &generation->apps[i]) < 0) {
                        generation_free(generation);
                        return -ENOMEM;
                } else if (former) {
                        app_set_good_host(generation->apps[i], app_good_host(former));
                        app_set_start_size(generation->apps[i], app_start_size(former));
                }
        }
        *result = generation;
        return 0;
}

Generation *generation_free(Generation *generation) {
        if (!generation)
                return NULL;
        for (size_t i = 0; i < generation->config->n_apps; i++)
                app_unref(generation->apps[i]);
        config_unref(generation->config);
        free(generation);
        return NULL;
}

void generation_resume(const Generation *generation) {
        pressure_configure(generation->config->server.min_available_memory);
        for (size_t i = 0; i < generation->config->n_apps; i++)
                app_resume(generation->apps[i]);
}

static void retire_apps(Generation *generation, const Generation *staying, bool has_served, Usec timeout) {
        for (size_t i = 0; i < generation->config->n_apps; i++) {
                App *app = generation->apps[i];
                App *namesake = generation_find_app(staying, app_config(app)->name);
                if (namesake == app)
                        continue;
                if (has_served && !namesake)
                        app_forget_cache(app);
                app_retire(app, has_served ? namesake : NULL, timeout);
        }
        generation_free(generation);
}

void generation_retire(Generation *generation, const Generation *staying, Usec timeout) {
        retire_apps(generation, staying, true, timeout);
}

void generation_discard(Generation *generation, const Generation *staying) {
        retire_apps(generation, staying, false, 0);
}
