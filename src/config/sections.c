/* What is done to each section of a loaded configuration by its table of keys: freeing and printing. */
#include "config/keys.h"
#include "proto/target.h"

Config *config_ref(Config *config) {
        config->references++;
        return config;
}

Config *config_unref(Config *config) {
        if (!config || --config->references > 0)
                return NULL;
        settings_release(&section_server, &config->server);
        for (size_t i = 0; i < config->n_apps; i++) {
                settings_release(&section_app, &config->apps[i]);
                free(config->apps[i].name);
        }
        for (size_t i = 0; i < config->n_routes; i++) {
                settings_release(&section_route, &config->routes[i]);
                free(config->routes[i].prefix);
        }
        for (size_t i = 0; i < config->n_jobs; i++) {
                settings_release(&section_job, &config->jobs[i]);
                free(config->jobs[i].name);
        }
        free(config->apps);
        free(config->jobs);
        free(config->routes);
        free(config->release_folder);
        free(config);
        return NULL;
}

static void app_config_print(const AppConfig *app, Buffer *out) {
        buffer_printf(out, "\n[App %s]\n", app->name);
        settings_print(&section_app, app, out);
}

static void route_print(const RouteConfig *route, Buffer *out) {
        buffer_append_text(out, "\n[Route ");
        path_encode(route->prefix, out);
        buffer_append_text(out, "]\n");
        settings_print(&section_route, route, out);
}

void config_print(const Config *config, Buffer *out) {
        buffer_append_text(out, "[Server]\n");
        settings_print(&section_server, &config->server, out);
        for (size_t i = 0; i < config->n_apps; i++)
                app_config_print(&config->apps[i], out);
        for (size_t i = 0; i < config->n_jobs; i++) {
                buffer_printf(out, "\n[Job %s]\n", config->jobs[i].name);
                settings_print(&section_job, &config->jobs[i], out);
        }
        for (size_t i = 0; i < config->n_routes; i++)
                route_print(&config->routes[i], out);
}

/* All that its processes start from. */
static void app_print_with_routes(const AppConfig *app, Buffer *out) {
        app_config_print(app, out);
        for (size_t i = 0; app->is_own_apache && i < app->owner->n_routes; i++)
                if (app->owner->routes[i].app == app)
                        route_print(&app->owner->routes[i], out);
}

/* The printed form is exact, so no key can be forgotten here. */
bool app_config_equal(const AppConfig *a, const AppConfig *b) {
        CLEANUP(buffer_release) Buffer first = { 0 };
        CLEANUP(buffer_release) Buffer second = { 0 };
        app_print_with_routes(a, &first);
        app_print_with_routes(b, &second);
        return a->max_body_size == b->max_body_size && buffer_error(&first) == 0 &&
               buffer_error(&second) == 0 && streq(buffer_data(&first), buffer_data(&second));
}
