/* Gives a draft its defaults, and finds the mistakes that lie between keys or between a key and
 * the machine. */
#include <ctype.h>
#include <glob.h>
#include <limits.h>

#include "base/filesystem.h"
#include "base/suggest.h"
#include "base/value.h"
#include "config/draft.h"
#include "config/environment-file.h"
#include "config/shell-syntax.h"

#define CGI_CONCURRENCY 8
#define APACHE_CONCURRENCY 4
#define STOP_TIMEOUT_USUAL (10 * SECOND)

static size_t key_index(const Section *section, const char *name) {
        return (size_t) (key_find(section->type, name) - section->type->keys);
}

/* The key's line, or else the section's. */
static Origin origin_of(const Section *section, const char *name) {
        Origin origin = section->assigned[key_index(section, name)];
        return origin.path ? origin : section->header;
}

static bool takes_default(const Section *section, const char *name) {
        size_t i = key_index(section, name);
        return !section->assigned[i].path ||
               (section->emptied[i] && !section->type->keys[i].type->empty_is_a_value);
}

static void apply_default(Draft *draft, Section *section, const char *name, const char *text) {
        const Key *key = key_find(section->type, name);
        Error error;
        if (takes_default(section, name) &&
            key->type->parse(&(Assignment){ key, .text = text }, (char *) &section->settings + key->offset,
                             &error) < 0)
                draft_complain(draft, section->header, "%s=: %s", name, error.text);
}

static void complete_keys(Draft *draft, Section *section) {
        const SectionType *type = section->type;
        for (size_t i = 0; i < type->n_keys; i++)
                if (type->keys[i].preset)
                        apply_default(draft, section, type->keys[i].name, type->keys[i].preset);
        for (size_t i = 0; i < type->n_keys; i++) {
                const Key *key = &type->keys[i];
                if (section->assigned[i].path && !section->emptied[i] &&
                    !key_has_effect(key, &section->settings))
                        draft_complain(draft, section->assigned[i],
                                       "%s= has no effect %s in [%s %s]; remove it", key->name,
                                       key->condition->otherwise, type->name, section->name);
        }
}

static void complete_list(Draft *draft, const Section *section, char ***list) {
        if (!*list && !(*list = calloc(1, sizeof(char *))))
                draft_complain(draft, section->header, "out of memory");
}

static void complete_server(Draft *draft, Section *section) {
        ServerConfig *server = &section->settings.server;
        complete_list(draft, section, &server->no_wake_agents);
        if (server->max_header_size < REQUEST_HEAD_LEAST || server->max_header_size > REQUEST_HEAD_MOST)
                draft_complain(draft, origin_of(section, "MaxHeaderSize"),
                               "MaxHeaderSize= must be from %s to %s", format_size(REQUEST_HEAD_LEAST).text,
                               format_size(REQUEST_HEAD_MOST).text);
        if (server->health_path && server->metrics_path && streq(server->health_path, server->metrics_path))
                draft_complain(draft, origin_of(section, "MetricsPath"),
                               "MetricsPath= is the same as HealthPath=; choose another path");
}

/* What php-cgi reads from its environment, or fcgiwrap from -c. Any other program is taken to have one. */
static unsigned fastcgi_workers(const Draft *draft, AppConfig app) {
        CLEANUP(strings_release) Strings environment = { 0 };
        Error reported_at_start;
        char *none[] = { NULL };
        if (draft->scrutiny == SCRUTINY_TEXT)
                app.environment_files = app.dotenv_files = none;
        (void) environment_read_app(&app, &environment, NULL, &reported_at_start);

        const char *text = environment_get(&environment, "PHP_FCGI_CHILDREN");
        if (streq(filename_base(app.exec_start[0]), "fcgiwrap"))
                for (char **word = app.exec_start; *word; word++)
                        if (after_prefix(*word, "-c"))
                                text = streq(*word, "-c") ? word[1] : *word + strlen("-c");
        uint64_t workers = 0;
        return text && parse_number(text, &workers) >= 0 && workers > 0 ? (unsigned) MIN(workers, UINT_MAX)
                                                                        : 1;
}

