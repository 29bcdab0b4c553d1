/* Turns a file and its drop-ins into a Config. */
#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "config/draft.h"
#include "config/environment.h"

#define DROP_INS_MAX 256

const char *const config_default_path = LULL_SYSCONFDIR "/lull/app.conf";

static int is_drop_in(const struct dirent *entry) {
        return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

/* Not alphasort(), whose order depends on the locale of a program that embeds the server. */
static int compare_entries(const struct dirent **a, const struct dirent **b) {
        return strcmp((*a)->d_name, (*b)->d_name);
}

static int list_drop_ins(const char *path, Strings *paths, Error *error) {
        CLEANUP(buffer_release) Buffer name = { 0 };
        buffer_printf(&name, "%s.d/", path);
        if (buffer_error(&name) < 0)
                return error_set(error, -ENOMEM, "%m");

        struct dirent **entries = NULL;
        int count = scandir(buffer_data(&name), &entries, is_drop_in, compare_entries);
        if (count < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG))
                return 0;
        if (count < 0)
                return error_set(error, negative_errno(), "%s.d: cannot list the drop-ins: %m", path);

        int r = 0;
        size_t folder_length = buffer_size(&name);
        for (int i = 0; i < count; i++) {
                buffer_truncate(&name, folder_length);
                buffer_append_text(&name, entries[i]->d_name);
                if (buffer_error(&name) < 0 || strings_add(paths, buffer_data(&name)) < 0)
                        r = error_set(error, -ENOMEM, "%m");
                free(entries[i]);
        }
        free(entries);
        return count > DROP_INS_MAX
                       ? error_set(error, -E2BIG, "%s.d: more than %d drop-ins", path, DROP_INS_MAX)
                       : r;
}

/* `total` counts the bytes of all the files. */
static int read_into(Draft *draft, const char *path, size_t *total, Error *error) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        int r = file_read(path, CONFIG_SIZE_MAX, &contents, error);
        if (r < 0)
                return r;
        *total += buffer_size(&contents);
        if (*total > CONFIG_SIZE_MAX)
                return error_set(error, -EFBIG,
                                 "%s: the configuration is too large with this drop-in; the limit is %s",
                                 path, format_size(CONFIG_SIZE_MAX).text);
        draft_read(draft, path, buffer_data(&contents), buffer_size(&contents));
        return 0;
}

static int compare_routes(const void *a, const void *b) {
        return strcmp(((const RouteConfig *) a)->prefix, ((const RouteConfig *) b)->prefix);
}

static void config_add_app(Config *config, const AppConfig *app) {
        AppConfig *builders = config->apps + config->n_apps;
        if (app_config_only_builds(app)) {
                builders[config->n_builders++] = *app;
                return;
        }
        memmove(builders + 1, builders, config->n_builders * sizeof(AppConfig));
        config->apps[config->n_apps++] = *app;
}

static void config_take_section(Config *config, Section *section) {
        if (section->type == &section_app) {
                section->settings.app.name = TAKE(section->name);
                config_add_app(config, &section->settings.app);
        } else if (section->type == &section_job) {
                section->settings.job.name = TAKE(section->name);
                config->jobs[config->n_jobs++] = section->settings.job;
        } else if (section->type == &section_route) {
                section->settings.route.prefix = TAKE(section->name);
                section->settings.route.file_rules.prefix = section->settings.route.prefix;
                config->routes[config->n_routes++] = section->settings.route;
        } else
                config->server = section->settings.server;
        memset(&section->settings, 0, sizeof(section->settings));
}

static void config_link_routes(Config *config) {
        for (size_t i = 0; i < config->n_apps + config->n_builders; i++)
                config->apps[i].owner = config;
        qsort(config->routes, config->n_routes, sizeof(RouteConfig), compare_routes);
        for (RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++) {
                route->owner = config;
                route->app = route->app_name ? config_find_app(config, route->app_name) : NULL;
                if (route->root && route->scripts[0]) {
                        route->next_with_scripts = config->first_with_scripts;
                        config->first_with_scripts = route;
                }
        }
}

