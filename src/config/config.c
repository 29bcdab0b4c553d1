/* A loaded configuration: its lifetime, its routes and its printed form. */
#include "config/config.h"

#include "base/filesystem.h"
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
        free(config);
        return NULL;
}

const AppConfig *config_find_app(const Config *config, const char *name) {
        for (size_t i = 0; i < config->n_apps; i++)
                if (streq(config->apps[i].name, name))
                        return &config->apps[i];
        return NULL;
}

const JobConfig *config_find_job(const Config *config, const char *name) {
        for (size_t i = 0; i < config->n_jobs; i++)
                if (streq(config->jobs[i].name, name))
                        return &config->jobs[i];
        return NULL;
}

bool config_default_app(const Config *config, const AppConfig **app) {
        const AppConfig *found = NULL;
        for (size_t i = 0; i < config->n_apps; i++) {
                if (config->apps[i].connect.length > 0)
                        continue;
                if (found)
                        return false;
                found = &config->apps[i];
        }
        *app = found;
        return true;
}

/* The first route whose prefix does not sort before the first `length` bytes of the path. */
static size_t routes_search(const Config *config, const char *path, size_t length) {
        size_t low = 0;
        for (size_t high = config->n_routes; low < high;) {
                size_t middle = low + (high - low) / 2;
                if (strncmp(config->routes[middle].prefix, path, length) < 0)
                        low = middle + 1;
                else
                        high = middle;
        }
        return low;
}

/* Goes down segment by segment, and stops where no prefix goes on, so a deep path costs no more. */
const RouteConfig *config_find_route(const Config *config, const char *path) {
        const RouteConfig *longest = NULL;
        for (size_t length = 1;; length += 1 + strcspn(path + length + 1, "/")) {
                size_t i = routes_search(config, path, length);
                if (i == config->n_routes || strncmp(config->routes[i].prefix, path, length) != 0)
                        return longest;
                if (config->routes[i].prefix[length] == '\0')
                        longest = &config->routes[i];
                if (path[length] == '\0')
                        return longest;
        }
}

static void app_config_print(const AppConfig *app, Buffer *out) {
        buffer_printf(out, "\n[App %s]\n", app->name);
        settings_print(&section_app, app, out);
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
        for (size_t i = 0; i < config->n_routes; i++) {
                buffer_append_text(out, "\n[Route ");
                path_encode(config->routes[i].prefix, out);
                buffer_append_text(out, "]\n");
                settings_print(&section_route, &config->routes[i], out);
        }
}

bool app_config_runs_php(const AppConfig *app) {
        const char *program = app->exec_start && app->exec_start[0] ? filename_base(app->exec_start[0]) : "";
        if (app->protocol == PROTOCOL_CGI)
                return after_prefix(program, "php-cgi") != NULL;
        return app->protocol == PROTOCOL_FASTCGI && !streq(program, "fcgiwrap");
}

/* The printed form is exact, so no key can be forgotten here. */
bool app_config_equal(const AppConfig *a, const AppConfig *b) {
        CLEANUP(buffer_release) Buffer first = { 0 };
        CLEANUP(buffer_release) Buffer second = { 0 };
        app_config_print(a, &first);
        app_config_print(b, &second);
        return buffer_error(&first) == 0 && buffer_error(&second) == 0 &&
               streq(buffer_data(&first), buffer_data(&second));
}