static unsigned default_concurrency(const Draft *draft, const AppConfig *app) {
        if (app->protocol == PROTOCOL_CGI)
                return CGI_CONCURRENCY;
        if (app->is_own_apache)
                return APACHE_CONCURRENCY;
        /* A server that someone else runs knows its own workers, and queues the rest. */
        return app->protocol == PROTOCOL_FASTCGI && app->exec_start[0] ? fastcgi_workers(draft, *app)
                                                                       : UINT_MAX;
}

static void inspect_app(Draft *draft, const Section *section) {
        const AppConfig *app = &section->settings.app;
        int r = app->working_directory ? folder_check(app->working_directory) : 0;
        if (r < 0)
                draft_complain(draft, origin_of(section, "WorkingDirectory"),
                               "WorkingDirectory=%s: %s; name an existing folder", app->working_directory,
                               strerror(-r));

        CLEANUP(strings_release) Strings environment = { 0 };
        CLEANUP(freep) char *program = NULL;
        Error error;
        if (environment_read_app(app, &environment, NULL, &error) < 0) {
                const char *key = after_prefix(error.text, "DotEnvFile=") ? "DotEnvFile" : "EnvironmentFile";
                draft_complain(draft, origin_of(section, key), "%s", error.text);
        }

        r = app->image ? folder_check(app->image) : 0;
        if (r < 0)
                draft_complain(draft, origin_of(section, "Image"),
                               "Image=%s: %s; `lull deploy --image` makes a release", app->image,
                               strerror(-r));

        /* A variable in the program's name may come from the service's environment, which is not
         * known here. */
        if (app->image || !app->exec_start[0] || strchr(app->exec_start[0], '$'))
                return;
        const char *search_path = environment_get(&environment, "PATH");
        if (program_locate(app->exec_start[0], NULL, search_path ? search_path : getenv("PATH"), &program,
                           &error) < 0)
                draft_complain(draft, origin_of(section, "ExecStart"), "ExecStart=: %s", error.text);
}

/* Two copies cannot bind one port. */
static void complete_fixed_port(Draft *draft, Section *section) {
        AppConfig *app = &section->settings.app;
        apply_default(draft, section, "Listen", "port");
        apply_default(draft, section, "Replace", "stop-first");
        if (app->listen != LISTEN_BY_PORT)
                draft_complain(draft, origin_of(section, "Port"), "Port= has no effect without Listen=port");
        if (app->replace != REPLACE_STOP_FIRST)
                draft_complain(draft, origin_of(section, "Replace"),
                               "only one copy can bind Port=%u; remove Replace=overlap", app->port);
        if (app->instances > 1)
                draft_complain(draft, origin_of(section, "Instances"),
                               "only one copy can bind Port=%u; remove Instances=", app->port);
}

/* The service has one unit, of which one copy runs. */
static void complete_lease(Draft *draft, Section *section) {
        apply_default(draft, section, "Replace", "stop-first");
        if (section->settings.app.replace != REPLACE_STOP_FIRST)
                draft_complain(draft, origin_of(section, "Replace"),
                               "a unit cannot run beside itself; remove Replace=overlap");
        for (size_t i = 0; i < draft->n_sections && draft->sections[i] != section; i++)
                if (draft->sections[i]->type == &section_app && draft->sections[i]->settings.app.lease)
                        draft_complain(draft, origin_of(section, "Lease"),
                                       "[App %s] has Lease=yes too, and a service has only one unit",
                                       draft->sections[i]->name);
}

/* One copy at a time uses the volumes, and lull can neither enter the container nor page it out. */
static void complete_image(Draft *draft, const Section *section) {
        const AppConfig *app = &section->settings.app;
        if (app->port == 0)
                draft_complain(draft, origin_of(section, "Image"),
                               "Image= needs the Port= that its server binds");
        if (app->working_directory)
                draft_complain(draft, origin_of(section, "WorkingDirectory"),
                               "WorkingDirectory= has no effect with Image=, which has its own; remove it");
        if (app->exec_build)
                draft_complain(draft, origin_of(section, "ExecBuild"),
                               "ExecBuild= has no effect with Image=, which is built already; remove it");
        if (app->nap > 0)
                draft_complain(draft, origin_of(section, "NapSec"), "a container cannot nap; remove NapSec=");
}

