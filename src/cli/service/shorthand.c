/* Turns the APP shorthand into config text. */
#include "cli/service/shorthand.h"

#include <fnmatch.h>
#include <sched.h>

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/site/programs.h"
#include "config/config.h"
#include "config/environment.h"
#include "config/words.h"
#include "proto/target.h"

#define PORT_VARIABLE "${PORT}"

enum {
        PHP_WORKERS_PER_CPU = 2,
        PHP_WORKERS_MIN = 4,
        PHP_WORKERS_MAX = 16,
        APACHE_WORKERS_MAX = 8, /* all start at each wake */
        PHP_REQUESTS_PER_WORKER = 10000,
};

static const char *const listen_names[] = {
        [LISTEN_BY_FDS] = "fds",
        [LISTEN_BY_STDIN] = "stdin",
        [LISTEN_BY_PATH] = "path",
        [LISTEN_BY_PORT] = "port",
};

static const struct {
        const char *pattern;
        Runtime runtime;
        ListenMode listen;
} known_programs[] = {
        { "php-cgi*", RUNTIME_PHP, LISTEN_BY_STDIN },   { "php*", RUNTIME_PHP, LISTEN_BY_PORT },
        { "gunicorn*", RUNTIME_PYTHON, LISTEN_BY_FDS }, { "uvicorn*", RUNTIME_PYTHON, LISTEN_BY_FDS },
        { "uwsgi*", RUNTIME_PYTHON, LISTEN_BY_FDS },    { "python*", RUNTIME_PYTHON, LISTEN_BY_FDS },
        { "node", RUNTIME_NODE, LISTEN_BY_PATH },       { "nodejs", RUNTIME_NODE, LISTEN_BY_PATH },
        { "np[mx]", RUNTIME_NODE, LISTEN_BY_PATH },     { "pnpm", RUNTIME_NODE, LISTEN_BY_PATH },
        { "yarn*", RUNTIME_NODE, LISTEN_BY_PATH },      { "bun", RUNTIME_NODE, LISTEN_BY_PORT },
        { "deno", RUNTIME_NODE, LISTEN_BY_PORT },       { "java", RUNTIME_JAVA, LISTEN_BY_PORT },
        { "*", RUNTIME_OTHER, LISTEN_BY_FDS },
};

int shorthand_take_command(Shorthand *shorthand, int argc, char **argv) {
        for (int i = 1; i < argc; i++)
                if (streq(argv[i], "--")) {
                        shorthand->command = argv + i + 1;
                        return i;
                }
        return argc;
}

bool shorthand_take_option(Shorthand *shorthand, int option, const char *value) {
        switch (option) {
        case OPTION_STATIC:
                shorthand->static_root = value;
                return true;
        case OPTION_PHP:
                shorthand->php_root = value;
                return true;
        case OPTION_CGI:
                shorthand->cgi_program = value;
                return true;
        case OPTION_HTACCESS:
                shorthand->htaccess = value;
                return true;
        case OPTION_CHDIR:
                shorthand->chdir = value;
                return true;
        case OPTION_APP_LISTEN:
                shorthand->app_listen = value;
                return true;
        default:
                return false;
        }
}

bool shorthand_is_given(const Shorthand *shorthand) {
        return shorthand->static_root || shorthand->php_root || shorthand->command || shorthand->chdir ||
               shorthand->app_listen || shorthand->cgi_program || shorthand->htaccess;
}

static int listen_from_name(const char *name) {
        for (size_t i = 0; i < ELEMENTS(listen_names); i++)
                if (streq(name, listen_names[i]))
                        return (int) i;
        return -EINVAL;
}

/* The folder as it was typed. */
static const char *shorthand_folder(const Shorthand *shorthand) {
        if (shorthand->command || shorthand->cgi_program)
                return shorthand->chdir ? shorthand->chdir : ".";
        return shorthand->php_root ? shorthand->php_root : shorthand->static_root;
}

int command_check_is_server(char **command, Error *error) {
        if (command[1] || fnmatch("*.cgi", command[0], 0) != 0)
                return 0;
        return error_set(error, -EINVAL, "%s is a CGI program, not a server; give --cgi in place of --",
                         command[0]);
}

