/* A loaded configuration: checked, complete with defaults and reference-counted. Only pins.h changes one.
 *
 * Paths are absolute, with their links left unresolved. A list of strings ends in NULL, and is never NULL. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "config/file-rules.h"
#include "proto/forward.h"

#define CONFIG_SIZE_MAX MIB
#define CONFIG_APPS_MAX 64
#define CONFIG_INSTANCES_MAX 64
#define CONFIG_JOBS_MAX 64
#define CONFIG_ROUTES_MAX 4096
#define CONFIG_LIST_MAX 4096
#define ERROR_PAGE_MAX MIB

/* Tells an app MaxBodySize=. */
#define BODY_LIMIT_VARIABLE "LULL_MAX_BODY_SIZE"

/* The default of Scripts= where Apache serves. */
#define APACHE_SCRIPTS "*.php *.phtml *.phar"

typedef enum ListenMode {
        LISTEN_BY_FDS,
        LISTEN_BY_STDIN,
        LISTEN_BY_PATH,
        LISTEN_BY_PORT,
} ListenMode;

typedef enum Replace {
        REPLACE_OVERLAP,
        REPLACE_STOP_FIRST,
} Replace;

typedef enum HtaccessMode {
        HTACCESS_MODE_DENY,
        HTACCESS_MODE_IGNORE,
} HtaccessMode;

typedef struct IdList {
        uint32_t *ids;
        size_t count;
} IdList;

typedef struct NetworkList {
        Network *networks;
        size_t count;
} NetworkList;

enum {
        STATUS_FIRST = 200,
        STATUS_LAST = 599,
};

typedef struct StatusSet {
        bool has[STATUS_LAST - STATUS_FIRST + 1];
} StatusSet;

static inline bool status_set_has(const StatusSet *set, int status) {
        return status >= STATUS_FIRST && status <= STATUS_LAST && set->has[status - STATUS_FIRST];
}

/* A size, or a share of the host's memory. At least one of the two is 0. */
typedef struct MemoryAmount {
        uint64_t bytes;
        unsigned permyriad;
} MemoryAmount;

typedef struct ServerConfig {
        Usec idle_timeout, keep_alive_timeout, header_timeout, transfer_timeout, drain_timeout;
        uint64_t max_header_size, max_body_size;
        unsigned max_connections;
        IdList allow_users, allow_groups;
        NetworkList trusted_proxies;
        char *health_path, *metrics_path; /* NULL when off */
        bool access_log;
        char *release_link; /* or NULL */
        unsigned keep_releases;
        char **no_wake_agents; /* fnmatch(3) patterns */
        MemoryAmount min_available_memory;
} ServerConfig;

typedef struct AppConfig {
        char *name;
        Protocol protocol;
        char **exec_start; /* words, variables unexpanded; empty with Connect, or when CGI runs the script */
        Address connect;   /* its length is 0 unless someone else runs the app */
        bool lease;        /* that is the unit behind the service's lease socket */
        char *image; /* the release folder of a container image in which all its commands run; or NULL */
        char ***exec_start_pre, ***exec_build, ***exec_deploy,
                ***exec_worker;             /* commands, ending in NULL; or NULL for none */
        char **exec_backup, **exec_restore; /* like exec_start, but NULL for none */
        ListenMode listen;
        unsigned port;            /* 0 unless the app always binds this one */
        char *working_directory;  /* or NULL */
        char **environment;       /* "NAME=value" */
        char **environment_files; /* a leading "-" makes one optional */
        char **dotenv_files;      /* likewise */
        char *ready_path;
        bool ready_path_is_implied; /* a wake could wait for it, but nobody has asked for that */
        char *ready_host;           /* or NULL */
        StatusSet ready_statuses;
        bool always_on;
        Usec nap; /* 0 if it goes straight to sleep */
        Usec idle_timeout, start_timeout, response_timeout, stop_timeout, idle_stop_timeout, deploy_timeout;
        unsigned instances;
        unsigned concurrency; /* per instance; UINT_MAX for no limit */
        unsigned max_queue;
        bool keep_connections, keep_post_connections, collect_uploads;
        Replace replace;
        bool compile_cache;
        bool is_own_fpm;        /* it is php-fpm, and lull writes its config */
        bool is_own_apache;     /* likewise, from the routes of `owner` */
        uint64_t max_body_size; /* the server's */
        const struct Config *owner;
} AppConfig;

typedef struct ErrorPage {
        int status;
        char *file;
        char *as_written; /* which is tried below the root while loading, if there is no such file */
} ErrorPage;

typedef struct ErrorPages {
        ErrorPage *items;
        size_t count;
} ErrorPages;

static inline ErrorPage *error_pages_find(const ErrorPages *pages, int status) {
        for (size_t i = 0; i < pages->count; i++)
                if (pages->items[i].status == status)
                        return &pages->items[i];
        return NULL;
}