static bool app_keeps_connections(const Section *section) {
        /* A kept FastCGI connection pins one worker, which is safe in a pool that lull owns and has counted.
         */
        const AppConfig *app = &section->settings.app;
        if (app->protocol != PROTOCOL_HTTP && !(app->exec_start[0] && takes_default(section, "Concurrency")))
                return false;
        return app_config_has_unix_socket(app);
}

/* A server that leaves a body which its app has not read on a kept connection, as Python's own does, would
 * take that for the next request. Nothing on the wire tells which kind a server is. */
static bool app_skips_unread_bodies(const AppConfig *app) {
        static const char *const programs[] = {
                "node", "nodejs", "npm", "pnpm", "yarn", "gunicorn", "uvicorn"
        };
        if (!app->exec_start[0] || app->protocol != PROTOCOL_HTTP || !app_config_has_unix_socket(app))
                return false;
        for (size_t i = 0; i < ELEMENTS(programs); i++)
                if (streq(filename_base(app->exec_start[0]), programs[i]))
                        return true;
        return false;
}

/* WSGI gives an app as many bytes of a body as its length announces, and so none of a chunked one. */
static bool app_may_be_wsgi(const AppConfig *app) {
        if (app->image)
                return true;
        static const char *const programs[] = { "python",   "gunicorn", "uwsgi",
                                                "waitress", "flask",    "manage.py" };
        for (char **word = app->exec_start; *word; word++)
                for (size_t i = 0; i < ELEMENTS(programs); i++)
                        if (after_prefix(filename_base(*word), programs[i]))
                                return true;
        return false;
}

/* Debian has PHP's version in the program's name, and an upgrade of the system takes the old one away. */
static void app_follow_php_upgrade(AppConfig *app) {
        char *program = app->exec_start ? app->exec_start[0] : NULL;
        if (!program || program[0] != '/')
                return;
        const char *version = after_prefix(filename_base(program), "php-fpm");
        if (!version)
                version = after_prefix(filename_base(program), "php-cgi");
        if (!version || !isdigit((unsigned char) version[0]) || access(program, F_OK) == 0)
                return;

        CLEANUP(buffer_release) Buffer pattern = { 0 };
        CLEANUP(globfree) glob_t found = { 0 };
        buffer_printf(&pattern, "%.*s[0-9]*[0-9]", (int) (version - program), program);
        (void) glob(buffer_data(&pattern), 0, NULL, &found);
        const char *newest = program;
        for (size_t i = 0; i < found.gl_pathc; i++)
                if (strverscmp(found.gl_pathv[i], newest) > 0)
                        newest = found.gl_pathv[i];
        char *successor = strdup(newest);
        if (!successor)
                return;
        free(program);
        app->exec_start[0] = successor;
}

static bool app_is_own_fpm(const AppConfig *app) {
        if (app->protocol != PROTOCOL_FASTCGI || app->listen != LISTEN_BY_STDIN || !app->exec_start[0])
                return false;
        for (char **word = app->exec_start; *word; word++)
                if (after_prefix(*word, "-y") || after_prefix(*word, "--fpm-config"))
                        return false;
        return after_prefix(filename_base(app->exec_start[0]), "php-fpm") != NULL;
}

/* One that is told to stay in the foreground, or where its config is, is an app like any other. */
static bool app_is_own_apache(const AppConfig *app) {
        if (app->protocol != PROTOCOL_HTTP || app->image || !app->exec_start || !app->exec_start[0])
                return false;
        for (char **word = app->exec_start; *word; word++)
                if (after_prefix(*word, "-f") || streq(*word, "-X") || strstr(*word, "FOREGROUND") ||
                    strstr(*word, "NO_DETACH"))
                        return false;
        const char *program = filename_base(app->exec_start[0]);
        return streq(program, "apache2") || streq(program, "httpd");
}