int shorthand_check(const Shorthand *shorthand, Error *error) {
        int kinds = !!shorthand->static_root + !!shorthand->php_root + !!shorthand->cgi_program +
                    !!shorthand->command;
        if (kinds != 1)
                return error_set(error, -EINVAL,
                                 "give %s of --static DIR, --php DIR, --cgi PROGRAM and -- COMMAND",
                                 kinds == 0 ? "one" : "only one");
        if (shorthand->command && !shorthand->command[0])
                return error_set(error, -EINVAL, "a command must follow --");
        bool is_site = shorthand->static_root || shorthand->php_root;
        if ((is_site && shorthand->chdir) || (!shorthand->command && shorthand->app_listen))
                return error_set(error, -EINVAL,
                                 "--chdir and --app-listen go only with -- COMMAND, and --chdir with --cgi");
        if (shorthand->command && command_check_is_server(shorthand->command, error) < 0)
                return -EINVAL;
        if (shorthand->htaccess && !is_site)
                return error_set(error, -EINVAL, "--htaccess goes only with --php and --static");
        if (shorthand->htaccess && !streq(shorthand->htaccess, "apache") &&
            !streq(shorthand->htaccess, "ignore"))
                return error_set(error, -EINVAL, "--htaccess takes apache or ignore, not %s",
                                 shorthand->htaccess);
        if (shorthand_folder(shorthand)[0] == '\0')
                return error_set(error, -EINVAL, "the name of the folder is empty; write . for this one");
        if (shorthand->app_listen && listen_from_name(shorthand->app_listen) < 0)
                return error_set(error, -EINVAL, "--app-listen takes fds, stdin, path or port, not %s",
                                 shorthand->app_listen);
        return 0;
}

/* The program's name, or the module's in `python3 -m MODULE`. */
static const char *shorthand_server_name(const Shorthand *shorthand) {
        const char *name = filename_base(shorthand->program);
        char **words = shorthand->command;
        if (words && after_prefix(name, "python") && words[1] && streq(words[1], "-m") && words[2] &&
            (streq(words[2], "gunicorn") || streq(words[2], "uvicorn")))
                return words[2];
        return name;
}

static bool shorthand_is_php_pool(const Shorthand *shorthand) {
        return shorthand->php_root || after_prefix(shorthand_server_name(shorthand), "php-cgi") != NULL;
}

/* A command that mentions the variable binds it, and the words around it tell as what. */
static ListenMode listen_from_command(char **words, ListenMode usual) {
        for (size_t i = 1; words && words[i]; i++) {
                if (!strstr(words[i], PORT_VARIABLE) && !strstr(words[i], "$PORT"))
                        continue;
                bool path = strstr(words[i], "unix:") || strstr(words[i], "--uds") ||
                            streq(words[i - 1], "--uds") || after_prefix(words[i - 1], "--unix");
                return path ? LISTEN_BY_PATH : LISTEN_BY_PORT;
        }
        return usual;
}

static bool shorthand_uses_apache(const Shorthand *shorthand) {
        return shorthand->site && shorthand->site->apache;
}

static void shorthand_identify(Shorthand *shorthand) {
        if (shorthand_uses_apache(shorthand)) {
                shorthand->runtime = shorthand->php_root ? RUNTIME_PHP : RUNTIME_OTHER;
                shorthand->listen = LISTEN_BY_PORT;
                return;
        }
        if (shorthand->cgi_program) {
                shorthand->runtime = RUNTIME_OTHER;
                shorthand->listen = LISTEN_BY_FDS;
                return;
        }
        if (shorthand->php_root) {
                shorthand->runtime = RUNTIME_PHP;
                shorthand->listen = LISTEN_BY_STDIN;
                return;
        }

        size_t known = 0;
        while (fnmatch(known_programs[known].pattern, shorthand_server_name(shorthand), 0) != 0)
                known++;
        shorthand->runtime = known_programs[known].runtime;
        shorthand->listen = shorthand->app_listen
                                    ? (ListenMode) listen_from_name(shorthand->app_listen)
                                    : listen_from_command(shorthand->command, known_programs[known].listen);
}

/* NULL for a site. */
static const char *shorthand_typed_program(const Shorthand *shorthand) {
        return shorthand->command ? shorthand->command[0] : shorthand->cgi_program;
}

int shorthand_check_package(const Shorthand *shorthand, Error *error) {
        if (!shorthand->cgi_program || !shorthand->program)
                return 0;
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(package_release) Package package = { 0 };
        package_read(&package, &pool, shorthand->program);
        if (package.has_other_guards || package.has_alias_guards)
                return error_set(
                        error, -ENOTSUP,
                        "%s has guards that only Apache can follow.\nTo serve the program without them, guard it in your proxy, and give --cgi a script of your own that runs it.",
                        package.config);
        return pool_error(&pool, error);
}

