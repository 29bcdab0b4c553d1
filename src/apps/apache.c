/* Runs the distribution's Apache on an instance's port. */
#include "apps/apache.h"

#include <glob.h>
#include <inttypes.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "apps/private-folder.h"
#include "base/filesystem.h"
#include "proto/apache-fields.h"
#include "proto/target.h"

#define NOBODY 65534

enum {
        WORKERS_MAX = 128,
        KEY_BYTES = 16,
};

/* What Debian enables, without the status page; and what .htaccess files ask for most often besides. */
static const char *const modules[] = {
        "mpm_prefork", "unixd",      "version",     "access_compat", "alias",           "auth_basic",
        "authn_core",  "authn_file", "authz_core",  "authz_host",    "authz_groupfile", "authz_user",
        "autoindex",   "deflate",    "dir",         "env",           "expires",         "filter",
        "headers",     "mime",       "negotiation", "remoteip",      "rewrite",         "setenvif",
};

/* apache-module.c, compiled. */
static const unsigned char own_module[] = {
#include "apache-module.bytes.h"
};

/* lull enforces the limits of size and time. A rule of the server's own comes before every .htaccess. */
static const char fixed_settings[] =
        "LoadModule lull_module /proc/self/fd/3\n"
        "ServerName localhost\n"
        "ServerTokens Prod\n"
        "ServerSignature Off\n"
        "TraceEnable Off\n"
        "KeepAlive Off\n"
        "Timeout 86400\n"
        "LimitRequestBody 0\n"
        "LimitRequestFields 0\n"
        "ErrorLog /proc/self/fd/2\n"
        "ErrorLogFormat \"[%-m:%l] %E: %M\"\n"
        "LogLevel warn\n"
        "TypesConfig /etc/mime.types\n"
        "IndexIgnore .*\n"
        "RemoteIPHeader " APACHE_ADDRESS_FIELD "\n"
        "RemoteIPInternalProxy 127.0.0.1\n"
        "SetEnvIfExpr \"%{HTTPS} == 'on'\" HTTPS=on\n"
        "RequestHeader unset " APACHE_KEY_FIELD "\n"
        "RequestHeader unset " APACHE_SCHEME_FIELD "\n"
        "Header always set " APACHE_PATH_FIELD " \"expr=%{escape:%{REQUEST_URI}}\"\n"
        "<Directory />\n"
        "Options FollowSymLinks\n"
        "AllowOverride None\n"
        "Require all denied\n"
        "RewriteEngine Off\n"
        "</Directory>\n"
        "<FilesMatch ^\\.ht>\n"
        "Require all denied\n"
        "</FilesMatch>\n";

/* As the distribution has it. The place matters: a folder's own SetHandler does not outweigh this one. */
static const char php_settings[] = "Define " APACHE_PHP_DEFINE "\n"
                                   "<FilesMatch \".+" APACHE_PHP_FILES "\">\n"
                                   "SetHandler " APACHE_PHP_HANDLER "\n"
                                   "</FilesMatch>\n";

const char *apache_key(void) {
        static char key[2 * KEY_BYTES + 1];
        uint8_t bytes[KEY_BYTES];
        if (!key[0] && getrandom(bytes, sizeof(bytes), 0) == sizeof(bytes))
                for (size_t i = 0; i < sizeof(bytes); i++)
                        (void) snprintf(key + 2 * i, sizeof("ff"), "%02x", bytes[i]);
        return key;
}

static const char *apache_module_folder(const char *program) {
        return streq(filename_base(program), "httpd") ? "/etc/httpd/modules" : "/usr/lib/apache2/modules";
}

/* The newest, and found at each start, so that an upgrade of PHP needs no command. */
char *apache_find_php(const char *program) {
        CLEANUP(freep) char *pattern = filename_absolute(apache_module_folder(program), "libphp*.so");
        glob_t found;
        if (!pattern || glob(pattern, 0, NULL, &found) != 0)
                return NULL;
        const char *newest = found.gl_pathv[0];
        for (size_t i = 1; i < found.gl_pathc; i++)
                if (strverscmp(found.gl_pathv[i], newest) > 0)
                        newest = found.gl_pathv[i];
        char *path = strdup(newest);
        globfree(&found);
        return path;
}

