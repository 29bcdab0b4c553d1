/* Every key of a config file. lull.conf(5) describes them, in the same order. */
#include "config/keys.h"

#include <limits.h>

#define SERVER(field) offsetof(ServerConfig, field)
#define APP(field) offsetof(AppConfig, field)
#define JOB(field) offsetof(JobConfig, field)
#define ROUTE(field) offsetof(RouteConfig, field)

#define CLIENTS_MAX 1000000

const char *const listen_mode_names[] = { "fds", "stdin", "path", "port", NULL };
static const char *const protocol_names[] = { "http", "fastcgi", "cgi", NULL };
static const char *const htaccess_names[] = { "deny", "ignore", NULL };
static const char *const replace_names[] = { "overlap", "stop-first", NULL };

static bool app_is_started_here(const void *settings) {
        const AppConfig *app = settings;
        return app->connect.length == 0;
}

static bool app_is_server(const void *settings) {
        const AppConfig *app = settings;
        return app->protocol != PROTOCOL_CGI;
}

static bool app_is_child_server(const void *settings) {
        return app_config_is_child_server(settings);
}

static bool app_connects(const void *settings) {
        const AppConfig *app = settings;
        return app->connect.length > 0;
}

static bool app_speaks_http(const void *settings) {
        const AppConfig *app = settings;
        return app->protocol == PROTOCOL_HTTP;
}

static bool app_speaks_http_on_unix_socket(const void *settings) {
        return app_speaks_http(settings) && app_config_has_unix_socket(settings);
}

static bool route_has_root(const void *settings) {
        const RouteConfig *route = settings;
        return route->root != NULL;
}

static bool route_has_files(const void *settings) {
        const RouteConfig *route = settings;
        return route->root || route->file;
}

static bool route_has_app(const void *settings) {
        const RouteConfig *route = settings;
        return route->app_name != NULL;
}

static bool route_has_waiting_page(const void *settings) {
        const RouteConfig *route = settings;
        return route->app_name && route->waiting_page_after != FOREVER;
}

static const Condition if_started_here = { app_is_started_here, "with Connect=" };
static const Condition if_server = { app_is_server, "with Protocol=cgi" };
static const Condition if_child_server = { app_is_child_server, "with Connect= or Protocol=cgi" };
static const Condition if_connect = { app_connects, "without Connect=" };
static const Condition if_http = { app_speaks_http, "without Protocol=http" };
static const Condition if_unix_http = { app_speaks_http_on_unix_socket, "over TCP or without Protocol=http" };
static const Condition if_root = { route_has_root, "without Root=" };
static const Condition if_files = { route_has_files, "without Root= or File=" };
static const Condition if_app = { route_has_app, "without App=" };
static const Condition if_waiting_page = { route_has_waiting_page, "without WaitingPageSec=" };

static const Key server_keys[] = {
        { "IdleTimeoutSec", &type_span, SERVER(idle_timeout), "5min", .least = MSEC },
        { "KeepAliveTimeoutSec", &type_span, SERVER(keep_alive_timeout), "75s", .least = MSEC },
        { "HeaderTimeoutSec", &type_span, SERVER(header_timeout), "30s", .least = MSEC },
        { "TransferTimeoutSec", &type_span, SERVER(transfer_timeout), "60s", .least = MSEC },
        { "DrainTimeoutSec", &type_span, SERVER(drain_timeout), .preset = "30s" },
        { "MaxHeaderSize", &type_size, SERVER(max_header_size), .preset = "16K" },
        { "MaxBodySize", &type_size, SERVER(max_body_size), .preset = "64M" },
        { "MaxConnections", &type_count, SERVER(max_connections), "1024", .least = 1, .most = CLIENTS_MAX },
        { "AllowUsers", &type_users, .offset = SERVER(allow_users) },
        { "AllowGroups", &type_groups, .offset = SERVER(allow_groups) },
        { "TrustedProxies", &type_networks, .offset = SERVER(trusted_proxies) },
        { "HealthPath", &type_endpoint, SERVER(health_path), .preset = "/~/health" },
        { "MetricsPath", &type_endpoint, SERVER(metrics_path), .preset = "off" },
        { "AccessLog", &type_boolean, SERVER(access_log), .preset = "no" },
        { "ReleaseLink", &type_link, .offset = SERVER(release_link) },
        { "KeepReleases", &type_count, SERVER(keep_releases), "5", .most = UINT_MAX },
        { "NoWakeAgents", &type_agents, .offset = SERVER(no_wake_agents) },
        { "MinAvailableMemory", &type_memory, SERVER(min_available_memory), .preset = "10%" },
};