int shorthand_resolve(Shorthand *shorthand, Error *error) {
        const char *typed = shorthand_folder(shorthand);
        shorthand->folder = filename_absolute(NULL, typed);
        int r = shorthand->folder ? folder_check(shorthand->folder) : negative_errno();
        if (r < 0)
                return error_set(error, r, "cannot use the folder %s: %m", typed);
        if (!shorthand_typed_program(shorthand))
                return 0;

        r = program_locate(shorthand_typed_program(shorthand), shorthand->folder, getenv("PATH"),
                           &shorthand->program, error);
        if (r >= 0)
                r = shorthand_check_package(shorthand, error);
        if (r < 0)
                return r;
        if (shorthand->cgi_program && !shorthand->chdir) {
                free(shorthand->folder);
                shorthand->folder =
                        strndup(shorthand->program,
                                MAX(filename_base(shorthand->program) - shorthand->program - 1, 1));
                if (!shorthand->folder)
                        return error_set(error, -ENOMEM, "%m");
        }
        shorthand_identify(shorthand);
        return 0;
}

int shorthand_use_site(Shorthand *shorthand, const Site *site, Error *error) {
        shorthand->site = site;
        free(TAKE(shorthand->program));
        int r = 0;
        if (site->apache && !(shorthand->program = strdup(site->apache)))
                r = error_set(error, -ENOMEM, "%m");
        else if (!site->apache && shorthand->php_root)
                r = php_locate(&shorthand->program, error);
        if (shorthand->program)
                shorthand_identify(shorthand);
        return r;
}

int shorthand_assume(Shorthand *shorthand, const Site *site) {
        Error ignored;
        shorthand->folder = strdup(shorthand_folder(shorthand));
        if (!shorthand->folder)
                return -ENOMEM;

        const char *program = shorthand_typed_program(shorthand);
        if (!program) {
                int r = shorthand_use_site(shorthand, site, &ignored);
                if (r >= 0 || r == -ENOMEM)
                        return r;
                program = "/usr/bin/php-cgi";
        }
        shorthand->program = strdup(program);
        if (!shorthand->program)
                return -ENOMEM;
        shorthand_identify(shorthand);
        return 0;
}

static void write_path(const char *key, const char *path, Buffer *config) {
        buffer_printf(config, "%s=", key);
        text_write(path, config);
        buffer_append_char(config, '\n');
}

static int count_php_workers(void) {
        cpu_set_t cpus;
        int workers =
                sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? 0 : PHP_WORKERS_PER_CPU * CPU_COUNT(&cpus);
        return MIN(MAX(workers, PHP_WORKERS_MIN), PHP_WORKERS_MAX);
}

/* The workers are forked from one parent, which is what lets them share OPcache's memory. */
static void write_php_pool(Buffer *config) {
        buffer_printf(config, "Protocol=fastcgi\nEnvironment=PHP_FCGI_CHILDREN=%d PHP_FCGI_MAX_REQUESTS=%d\n",
                      count_php_workers(), PHP_REQUESTS_PER_WORKER);
}

static void write_php_setting(const Shorthand *shorthand, const char *name, const char *value,
                              Buffer *config) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        if (shorthand_uses_apache(shorthand)) {
                buffer_append_text(config, " -c ");
                buffer_printf(&word, "php_value %s %s", name, value);
        } else {
                buffer_append_text(config, " -d ");
                buffer_printf(&word, "%s=%s", name, value);
        }
        command_write_argument(buffer_data(&word), false, config);
        config->failed |= word.failed;
}

/* The folder that PHP's sessions have by default is read-only in a sandbox, and what clears it out would not
 * find them. */
static void write_php_sessions(const Shorthand *shorthand, Buffer *config) {
        write_php_setting(shorthand, "session.save_path", shorthand->session_folder, config);
        write_php_setting(shorthand, "session.gc_probability", "1", config);
}