/* Apache has no way to escape a variable, a line break or every backslash, so those spoil the text. */
static void write_word(Buffer *text, const char *word, bool is_pattern) {
        text->failed |= strstr(word, "${") || strpbrk(word, "\r\n\\");
        buffer_append_text(text, " \"");
        for (; *word; word++)
                if (is_pattern && is_one_of(*word, "*?["))
                        buffer_printf(text, "[%c]", *word);
                else if (*word == '"')
                        buffer_append_text(text, "\\\"");
                else
                        buffer_append_char(text, *word);
        buffer_append_char(text, '"');
}

static void write_directive(Buffer *text, const char *name, const char *value) {
        buffer_append_text(text, name);
        write_word(text, value, false);
        buffer_append_char(text, '\n');
}

/* All workers start at once, as Apache adds only one a second. Beyond those that have a request, as many
 * again may be working on after their answer. */
static void write_process(const AppConfig *config, const Endpoint *endpoint, Buffer *text) {
        unsigned workers = MIN(config->concurrency, WORKERS_MAX);
        buffer_printf(text,
                      "Listen 127.0.0.1:%u\n"
                      "StartServers %u\n"
                      "MinSpareServers 1\n"
                      "MaxSpareServers %u\n"
                      "MaxRequestWorkers %u\n"
                      "MaxConnectionsPerChild 10000\n"
                      "LimitRequestLine %zu\n"
                      "LimitRequestFieldSize %zu\n",
                      endpoint_port(endpoint), workers, workers + 1, 2 * workers, REQUEST_HEAD_MOST,
                      REQUEST_HEAD_MOST);
        write_directive(text, "PidFile", endpoint->pid_file.local.sun_path);

        /* Its workers refuse to be root. */
        if (geteuid() == 0) {
                const struct passwd *account = getpwnam("www-data");
                buffer_printf(text, "User #%u\nGroup #%u\n", account ? account->pw_uid : NOBODY,
                              account ? account->pw_gid : NOBODY);
        }

        buffer_printf(text,
                      "RewriteEngine On\n"
                      "RewriteCond expr \"-z reqenv('REDIRECT_STATUS') && "
                      "req_novary('" APACHE_KEY_FIELD "') != '%s'\"\n"
                      "RewriteRule ^ - [F,NS]\n",
                      apache_key());
}

static void write_route(const RouteConfig *route, Buffer *text) {
        if (streq(route->prefix, "/")) {
                write_directive(text, "DocumentRoot", route->root);
        } else {
                buffer_append_text(text, "Alias");
                write_word(text, route->prefix, false);
                write_directive(text, "", route->root);
        }

        buffer_append_text(text, "<Directory");
        write_word(text, route->root, true);
        buffer_printf(text, ">\nRequire all granted\nAllowOverride %s\n",
                      route->htaccess == HTACCESS_MODE_IGNORE ? "None" : "All");
        buffer_append_text(text, route->index[0] ? "DirectoryIndex" : "DirectoryIndex disabled");
        for (char **name = route->index; *name; name++)
                write_word(text, *name, false);
        buffer_append_char(text, '\n');
        if (route->fallback) {
                CLEANUP(buffer_release) Buffer target = { 0 };
                path_encode(streq(route->prefix, "/") ? "" : route->prefix, &target);
                path_encode(route->fallback, &target);
                write_directive(text, "FallbackResource", buffer_data(&target));
                text->failed |= target.failed;
        }
        buffer_append_text(text, "</Directory>\n");
}

static bool app_has_scripts(const AppConfig *app) {
        for (const RouteConfig *route = app->owner->first_with_scripts; route;
             route = route->next_with_scripts)
                if (route->app == app)
                        return true;
        return false;
}

static bool app_has_linked_root(const AppConfig *app) {
        for (const RouteConfig *route = app->owner->first_with_scripts; route;
             route = route->next_with_scripts) {
                CLEANUP(freep) char *real = route->app == app ? realpath(route->root, NULL) : NULL;
                if (real && !streq(real, route->root))
                        return true;
        }
        return false;
}

/* An .htaccess can make a script of any file, but cannot undo php_admin_flag. A route without scripts is
 * known by its prefix, since the root of one with them may lie inside its own. */