typedef struct RouteConfig {
        char *prefix;         /* normalised: "/" or "/a/b" */
        char *root;           /* or NULL */
        char *app_name;       /* or NULL */
        const AppConfig *app; /* an element of Config.apps, or NULL */
        bool strip_prefix, follow_symlinks, deny, wake;
        char *file; /* for exactly the prefix; or NULL */
        char **index, **extensions;
        char **links_into; /* as written: a relative path starts at the root */
        FileRules file_rules;
        HtaccessMode htaccess;
        ErrorPages error_pages;
        Buffer headers;          /* see proto/fields.h; an empty value removes its field */
        char *fallback;          /* a normalised path below the root, starting with "/"; or NULL */
        char **scripts;          /* fnmatch(3) patterns */
        char *cache_control;     /* or NULL */
        Usec waiting_page_after; /* FOREVER if browsers wait like all others */
        char *waiting_page;      /* a file, or NULL */
        const struct RouteConfig *next_with_scripts;
        const struct Config *owner;
} RouteConfig;

/* Else it only sets Wake= for some paths of the route around it. */
static inline bool route_serves(const RouteConfig *route) {
        return route->root || route->app_name || route->file || route->deny;
}

typedef struct JobConfig {
        char *name;
        char *on_calendar;    /* not checked: only systemd knows the syntax */
        char **exec_start;    /* words, variables unexpanded */
        char *app_name;       /* or NULL */
        const AppConfig *app; /* an element of Config.apps, or NULL if there is none to start */
} JobConfig;

typedef struct Config {
        unsigned references;
        ServerConfig server;
        AppConfig *apps;
        size_t n_apps;
        size_t n_builders; /* sections that only build; they follow the others in `apps` */
        JobConfig *jobs;
        size_t n_jobs;
        RouteConfig *routes; /* sorted by prefix, in strcmp() order */
        size_t n_routes;
        const RouteConfig *first_with_scripts; /* starts a chain of the routes that have any */
        char *release_folder; /* what ReleaseLink= stands for, once it is pinned; else NULL */
        char service[64];     /* for a command in a message: "shop", "--user shop", or "NAME" if unknown */
} Config;

/* Reads the file and its drop-ins; with a NULL path it gives the defaults and no route. Each Root= must be a
 * folder. The error has one line for each mistake, which starts with "FILE:LINE: ". */
int config_load(const char *path, Config **config, Error *error);

/* The same, but a Root= may be missing. */
int config_load_without_roots(const char *path, Config **config, Error *error);

/* Like config_load(), but it also looks for each app's program, folder and environment files. A server does
 * not, since one app that cannot start is no reason to stop serving the rest. */
int config_check(const char *path, Config **config, Error *error);

/* Reads contents as if they were those of `path`. It opens no file and resolves no host name. */
int config_parse(const char *path, const char *data, size_t size, Config **config, Error *error);

/* Appends every key that has an effect, in a form that loads as the same configuration. */
void config_print(const Config *config, Buffer *out);

int config_copy(const Config *config, Config **copy, Error *error);
Config *config_ref(Config *config);
Config *config_unref(Config *config); /* accepts NULL, returns NULL */

static inline void config_unrefp(Config **config) {
        config_unref(*config);
}

/* The route that serves a normalised path: the one with the longest prefix, or NULL. Logarithmic in the
 * number of routes. */
const RouteConfig *config_find_route(const Config *config, const char *path);

/* What Wake= says of a normalised path, and NoWakeAgents= of a User-Agent, which is "" if there is none. */
bool config_path_wakes(const Config *config, const char *path);
bool config_agent_wakes(const Config *config, const char *agent);
bool agent_matches(const char *pattern, const char *agent); /* as one of NoWakeAgents= does */

/* NULL if there is none of that name. */
const AppConfig *config_find_app(const Config *config, const char *name);
const JobConfig *config_find_job(const Config *config, const char *name);

/* The app for a command that names none: the only one without Connect=, or NULL. False if there are several.
 */
bool config_default_app(const Config *config, const AppConfig **app);

static inline bool access_is_restricted(const ServerConfig *settings) {
        return settings->allow_users.count > 0 || settings->allow_groups.count > 0;
}

static inline size_t commands_count(char **const *commands) {
        size_t count = 0;
        while (commands && commands[count])
                count++;
        return count;
}

/* Whether lull runs it as a server, and not once for each request or not at all. */
static inline bool app_config_is_child_server(const AppConfig *app) {
        return app->protocol != PROTOCOL_CGI && app->connect.length == 0;
}

/* Only such a socket tells whether the app has read what it was sent. */
static inline bool app_config_has_unix_socket(const AppConfig *app) {
        if (app->connect.length > 0)
                return app->connect.any.sa_family == AF_UNIX;
        return app->listen != LISTEN_BY_PORT && app->port == 0;
}

/* php-cgi, or a FastCGI server other than fcgiwrap. */
bool app_config_runs_php(const AppConfig *app);

/* Whether ExecBuild= is its only command, as for a static site. No server sees such an app. */
bool app_config_only_builds(const AppConfig *app);

/* By their printed form. They say no when memory is short. */
bool server_config_equal(const ServerConfig *a, const ServerConfig *b);
bool app_config_equal(const AppConfig *a, const AppConfig *b);
bool route_config_equal(const RouteConfig *a, const RouteConfig *b);

uint32_t app_config_hash(const AppConfig *app);

/* A page that is not where it was written to be may lie below the route's root. */
void error_page_locate(ErrorPage *page, const char *root);

/* The file that `lull serve` reads when it is given none. */
extern const char *const config_default_path;