/* These three go on from the program's name in ExecStart=. */
static void write_apache(const Site *site, Buffer *config) {
        CLEANUP(buffer_release) Buffer include = { 0 };
        if (site->root.package_config) {
                buffer_printf(&include, "Include %s", site->root.package_config);
                buffer_append_text(config, " -c ");
                command_write_argument(buffer_data(&include), false, config);
        }
        config->failed |= include.failed;
        buffer_printf(config, "\nListen=port\nConcurrency=%d\n",
                      MIN(count_php_workers(), APACHE_WORKERS_MAX));
}

static void write_cgi(Buffer *config) {
        buffer_append_text(config, "\nProtocol=cgi\n");
}

static void write_server(const Shorthand *shorthand, Buffer *config) {
        bool binds = shorthand->listen == LISTEN_BY_PATH || shorthand->listen == LISTEN_BY_PORT;
        for (size_t i = 1; shorthand->command && shorthand->command[i]; i++) {
                buffer_append_char(config, ' ');
                command_write_argument(shorthand->command[i], binds, config);
        }
        if (shorthand->php_root)
                buffer_append_text(config, " -d " SHORTHAND_UPLOAD_LIMIT
                                           " -d post_max_size=${" BODY_LIMIT_VARIABLE "}");
        buffer_printf(config, "\nListen=%s\n", listen_names[shorthand->listen]);
        if (shorthand_is_php_pool(shorthand))
                write_php_pool(config);
        /* uvicorn does not look at LISTEN_FDS, and trusts no peer that has no IP address. */
        if (after_prefix(shorthand_server_name(shorthand), "uvicorn"))
                buffer_printf(config, "Environment=FORWARDED_ALLOW_IPS=*%s\n",
                              shorthand->listen == LISTEN_BY_FDS ? " UVICORN_FD=3" : "");
}

static void write_app(const Shorthand *shorthand, const char *name, Buffer *config) {
        buffer_printf(config, "[App %s]\nExecStart=", name);
        command_write_argument(shorthand->program, false, config);
        if (shorthand->session_folder)
                write_php_sessions(shorthand, config);
        if (shorthand_uses_apache(shorthand))
                write_apache(shorthand->site, config);
        else if (shorthand->cgi_program)
                write_cgi(config);
        else
                write_server(shorthand, config);
        write_path("WorkingDirectory", shorthand->folder, config);
        buffer_printf(config, "%s\n", shorthand->more_settings ? shorthand->more_settings : "");
}

static bool shorthand_has_file(const Shorthand *shorthand, const char *name) {
        CLEANUP(freep) char *path = filename_absolute(shorthand_folder_on_disk(shorthand), name);
        return path && access(path, F_OK) == 0;
}

static void write_exported_site(const Shorthand *shorthand, Buffer *config) {
        buffer_append_text(config, "Extensions=.html\n");
        CLEANUP(freep) char *page = filename_absolute(shorthand->folder, "404.html");
        if (!page || !shorthand_has_file(shorthand, "404.html"))
                return;
        buffer_append_text(config, "ErrorPage=404 ");
        text_write(page, config);
        buffer_append_char(config, '\n');
}

static void write_route_header(const char *prefix, Buffer *config) {
        buffer_append_text(config, "[Route ");
        path_encode(prefix, config);
        buffer_append_text(config, "]\n");
}

static void write_denied_path(const char *path, Buffer *config) {
        buffer_append_text(config, "# Because of its package's config for Apache.\n");
        write_route_header(path, config);
        buffer_append_text(config, "Deny=yes\n\n");
}

static void write_alias(Pool *pool, const Package *package, const char *prefix, const char *folder,
                        Buffer *config) {
        const char *real = pool_real_path(pool, folder);
        for (size_t i = 0; i < package->denied.count; i++)
                if (path_after_prefix(real, package->denied.items[i]))
                        return;
        for (size_t i = 0; i < package->denied.count; i++) {
                const char *rest = path_after_prefix(package->denied.items[i], real);
                if (rest && !path_is_hidden(rest))
                        write_denied_path(pool_printf(pool, "%s%s", prefix, rest), config);
        }
        write_route_header(prefix, config);
        write_path("Root", folder, config);
        buffer_append_char(config, '\n');
}

