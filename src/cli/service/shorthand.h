/* The APP shorthand of `lull run` and `lull new`: flags and a command in place of a config file. */
#pragma once

#include "base/buffer.h"
#include "cli/common/options.h"
#include "cli/site/site.h"
#include "config/config.h"

enum {
        OPTION_STATIC = 2 * OPTION_LONG_ONLY,
        OPTION_PHP,
        OPTION_CGI,
        OPTION_HTACCESS,
        OPTION_CHDIR,
        OPTION_APP_LISTEN,
};

/* clang-format off */
#define SHORTHAND_OPTIONS                                   \
        { "static", required_argument, NULL, OPTION_STATIC }, \
        { "php", required_argument, NULL, OPTION_PHP },     \
        { "cgi", required_argument, NULL, OPTION_CGI },     \
        { "htaccess", required_argument, NULL, OPTION_HTACCESS }, \
        { "chdir", required_argument, NULL, OPTION_CHDIR }, \
        { "app-listen", required_argument, NULL, OPTION_APP_LISTEN }
/* clang-format on */

#define SHORTHAND_HELP                                                                           \
        "APP is one of:\n"                                                                       \
        "  --static DIR          Serve the files in DIR\n"                                       \
        "  --php DIR             Serve the PHP site in DIR with its own pool\n"                  \
        "    --htaccess HOW      For both: apache or ignore (default: Apache if it is needed)\n" \
        "  --cgi PROGRAM         Run a CGI program for each request\n"                           \
        "  -- COMMAND...         Run an HTTP server, with these flags before the --\n"           \
        "    --chdir DIR         Its working directory (default: this one)\n"                    \
        "    --app-listen HOW    How it gets its listener: fds, stdin, path or port\n"

/* The argument by which the program of --php is told from the same one as a command. */
#define SHORTHAND_UPLOAD_LIMIT "upload_max_filesize=${" BODY_LIMIT_VARIABLE "}"

typedef enum Runtime {
        RUNTIME_NONE, /* files only */
        RUNTIME_OTHER,
        RUNTIME_PHP,
        RUNTIME_PYTHON,
        RUNTIME_NODE,
        RUNTIME_JAVA,
} Runtime;

/* Starts zeroed. */
typedef struct Shorthand {
        /* As typed, borrowed from argv. */
        const char *static_root, *php_root, *cgi_program, *htaccess, *chdir, *app_listen;
        char **command;
        const char *session_folder; /* for the sessions of --php, or NULL */
        const char *more_settings;  /* lines for [App], or NULL */

        /* Set by shorthand_resolve(). The paths are absolute, with their links unresolved. */
        char *folder;  /* the root of the site, or the command's working directory */
        char *program; /* NULL where lull alone serves the files of --static */
        Runtime runtime;
        ListenMode listen;

        bool awaits_release;       /* the folder comes with the first deploy */
        const char *coming_folder; /* where its files lie during that deploy, or NULL; borrowed */
        const Site *site;          /* of --php or --static, and borrowed; else NULL */
} Shorthand;

/* Where the folder's files can be seen. */
static inline const char *shorthand_folder_on_disk(const Shorthand *shorthand) {
        return shorthand->coming_folder ? shorthand->coming_folder : shorthand->folder;
}

/* Call it before reading flags: takes what follows "--" as the command, and returns the argc before that. */
int shorthand_take_command(Shorthand *shorthand, int argc, char **argv);

/* Returns false if the option is not one of SHORTHAND_OPTIONS. */
bool shorthand_take_option(Shorthand *shorthand, int option, const char *value);
bool shorthand_is_given(const Shorthand *shorthand);

/* Fails for what is, by its name, a CGI program. */
int command_check_is_server(char **command, Error *error);

/* Fails unless the flags describe exactly one APP, which is wrong usage. */
int shorthand_check(const Shorthand *shorthand, Error *error);

/* Refuses a CGI program whose package has guards that would be lost. */
int shorthand_check_package(const Shorthand *shorthand, Error *error);

/* Finds the folder and any program that was typed, and picks the way of listening that the program is known
 * to take. */
int shorthand_resolve(Shorthand *shorthand, Error *error);

/* The same without a look at the disk, for an absolute folder and program. It fails only for lack of memory.
 */
int shorthand_assume(Shorthand *shorthand, const Site *site);

/* For --php and --static, after the folder is known: takes the site's server and what its route needs. */
int shorthand_use_site(Shorthand *shorthand, const Site *site, Error *error);

/* Appends [App name] and [Route /] for a resolved shorthand. Every argument stays text, except that $PORT as
 * a whole word and ${PORT} expand for an app that binds its own listener. */
void shorthand_write(const Shorthand *shorthand, const char *name, Buffer *config);

void shorthand_release(Shorthand *shorthand);