static void write_scriptless_places(const RouteConfig *route, Buffer *text) {
        if (!route->scripts[0]) {
                buffer_append_text(text, "<If \"%{CONTEXT_PREFIX} == unescape('");
                for (const char *c = streq(route->prefix, "/") ? "" : route->prefix; *c; c++)
                        if (*c == '/')
                                buffer_append_char(text, '/');
                        else
                                buffer_printf(text, "%%%02x", (unsigned char) *c);
                buffer_append_text(text, "')\">\nphp_admin_flag engine off\n</If>\n");
        }

        for (char **pattern = route->scripts; *pattern; pattern++) {
                const char *excepted = after_prefix(*pattern, "!");
                if (!excepted)
                        continue;
                CLEANUP(buffer_release) Buffer folder = { 0 };
                buffer_printf(&folder, "%s%s", route->root, excepted);
                buffer_append_text(text, "<Directory");
                write_word(text, buffer_data(&folder), true);
                buffer_append_text(text, ">\nphp_admin_flag engine off\n</Directory>\n");
                text->failed |= folder.failed;
        }
}

static int write_php(const AppConfig *config, const Launch *launch, Buffer *text, Error *error) {
        const char *program = launch->command.items[0];
        CLEANUP(freep) char *module = apache_find_php(program);
        if (!module)
                return error_set(
                        error, -ENOENT,
                        "%s has no PHP; install libapache2-mod-php, or give the route an empty Scripts=",
                        apache_module_folder(program));
        const char *limit = environment_get(&launch->environment, BODY_LIMIT_VARIABLE);
        write_directive(text, "LoadModule php_module", module);
        write_directive(text, "php_value upload_max_filesize", limit);
        write_directive(text, "php_value post_max_size", limit);
        buffer_append_text(text, php_settings);

        /* PHP would go on running the folder that the link used to lead to. */
        if (app_has_linked_root(config))
                buffer_append_text(text, "php_admin_value realpath_cache_size 0\n"
                                         "php_admin_flag opcache.revalidate_path on\n");
        return 0;
}

static int write_config(const AppConfig *config, const Launch *launch, const Endpoint *endpoint, Buffer *text,
                        Error *error) {
        const char *folder = apache_module_folder(launch->command.items[0]);
        for (size_t i = 0; i < ELEMENTS(modules); i++)
                buffer_printf(text, "<IfModule !%s_module>\nLoadModule %s_module %s/mod_%s.so\n</IfModule>\n",
                              modules[i], modules[i], folder, modules[i]);
        write_process(config, endpoint, text);
        buffer_append_text(text, fixed_settings);
        bool has_php = app_has_scripts(config);
        int r = has_php ? write_php(config, launch, text, error) : 0;
        if (r < 0)
                return r;

        /* The first Alias that matches counts, and a longer prefix sorts later. */
        const Config *owner = config->owner;
        for (size_t i = owner->n_routes; i-- > 0;) {
                const RouteConfig *route = &owner->routes[i];
                if (route->app != config || !route->root)
                        continue;
                write_route(route, text);
                if (has_php)
                        write_scriptless_places(route, text);
                if (buffer_error(text) < 0)
                        return error_set(
                                error, -EINVAL,
                                "Apache cannot take a path with ${, \\ or a line break, as in [Route %s]",
                                route->prefix);
        }
        return 0;
}

/* In memory, because the private folder may be on a file system that allows no code. */
static int own_module_open(Error *error) {
        static int kept = -1;
        if (kept >= 0)
                return kept;
        CLEANUP(closep) int fd = memfd_create("mod_lull.so", MFD_CLOEXEC);
        if (fd < 0 || write(fd, own_module, sizeof(own_module)) != (ssize_t) sizeof(own_module))
                return error_set(error, negative_errno(), "cannot keep a module for Apache in memory: %m");
        kept = take_fd(&fd);
        return kept;
}

int apache_prepare(Launch *launch, const AppConfig *config, Endpoint *endpoint, Error *error) {
        if (!apache_key()[0])
                return error_set(error, -EIO, "the kernel gives no random bytes for Apache's key");
        int module = own_module_open(error);
        if (module < 0)
                return module;

        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = private_folder_new_path("pid", &endpoint->pid_file, error);
        if (r >= 0)
                r = write_config(config, launch, endpoint, &text, error);
        if (r >= 0)
                r = endpoint_store_config(endpoint, &text, error);
        if (r < 0)
                return r;

        const char *flags[] = { "-DFOREGROUND", "-d", "/", "-f", endpoint->config_file.local.sun_path };
        for (size_t i = 0; i < ELEMENTS(flags) && r >= 0; i++)
                r = strings_add(&launch->command, flags[i]);
        if (r < 0)
                return error_set(error, r, "%m");
        launch->plan.command = launch->command.items;
        launch->plan.listener = module;
        launch->plan.quit_signal = SIGWINCH;
        return 0;
}