static void complete_apache(Draft *draft, Section *section) {
        apply_default(draft, section, "Listen", "port");
        if (section->settings.app.listen != LISTEN_BY_PORT)
                draft_complain(draft, origin_of(section, "Listen"),
                               "Apache can only bind a port; remove Listen=");
}

static void complete_app(Draft *draft, Section *section) {
        AppConfig *app = &section->settings.app;
        complete_list(draft, section, &app->exec_start);
        complete_list(draft, section, &app->environment);
        complete_list(draft, section, &app->environment_files);
        complete_list(draft, section, &app->dotenv_files);
        if (!app->exec_start || !app->environment || !app->environment_files)
                return;
        if (app->protocol != PROTOCOL_CGI && !app->exec_start[0] && !app->image && app->connect.length == 0 &&
            !app_config_only_builds(app))
                draft_complain(draft, section->header,
                               "[App %s] has nothing to run; add ExecStart= or Connect=", section->name);

        apply_default(draft, section, "Listen", app->protocol == PROTOCOL_FASTCGI ? "stdin" : "fds");
        /* Clients wait this long for a server with Connect= that is down, which lull cannot tell from slow.
         */
        apply_default(draft, section, "StartTimeoutSec",
                      app->connect.length > 0 && !app->lease ? "20s" : "60s");
        if (takes_default(section, "DeployTimeoutSec") && !takes_default(section, "StartTimeoutSec"))
                app->deploy_timeout = app->start_timeout;
        if (takes_default(section, "StopTimeoutSec"))
                app->stop_timeout = STOP_TIMEOUT_USUAL;
        if (takes_default(section, "IdleStopTimeoutSec") && app->stop_timeout != STOP_TIMEOUT_USUAL)
                app->idle_stop_timeout = app->stop_timeout;
        app->ready_path_is_implied = app_config_is_child_server(app) && takes_default(section, "ReadyPath");
        app->is_own_apache = app_is_own_apache(app);
        if (app->is_own_apache)
                complete_apache(draft, section);
        if (app->image)
                complete_image(draft, section);
        if (app->port > 0)
                complete_fixed_port(draft, section);
        if (app->lease)
                complete_lease(draft, section);
        app_follow_php_upgrade(app);
        app->is_own_fpm = app_is_own_fpm(app);
        app->max_body_size = draft->sections[0]->settings.server.max_body_size;
        apply_default(draft, section, "KeepConnections", app_keeps_connections(section) ? "yes" : "no");
        apply_default(draft, section, "KeepPostConnections", app_skips_unread_bodies(app) ? "yes" : "no");
        apply_default(draft, section, "CollectUploads", app_may_be_wsgi(app) ? "yes" : "no");
        if (takes_default(section, "IdleTimeoutSec"))
                app->idle_timeout = draft->sections[0]->settings.server.idle_timeout;
        if (takes_default(section, "Concurrency"))
                app->concurrency = default_concurrency(draft, app);
        if (draft->scrutiny >= SCRUTINY_APPS)
                inspect_app(draft, section);
}

static bool draft_runs_php(const Draft *draft) {
        for (size_t i = 0; i < draft->n_sections; i++)
                if (draft->sections[i]->type == &section_app &&
                    (app_config_runs_php(&draft->sections[i]->settings.app) ||
                     app_is_own_apache(&draft->sections[i]->settings.app)))
                        return true;
        return false;
}

/* `name` is the value of the section's App=, or NULL. */
static const AppConfig *section_find_app(Draft *draft, const Section *section, const char *name) {
        const Section *found = name ? draft_find(draft, &section_app, name) : NULL;
        if (found && app_config_only_builds(&found->settings.app))
                draft_complain(draft, origin_of(section, "App"),
                               "[App %s] only builds; give it ExecStart= or Connect=, or remove App=", name);
        if (found || !name)
                return found ? &found->settings.app : NULL;

        Suggestion suggestion = { .typed = name };
        for (size_t i = 0; i < draft->n_sections; i++)
                if (draft->sections[i]->type == &section_app)
                        suggestion_offer(&suggestion, draft->sections[i]->name);
        Origin origin = origin_of(section, "App");
        if (suggestion.best)
                draft_complain(draft, origin, "there is no [App %s]; did you mean App=%s?", name,
                               suggestion.best);
        else
                draft_complain(draft, origin, "there is no [App %s]; add that section", name);
        return NULL;
}