/* A packaged CGI program expects its styles and images where its package has Apache put them. */
static void write_package_aliases(const char *program, Buffer *config) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(package_release) Package package = { 0 };
        package_read(&package, &pool, program);
        for (size_t i = 0; !pool.failed && i < package.alias_paths.count; i++) {
                const char *prefix = package.alias_paths.items[i], *folder = package.alias_folders.items[i];
                bool holds_program = path_after_prefix(program, pool_real_path(&pool, folder)) != NULL;
                if (!prefix[1] || holds_program || strings_contain(&package.script_alias_paths, prefix) ||
                    folder_check(folder) < 0)
                        continue;
                write_alias(&pool, &package, prefix, folder, config);
        }

        /* Or beside itself, as gitweb does. Nothing else there is served, since it may be code. */
        const char *beside =
                pool_printf(&pool, "%s/static", pool_parent(&pool, pool_real_path(&pool, program)));
        if (after_prefix(beside, "/usr/share/") && folder_check(beside) == 0 &&
            !strings_contain(&package.alias_paths, "/static"))
                write_alias(&pool, &package, "/static", beside, config);
        config->failed |= pool.failed;
}

static void write_scriptless_paths(const Shorthand *shorthand, Buffer *config) {
        const Strings *paths = &shorthand->site->root.scriptless_paths;
        if (paths->count == 0)
                return;
        buffer_printf(config, "Scripts=%s", shorthand_uses_apache(shorthand) ? APACHE_SCRIPTS : "*.php");
        for (size_t i = 0; i < paths->count; i++) {
                CLEANUP(buffer_release) Buffer word = { 0 };
                buffer_printf(&word, "!%s", paths->items[i]);
                buffer_append_char(config, ' ');
                word_write(buffer_data(&word), config);
                config->failed |= word.failed;
        }
        buffer_append_char(config, '\n');
}

static void write_site_settings(const Shorthand *shorthand, const SiteScan *scan, Buffer *config) {
        if (shorthand->htaccess && streq(shorthand->htaccess, "ignore"))
                buffer_append_text(config, "Htaccess=ignore\n");
        for (size_t i = 0; i < scan->link_folders.count; i++) {
                buffer_append_text(config, "LinksInto=");
                word_write(scan->link_folders.items[i], config);
                buffer_append_char(config, '\n');
        }
}

/* No upload can run there. */
static void write_content_route(const Shorthand *shorthand, const char *name, Buffer *config) {
        buffer_append_text(config, "[Route /wp-content]\nRoot=" PACKAGED_WORDPRESS_CONTENT "\n");
        if (shorthand_uses_apache(shorthand))
                buffer_printf(config, "App=%s\nFileAccess=deny / ~[.]ph(p|tml|ar)$\n", name);
        if (shorthand->site)
                write_site_settings(shorthand, &shorthand->site->content, config);
        buffer_append_char(config, '\n');
}

/* Under Apache that is for the site's own rules to say, but Debian's WordPress may not write its own. */
static bool shorthand_has_front_controller(const Shorthand *shorthand) {
        if (shorthand_uses_apache(shorthand))
                return streq(shorthand->folder, PACKAGED_WORDPRESS);
        if (shorthand->awaits_release && !shorthand->coming_folder)
                return true;
        return shorthand_has_file(shorthand, "index.php");
}

void shorthand_write(const Shorthand *shorthand, const char *name, Buffer *config) {
        bool php = shorthand->program && !shorthand->cgi_program && shorthand_is_php_pool(shorthand);
        if (shorthand->program)
                write_app(shorthand, name, config);
        if (shorthand->cgi_program && shorthand->program)
                write_package_aliases(shorthand->program, config);
        for (size_t i = 0; shorthand->site && i < shorthand->site->root.denied_paths.count; i++)
                write_denied_path(shorthand->site->root.denied_paths.items[i], config);
        if (php && site_has_content_folder(shorthand->folder))
                write_content_route(shorthand, name, config);

        buffer_append_text(config, "[Route /]\n");
        if (php || shorthand->static_root)
                write_path("Root", shorthand->folder, config);
        if (shorthand->program)
                buffer_printf(config, "App=%s\n", name);
        if (php && shorthand_has_front_controller(shorthand))
                buffer_append_text(config, "Fallback=/index.php\n");
        if (php && shorthand->site)
                write_scriptless_paths(shorthand, config);
        if (shorthand->static_root && shorthand_uses_apache(shorthand))
                buffer_append_text(config, "Scripts=\n");
        else if (shorthand->static_root)
                write_exported_site(shorthand, config);
        if (shorthand->site)
                write_site_settings(shorthand, &shorthand->site->root, config);
}

void shorthand_release(Shorthand *shorthand) {
        free(TAKE(shorthand->folder));
        free(TAKE(shorthand->program));
}