static void config_link_jobs(Config *config) {
        for (JobConfig *job = config->jobs; job < config->jobs + config->n_jobs; job++)
                if (job->app_name)
                        job->app = config_find_app(config, job->app_name);
                else
                        (void) config_default_app(config, &job->app);
}

static int config_from_draft(Draft *draft, Config **result, Error *error) {
        /* After a bad line, whatever it was meant to set would be reported as missing too. */
        if (draft->n_mistakes == 0)
                draft_complete(draft);
        if (buffer_error(&draft->mistakes) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (draft->n_mistakes > 0)
                return error_set(error, -EINVAL, "%s%s", buffer_data(&draft->mistakes),
                                 draft->n_mistakes > MISTAKES_MAX ? "\nfurther mistakes are not shown" : "");

        CLEANUP(config_unrefp) Config *config = calloc(1, sizeof(Config));
        if (!config)
                return error_set(error, -ENOMEM, "%m");
        config->references = 1;
        strcpy(config->service, "NAME");
        config->apps = calloc(draft->n_apps + 1, sizeof(AppConfig));
        config->jobs = calloc(draft->n_jobs + 1, sizeof(JobConfig));
        config->routes = calloc(draft->n_routes + 1, sizeof(RouteConfig));
        if (!config->apps || !config->jobs || !config->routes)
                return error_set(error, -ENOMEM, "%m");
        for (size_t i = 0; i < draft->n_sections; i++)
                config_take_section(config, draft->sections[i]);
        config_link_routes(config);
        config_link_jobs(config);
        *result = TAKE(config);
        return 0;
}

/* A service's file is named after it. */
static void config_name_service(Config *config, const char *path) {
        bool is_users = fnmatch("*/.config/lull/*.conf", path, 0) == 0;
        if (!is_users && fnmatch(LULL_SYSCONFDIR "/lull/*.conf", path, FNM_PATHNAME) != 0)
                return;
        const char *name = filename_base(path);
        (void) snprintf(config->service, sizeof(config->service), "%s%.*s", is_users ? "--user " : "",
                        (int) (strlen(name) - strlen(".conf")), name);
}

static int config_read(const char *path, Scrutiny scrutiny, Config **config, Error *error) {
        CLEANUP(strings_release) Strings drop_ins = { 0 };
        CLEANUP(draft_release) Draft draft = { 0 };
        if (draft_init(&draft, scrutiny) < 0)
                return error_set(error, -ENOMEM, "%m");

        size_t total = 0;
        int r = path ? read_into(&draft, path, &total, error) : 0;
        if (r >= 0 && path)
                r = list_drop_ins(path, &drop_ins, error);
        for (size_t i = 0; r >= 0 && i < drop_ins.count; i++)
                r = read_into(&draft, drop_ins.items[i], &total, error);
        if (r >= 0)
                r = config_from_draft(&draft, config, error);
        if (r >= 0 && path)
                config_name_service(*config, path);
        return r;
}

int config_load(const char *path, Config **config, Error *error) {
        return config_read(path, SCRUTINY_ROOTS, config, error);
}

int config_load_without_roots(const char *path, Config **config, Error *error) {
        return config_read(path, SCRUTINY_NAMES, config, error);
}

int config_check(const char *path, Config **config, Error *error) {
        return config_read(path, SCRUTINY_APPS, config, error);
}

int config_parse(const char *path, const char *data, size_t size, Config **config, Error *error) {
        CLEANUP(draft_release) Draft draft = { 0 };
        if (draft_init(&draft, SCRUTINY_TEXT) < 0)
                return error_set(error, -ENOMEM, "%m");
        draft_read(&draft, path, data, size);
        return config_from_draft(&draft, config, error);
}

int config_copy(const Config *config, Config **copy, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        config_print(config, &text);
        if (buffer_error(&text) < 0)
                return error_set(error, -ENOMEM, "%m");
        int r = config_parse("/the loaded config", buffer_data(&text), buffer_size(&text), copy, error);
        if (r >= 0)
                memcpy((*copy)->service, config->service, sizeof(config->service));
        return r;
}
