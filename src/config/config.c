/* Questions to a loaded configuration. */
#include "config/config.h"

#include <fnmatch.h>

#include "base/filesystem.h"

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
static const RouteConfig *routes_descend(const Config *config, const char *path, bool must_serve) {
        const RouteConfig *longest = NULL;
        for (size_t length = 1;; length += 1 + strcspn(path + length + 1, "/")) {
                size_t i = routes_search(config, path, length);
                if (i == config->n_routes || strncmp(config->routes[i].prefix, path, length) != 0)
                        return longest;
                if (config->routes[i].prefix[length] == '\0' &&
                    (route_serves(&config->routes[i]) || !must_serve))
                        longest = &config->routes[i];
                if (path[length] == '\0')
                        return longest;
        }
}

const RouteConfig *config_find_route(const Config *config, const char *path) {
        return routes_descend(config, path, true);
}

bool config_path_wakes(const Config *config, const char *path) {
        const RouteConfig *route = routes_descend(config, path, false);
        return !route || route->wake;
}

bool agent_matches(const char *pattern, const char *agent) {
        return fnmatch(pattern, agent, FNM_CASEFOLD | FNM_NOESCAPE) == 0;
}

bool config_agent_wakes(const Config *config, const char *agent) {
        for (char **pattern = config->server.no_wake_agents; *pattern; pattern++)
                if (agent_matches(*pattern, agent))
                        return false;
        return true;
}

bool app_config_runs_php(const AppConfig *app) {
        const char *program = app->exec_start && app->exec_start[0] ? filename_base(app->exec_start[0]) : "";
        if (app->protocol == PROTOCOL_CGI)
                return after_prefix(program, "php-cgi") != NULL;
        return app->protocol == PROTOCOL_FASTCGI && !streq(program, "fcgiwrap");
}

bool app_config_only_builds(const AppConfig *app) {
        bool serves = (app->exec_start && app->exec_start[0]) || app->image || app->connect.length > 0 ||
                      app->protocol != PROTOCOL_HTTP;
        bool has_other_commands = app->exec_start_pre || app->exec_deploy || app->exec_worker ||
                                  app->exec_backup || app->exec_restore;
        return app->exec_build && !serves && !has_other_commands;
}