void error_page_locate(ErrorPage *page, const char *root) {
        if (!root || access(page->file, F_OK) == 0)
                return;
        CLEANUP(freep)
        char *below = filename_absolute(root, page->as_written + strspn(page->as_written, "/"));
        if (below && access(below, F_OK) == 0) {
                free(page->file);
                page->file = TAKE(below);
        }
}

/* Only `lull check` complains: a page that is missing is no reason to stop serving the rest. */
static void complete_error_page(Draft *draft, const Section *section, ErrorPage *page) {
        error_page_locate(page, section->settings.route.root);

        CLEANUP(buffer_release) Buffer contents = { 0 };
        Error error;
        if (draft->scrutiny >= SCRUTINY_APPS && file_read(page->file, ERROR_PAGE_MAX, &contents, &error) < 0)
                draft_complain(draft, origin_of(section, "ErrorPage"), "ErrorPage=%d: %s", page->status,
                               error.text);
}

static void inspect_waiting_page(Draft *draft, const Section *section, const char *file) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        Error error;
        if (file_read(file, ERROR_PAGE_MAX, &contents, &error) < 0)
                draft_complain(draft, origin_of(section, "WaitingPage"), "WaitingPage=: %s", error.text);
}

static void inspect_file(Draft *draft, const Section *section, const char *file) {
        int r = folder_check(file);
        if (r == 0)
                draft_complain(draft, origin_of(section, "File"), "File=%s is a folder; did you mean Root=?",
                               file);
        else if (access(file, F_OK) < 0)
                draft_complain(draft, origin_of(section, "File"), "File=%s: %s; name an existing file", file,
                               strerror(-r));
}

static void complete_apache_route(Draft *draft, Section *section) {
        const RouteConfig *route = &section->settings.route;
        if (!route->root) {
                if (!route->deny)
                        draft_complain(draft, origin_of(section, "App"),
                                       "[App %s] is Apache, so this route needs Root=", route->app_name);
                return;
        }
        apply_default(draft, section, "Index", "index.html index.php index.xhtml index.htm");
        apply_default(draft, section, "Scripts", APACHE_SCRIPTS);

        const struct {
                const char *key;
                bool is_set;
        } lulls_own[] = {
                { "StripPrefix", route->strip_prefix },
                { "Extensions", route->extensions && route->extensions[0] },
                { "CacheControl", route->cache_control && !route->file },
        };
        for (size_t i = 0; i < ELEMENTS(lulls_own); i++)
                if (lulls_own[i].is_set)
                        draft_complain(
                                draft, origin_of(section, lulls_own[i].key),
                                "%s= has no effect where Apache serves; remove it, and use an .htaccess",
                                lulls_own[i].key);
}

