/* The command line of `lull new` and `lull set`. */
#pragma once

#include "cli/service/flags.h"
#include "cli/service/layout.h"

#define FLAGS_HELP                                                                                       \
        "The proxy:\n"                                                                                   \
        "  --domain HOST         The site's name (default: NAME.localhost); may be repeated\n"           \
        "  --proxy KIND          nginx (default), apache or caddy\n"                                     \
        "  --proxy-file FILE     Save its lines there, unless the file has lines of your own\n"          \
        "  --proxy-group GROUP   Who may connect (default: the proxy's group)\n\n"                       \
        "The sandbox:\n"                                                                                 \
        "  --account USER        Run as this user (default: an account of its own)\n"                    \
        "  --network HOW         none (default), or outbound to let the app call out\n"                  \
        "  --writable DIR        A folder that the app may change; may be repeated\n"                    \
        "  --allow-call CALL     A system call or @group that it may make; may be repeated\n"            \
        "  --mail                Let it send mail through Postfix's sendmail\n"                          \
        "  --memory-max SIZE     The most memory that the service may use\n\n"                           \
        "Waking and sleeping:\n"                                                                         \
        "  --idle SPAN           Sleep after this long without a request (default: 5min)\n"              \
        "  --nap SPAN            Before that sleep, stay alive but paged out for this long\n"            \
        "  --always-on           Start at boot, and never sleep\n"                                       \
        "  --with UNIT           Wake this unit first, and let it sleep too; may be repeated\n"          \
        "  --ready-path PATH     A wake waits for as long as this path answers 503\n"                    \
        "  --replace HOW         overlap (default), or stop-first for one copy at a time\n\n"            \
        "The app's environment:\n"                                                                       \
        "  --env NAME=VALUE      A variable that is no secret; may be repeated\n"                        \
        "  --env-file FILE       A .env file, which only root need be able to read; may be repeated\n\n" \
        "APP is one of:\n"                                                                               \
        "  --static DIR          Serve the files in DIR\n"                                               \
        "  --php DIR             Serve the PHP site in DIR with its own pool\n"                          \
        "  --connect ADDR        Pass requests to a server that has a unit of its own\n"                 \
        "  -- COMMAND...         Run an HTTP server, with these flags before the --\n"                   \
        "    --chdir DIR         Its working directory (default: this one)\n"                            \
        "    --app-listen HOW    How it gets its listener: fds, stdin, path or port\n"                   \
        "    --port N            The port that it binds whatever it is given\n"

typedef struct ServiceArguments {
        Pool pool;
        Layout layout; /* yet to be resolved */
        Flags flags;
        Strings unset;
        bool dry_run, force, now;
} ServiceArguments;

/* Fills in zeroed arguments. Only `new` takes --force, and only `set` takes --unset. Returns the status to
 * exit with, or -1 to go on. */
int service_arguments_parse(ServiceArguments *arguments, const char *help, int argc, char **argv);

void service_arguments_release(ServiceArguments *arguments);