static const Key app_keys[] = {
        { "Protocol", &type_choice, APP(protocol), "http", .choices = protocol_names },
        { "ExecStart", &type_command, APP(exec_start), .condition = &if_started_here },
        { "Image", &type_folder, APP(image), .condition = &if_child_server },
        { "ExecStartPre", &type_commands, APP(exec_start_pre), .condition = &if_child_server },
        { "ExecWorker", &type_commands, APP(exec_worker), .condition = &if_started_here },
        { "ExecBuild", &type_commands, APP(exec_build), .condition = &if_started_here,
          .keeps_relative = true },
        { "ExecDeploy", &type_commands, APP(exec_deploy), .condition = &if_started_here },
        { "ExecBackup", &type_command, .offset = APP(exec_backup) },
        { "ExecRestore", &type_command, .offset = APP(exec_restore) },
        { "Connect", &type_address, APP(connect), .condition = &if_server },
        { "Lease", &type_boolean, APP(lease), "no", .condition = &if_connect },
        { "Listen", &type_choice, APP(listen), .choices = listen_mode_names, .condition = &if_child_server },
        { "Port", &type_port, APP(port), .least = 1, .most = UINT16_MAX, .condition = &if_child_server },
        { "WorkingDirectory", &type_folder, APP(working_directory), .condition = &if_started_here },
        { "Environment", &type_environment, APP(environment), .condition = &if_started_here },
        { "EnvironmentFile", &type_environment_files, APP(environment_files), .condition = &if_started_here },
        { "DotEnvFile", &type_environment_files, APP(dotenv_files), .condition = &if_started_here },
        { "ReadyPath", &type_ready_path, APP(ready_path), .preset = "/" },
        { "ReadyHost", &type_host, .offset = APP(ready_host) },
        { "ReadyStatus", &type_statuses, APP(ready_statuses), .preset = "200-499" },
        { "AlwaysOn", &type_boolean, APP(always_on), "no", .condition = &if_server },
        { "IdleTimeoutSec", &type_span, APP(idle_timeout), .least = MSEC },
        { "NapSec", &type_span, APP(nap), "0", .condition = &if_child_server },
        { "StartTimeoutSec", &type_span, APP(start_timeout), .least = MSEC },
        { "DeployTimeoutSec", &type_span, APP(deploy_timeout), "15min", .least = MSEC },
        { "ResponseTimeoutSec", &type_span, APP(response_timeout), "60s", .least = MSEC },
        { "StopTimeoutSec", &type_span, .offset = APP(stop_timeout) },
        { "IdleStopTimeoutSec", &type_span, APP(idle_stop_timeout), .preset = "5min" },
        { "Instances", &type_count, APP(instances), "1", .least = 1, .most = CONFIG_INSTANCES_MAX,
          .condition = &if_child_server },
        { "Concurrency", &type_count, APP(concurrency), .least = 1, .most = UINT_MAX },
        { "MaxQueue", &type_count, APP(max_queue), "1024", .least = 1, .most = CLIENTS_MAX },
        { "KeepConnections", &type_boolean, APP(keep_connections), .condition = &if_server },
        { "KeepPostConnections", &type_boolean, APP(keep_post_connections), .condition = &if_unix_http },
        { "CollectUploads", &type_boolean, APP(collect_uploads), .condition = &if_http },
        { "Replace", &type_choice, APP(replace), "overlap", .choices = replace_names },
        { "CompileCache", &type_boolean, APP(compile_cache), "yes", .condition = &if_child_server },
};

