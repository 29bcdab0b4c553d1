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
        for (size_t i = 0; i < config->n_apps + config->n_builders; i++) {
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
        for (size_t i = 0; i < config->n_apps + config->n_builders; i++)
                app_config_print(&config->apps[i], out);
        for (size_t i = 0; i < config->n_jobs; i++) {
                buffer_printf(out, "\n[Job %s]\n", config->jobs[i].name);
                settings_print(&section_job, &config->jobs[i], out);
        }
        for (size_t i = 0; i < config->n_routes; i++)
                route_print(&config->routes[i], out);
}

static void app_print_routes(const AppConfig *app, Buffer *out) {
        for (size_t i = 0; i < app->owner->n_routes; i++)
                if (app->owner->routes[i].app == app)
                        route_print(&app->owner->routes[i], out);
}

static bool texts_equal(const Buffer *a, const Buffer *b) {
        return buffer_error(a) == 0 && buffer_error(b) == 0 && streq(buffer_data(a), buffer_data(b));
}

/* The printed form is exact, so no key can be forgotten here. */
static bool settings_equal(const SectionType *type, const void *a, const void *b) {
        CLEANUP(buffer_release) Buffer first = { 0 };
        CLEANUP(buffer_release) Buffer second = { 0 };
        settings_print(type, a, &first);
        settings_print(type, b, &second);
        return texts_equal(&first, &second);
}

bool server_config_equal(const ServerConfig *a, const ServerConfig *b) {
        return settings_equal(&section_server, a, b);
}

/* Apache's config is written from its routes. */
static bool apps_have_equal_routes(const AppConfig *a, const AppConfig *b) {
        CLEANUP(buffer_release) Buffer first = { 0 };
        CLEANUP(buffer_release) Buffer second = { 0 };
        app_print_routes(a, &first);
        app_print_routes(b, &second);
        return texts_equal(&first, &second);
}

bool app_config_equal(const AppConfig *a, const AppConfig *b) {
        return streq(a->name, b->name) && a->max_body_size == b->max_body_size &&
               settings_equal(&section_app, a, b) && (!a->is_own_apache || apps_have_equal_routes(a, b));
}

bool route_config_equal(const RouteConfig *a, const RouteConfig *b) {
        return streq(a->prefix, b->prefix) && settings_equal(&section_route, a, b);
}

uint32_t app_config_hash(const AppConfig *app) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        app_config_print(app, &text);
        return text_hash(buffer_data(&text));
}
