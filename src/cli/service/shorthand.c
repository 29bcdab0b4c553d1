/* Turns the APP shorthand into config text. */
#include "cli/service/shorthand.h"

#include <fnmatch.h>
#include <sched.h>

#include "base/filesystem.h"
#include "cli/site/php.h"
#include "config/environment.h"
#include "config/words.h"

#define PORT_VARIABLE "${PORT}"
#define PACKAGED_WORDPRESS "/usr/share/wordpress"
#define PACKAGED_WORDPRESS_CONTENT "/var/lib/wordpress/wp-content"

enum {
        PHP_WORKERS_PER_CPU = 2,
        PHP_WORKERS_MIN = 4,
        PHP_WORKERS_MAX = 16,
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
               shorthand->app_listen;
}

static int listen_from_name(const char *name) {
        for (size_t i = 0; i < ELEMENTS(listen_names); i++)
                if (streq(name, listen_names[i]))
                        return (int) i;
        return -EINVAL;
}

/* The folder as it was typed. */
static const char *shorthand_folder(const Shorthand *shorthand) {
        if (shorthand->command)
                return shorthand->chdir ? shorthand->chdir : ".";
        return shorthand->php_root ? shorthand->php_root : shorthand->static_root;
}

int shorthand_check(const Shorthand *shorthand, Error *error) {
        int kinds = !!shorthand->static_root + !!shorthand->php_root + !!shorthand->command;
        if (kinds != 1)
                return error_set(error, -EINVAL, "give %s of --static DIR, --php DIR and -- COMMAND",
                                 kinds == 0 ? "one" : "only one");
        if (shorthand->command && !shorthand->command[0])
                return error_set(error, -EINVAL, "a command must follow --");
        if (!shorthand->command && (shorthand->chdir || shorthand->app_listen))
                return error_set(error, -EINVAL, "--chdir and --app-listen go only with -- COMMAND");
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

void shorthand_identify(Shorthand *shorthand) {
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

int shorthand_resolve(Shorthand *shorthand, Error *error) {
        const char *typed = shorthand_folder(shorthand);
        shorthand->folder = filename_absolute(NULL, typed);
        int r = shorthand->folder ? folder_check(shorthand->folder) : negative_errno();
        if (r < 0)
                return error_set(error, r, "cannot use the folder %s: %m", typed);
        if (shorthand->static_root)
                return 0;

        if (shorthand->command)
                r = program_locate(shorthand->command[0], shorthand->folder, getenv("PATH"),
                                   &shorthand->program, error);
        else
                r = php_locate(&shorthand->program, error);
        if (r < 0)
                return r;

        shorthand_identify(shorthand);
        return 0;
}

int shorthand_assume(Shorthand *shorthand) {
        Error ignored;
        shorthand->folder = strdup(shorthand_folder(shorthand));
        if (shorthand->static_root)
                return shorthand->folder ? 0 : -ENOMEM;
        if (shorthand->command || php_locate(&shorthand->program, &ignored) < 0)
                shorthand->program = strdup(shorthand->command ? shorthand->command[0] : "/usr/bin/php-cgi");
        if (!shorthand->folder || !shorthand->program)
                return -ENOMEM;
        shorthand_identify(shorthand);
        return 0;
}

static void write_path(const char *key, const char *path, Buffer *config) {
        buffer_printf(config, "%s=", key);
        text_write(path, config);
        buffer_append_char(config, '\n');
}

/* The workers are forked from one parent, which is what lets them share OPcache's memory. */
static void write_php_pool(Buffer *config) {
        cpu_set_t cpus;
        int workers =
                sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? 0 : PHP_WORKERS_PER_CPU * CPU_COUNT(&cpus);
        workers = MAX(workers, PHP_WORKERS_MIN);
        buffer_printf(config, "Protocol=fastcgi\nEnvironment=PHP_FCGI_CHILDREN=%d PHP_FCGI_MAX_REQUESTS=%d\n",
                      MIN(workers, PHP_WORKERS_MAX), PHP_REQUESTS_PER_WORKER);
}

static void write_app(const Shorthand *shorthand, const char *name, Buffer *config) {
        bool binds = shorthand->listen == LISTEN_BY_PATH || shorthand->listen == LISTEN_BY_PORT;
        buffer_printf(config, "[App %s]\nExecStart=", name);
        command_write_argument(shorthand->program, false, config);
        for (size_t i = 1; shorthand->command && shorthand->command[i]; i++) {
                buffer_append_char(config, ' ');
                command_write_argument(shorthand->command[i], binds, config);
        }
        if (shorthand->php_root)
                buffer_append_text(config, " -d " SHORTHAND_UPLOAD_LIMIT
                                           " -d post_max_size=${" BODY_LIMIT_VARIABLE "}");
        buffer_printf(config, "\nListen=%s\n", listen_names[shorthand->listen]);
        write_path("WorkingDirectory", shorthand->folder, config);

        if (shorthand_is_php_pool(shorthand))
                write_php_pool(config);
        /* uvicorn does not look at LISTEN_FDS, and trusts no peer that has no IP address. */
        if (after_prefix(shorthand_server_name(shorthand), "uvicorn"))
                buffer_printf(config, "Environment=FORWARDED_ALLOW_IPS=*%s\n",
                              shorthand->listen == LISTEN_BY_FDS ? " UVICORN_FD=3" : "");
        buffer_printf(config, "%s\n", shorthand->more_settings ? shorthand->more_settings : "");
}

static void write_exported_site(const char *folder, Buffer *config) {
        buffer_append_text(config, "Extensions=.html\n");
        CLEANUP(freep) char *page = filename_absolute(folder, "404.html");
        if (!page || access(page, F_OK) < 0)
                return;
        buffer_append_text(config, "ErrorPage=404 ");
        text_write(page, config);
        buffer_append_char(config, '\n');
}

void shorthand_write(const Shorthand *shorthand, const char *name, Buffer *config) {
        bool php = shorthand->program && shorthand_is_php_pool(shorthand);
        if (shorthand->program)
                write_app(shorthand, name, config);
        /* Debian keeps this folder outside the root. Without an app on the route, no upload can run. */
        if (php && streq(shorthand->folder, PACKAGED_WORDPRESS) &&
            folder_check(PACKAGED_WORDPRESS_CONTENT) == 0)
                buffer_append_text(config, "[Route /wp-content]\nRoot=" PACKAGED_WORDPRESS_CONTENT "\n\n");
        buffer_append_text(config, "[Route /]\n");
        if (php || !shorthand->program)
                write_path("Root", shorthand->folder, config);
        if (shorthand->program)
                buffer_printf(config, "App=%s\n", name);

        CLEANUP(freep) char *front = php ? filename_absolute(shorthand->folder, "index.php") : NULL;
        if (front && access(front, F_OK) == 0)
                buffer_append_text(config, "Fallback=/index.php\n");
        if (!shorthand->program)
                write_exported_site(shorthand->folder, config);
        if (shorthand->site_settings)
                buffer_append_text(config, shorthand->site_settings);
}

void shorthand_release(Shorthand *shorthand) {
        free(TAKE(shorthand->folder));
        free(TAKE(shorthand->program));
}