static const Key job_keys[] = {
        { "OnCalendar", &type_text, .offset = JOB(on_calendar) },
        { "ExecStart", &type_command, .offset = JOB(exec_start) },
        { "App", &type_text, .offset = JOB(app_name) },
};

static const Key route_keys[] = {
        { "Root", &type_folder, .offset = ROUTE(root) },
        { "App", &type_text, .offset = ROUTE(app_name) },
        { "StripPrefix", &type_boolean, ROUTE(strip_prefix), "no", .condition = &if_app },
        { "Index", &type_file_names, ROUTE(index), .condition = &if_root },
        { "Fallback", &type_fallback, ROUTE(fallback), .condition = &if_root },
        { "Scripts", &type_patterns, ROUTE(scripts), .condition = &if_root },
        { "FollowSymlinks", &type_boolean, ROUTE(follow_symlinks), "no", .condition = &if_root },
        { "CacheControl", &type_text, ROUTE(cache_control), .condition = &if_files },
        { "Deny", &type_boolean, ROUTE(deny), .preset = "no" },
        { "File", &type_file, .offset = ROUTE(file) },
        { "Extensions", &type_extensions, ROUTE(extensions), .condition = &if_root },
        { "LinksInto", &type_link_folders, ROUTE(links_into), .condition = &if_root },
        { "FileAccess", &type_file_rules, ROUTE(file_rules), .condition = &if_root },
        { "Htaccess", &type_choice, ROUTE(htaccess), "deny", .choices = htaccess_names,
          .condition = &if_root },
        { "Header", &type_headers, .offset = ROUTE(headers) },
        { "ErrorPage", &type_error_pages, .offset = ROUTE(error_pages) },
        { "Wake", &type_boolean, ROUTE(wake), .preset = "yes" },
        { "WaitingPageSec", &type_span_or_off, ROUTE(waiting_page_after), "off", .condition = &if_app },
        { "WaitingPage", &type_file, ROUTE(waiting_page), .condition = &if_waiting_page },
};

_Static_assert(MAX(ELEMENTS(server_keys), MAX(ELEMENTS(app_keys), ELEMENTS(route_keys))) <= SECTION_KEYS_MAX,
               "SECTION_KEYS_MAX is too small");

const SectionType section_server = { "Server", "[Server]", server_keys, ELEMENTS(server_keys) };
const SectionType section_app = { "App", "[App NAME]", app_keys, ELEMENTS(app_keys) };
const SectionType section_job = { "Job", "[Job NAME]", job_keys, ELEMENTS(job_keys) };
const SectionType section_route = { "Route", "[Route /prefix]", route_keys, ELEMENTS(route_keys) };

const Key *key_find(const SectionType *type, const char *name) {
        for (size_t i = 0; i < type->n_keys; i++)
                if (strcaseeq(type->keys[i].name, name))
                        return &type->keys[i];
        return NULL;
}

bool key_has_effect(const Key *key, const void *settings) {
        return !key->condition || key->condition->holds(settings);
}

void key_clear(const Key *key, void *settings) {
        void *field = (char *) settings + key->offset;
        if (key->type->release)
                key->type->release(field);
        memset(field, 0, key->type->size);
}

void settings_print(const SectionType *type, const void *settings, Buffer *out) {
        for (const Key *key = type->keys; key < type->keys + type->n_keys; key++)
                if (key_has_effect(key, settings))
                        key->type->print(key, (const char *) settings + key->offset, out);
}

void settings_release(const SectionType *type, void *settings) {
        for (size_t i = 0; i < type->n_keys; i++)
                key_clear(&type->keys[i], settings);
}