static void complete_route(Draft *draft, Section *section) {
        RouteConfig *route = &section->settings.route;
        bool only_sets_wake = !takes_default(section, "Wake") && route->error_pages.count == 0 &&
                              buffer_size(&route->headers) == 0;
        if (!route_serves(route) && !only_sets_wake)
                draft_complain(draft, section->header,
                               "[Route %s] serves nothing; add Root=, App= or Deny=yes", section->name);

        const AppConfig *app = section_find_app(draft, section, route->app_name);
        bool php = app && route->root && (app->protocol == PROTOCOL_FASTCGI || app_config_runs_php(app));
        if (app && app_is_own_apache(app)) {
                complete_apache_route(draft, section);
        } else {
                apply_default(draft, section, "Index", php ? "index.html index.php" : "index.html");
                /* A route that runs no script must not give a PHP site's sources away either. */
                if (php || (route->root && (!app || app->protocol == PROTOCOL_HTTP) && draft_runs_php(draft)))
                        apply_default(draft, section, "Scripts", "*.php");
        }
        if (app && app->protocol == PROTOCOL_CGI && !(app->exec_start && app->exec_start[0]) &&
            !route->scripts)
                draft_complain(
                        draft, origin_of(section, "App"),
                        "[App %s] has no ExecStart=, so this route needs Root= and Scripts=, such as *.cgi",
                        route->app_name);
        complete_list(draft, section, &route->index);
        complete_list(draft, section, &route->scripts);
        complete_list(draft, section, &route->extensions);
        complete_list(draft, section, &route->links_into);
        for (size_t i = 0; i < route->error_pages.count && draft->scrutiny >= SCRUTINY_ROOTS; i++)
                complete_error_page(draft, section, &route->error_pages.items[i]);
        if (route->file && draft->scrutiny >= SCRUTINY_APPS)
                inspect_file(draft, section, route->file);
        if (route->waiting_page && draft->scrutiny >= SCRUTINY_APPS)
                inspect_waiting_page(draft, section, route->waiting_page);

        int r = route->root && !route->deny && draft->scrutiny >= SCRUTINY_ROOTS ? folder_check(route->root)
                                                                                 : 0;
        if (r < 0)
                draft_complain(draft, origin_of(section, "Root"), "Root=%s: %s; name %s", route->root,
                               strerror(-r),
                               r == -EACCES ? "a folder that this user can reach" : "an existing folder");
}

static bool job_runs_in_container(const Draft *draft, const JobConfig *job) {
        for (size_t i = 0; i < draft->n_sections; i++) {
                const Section *section = draft->sections[i];
                if (section->type == &section_app && section->settings.app.image &&
                    (!job->app_name || streq(job->app_name, section->name)))
                        return true;
        }
        return false;
}

static void complete_job(Draft *draft, const Section *section) {
        const JobConfig *job = &section->settings.job;
        if (!job->on_calendar)
                draft_complain(draft, section->header, "[Job %s] has no time; add OnCalendar=, such as daily",
                               section->name);
        if (!job->exec_start)
                draft_complain(draft, section->header,
                               "[Job %s] has nothing to run; add ExecStart=", section->name);

        size_t n_candidates = 0;
        for (size_t i = 0; i < draft->n_sections; i++)
                n_candidates += draft->sections[i]->type == &section_app &&
                                draft->sections[i]->settings.app.connect.length == 0 &&
                                !app_config_only_builds(&draft->sections[i]->settings.app);
        if (job->app_name)
                (void) section_find_app(draft, section, job->app_name);
        else if (n_candidates > 1)
                draft_complain(draft, section->header,
                               "[Job %s] could belong to several apps; add App=", section->name);

        /* A bare name is looked up in the service's PATH, which is not known here. */
        const char *name = job->exec_start ? job->exec_start[0] : "";
        CLEANUP(freep) char *program = NULL;
        Error error;
        if (draft->scrutiny >= SCRUTINY_APPS && name[0] == '/' && !strchr(name, '$') &&
            !job_runs_in_container(draft, job) && program_locate(name, NULL, NULL, &program, &error) < 0)
                draft_complain(draft, origin_of(section, "ExecStart"), "ExecStart=: %s", error.text);
}

static void inspect_commands(Draft *draft, const Section *section) {
        Error error;
        for (size_t i = 0; i < section->type->n_keys; i++)
                if (key_check_commands(&section->type->keys[i], &section->settings, &error) < 0)
                        draft_complain(draft, section->operators[i], "%s", error.text);
}

void draft_complete(Draft *draft) {
        for (size_t i = 0; i < draft->n_sections; i++) {
                Section *section = draft->sections[i];
                complete_keys(draft, section);
                if (draft->scrutiny >= SCRUTINY_APPS)
                        inspect_commands(draft, section);
                if (section->type == &section_server)
                        complete_server(draft, section);
                else if (section->type == &section_app)
                        complete_app(draft, section);
                else if (section->type == &section_job)
                        complete_job(draft, section);
                else
                        complete_route(draft, section);
        }
}
