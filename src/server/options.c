/* Reads the server's flags. */
#include "server/options.h"

#include <getopt.h>
#include <stdio.h>

#include "base/log.h"
#include "config/config.h"

enum {
        OPTION_LISTEN = 0x100,
        OPTION_CONTROL,
        OPTION_STATE,
        OPTION_PIDFILE,
        OPTION_LOG_LEVEL,
};

static const struct option flags[] = {
        { "config", required_argument, NULL, 'c' },
        { "listen", required_argument, NULL, OPTION_LISTEN },
        { "control", required_argument, NULL, OPTION_CONTROL },
        { "state", required_argument, NULL, OPTION_STATE },
        { "pidfile", required_argument, NULL, OPTION_PIDFILE },
        { "log-level", required_argument, NULL, OPTION_LOG_LEVEL },
        { "help", no_argument, NULL, 'h' },
        { 0 },
};

static int print_help(const char *command) {
        printf("Usage: %s [FLAG]...\n\n"
               "Serves HTTP on the sockets that systemd passes in.\n\n"
               "  -c, --config FILE      What to serve (for lull itself, by default %s)\n"
               "      --listen ADDR      Bind /path, @abstract or HOST:PORT, and never exit when idle\n"
               "      --control PATH     The socket for reload and status ($RUNTIME_DIRECTORY/control)\n"
               "      --state DIR        Where lull keeps its own records ($STATE_DIRECTORY/.lull)\n"
               "      --pidfile PATH     Keep the process id in this file\n"
               "      --log-level LEVEL  debug, info, notice, warning or error\n",
               command, config_default_path);
        return EXIT_SUCCESS;
}

static int complain(const char *command, const char *problem, const char *word) {
        log_error("%s %s", problem, word);
        (void) fprintf(stderr, "Try `%s --help`.\n", command);
        return EXIT_USAGE;
}

int options_parse(Options *options, const char *command, int argc, char **argv) {
        size_t n_listen = 0;
        optind = 0; /* the program may have used getopt() itself */
        for (int flag = 0; (flag = getopt_long(argc, argv, "+:c:h", flags, NULL)) != -1;) {
                switch (flag) {
                case 'c':
                        options->config = optarg;
                        break;
                case OPTION_LISTEN:
                        if (n_listen == LISTENERS_MAX)
                                return complain(command, "too many listeners at", optarg);
                        options->listen[n_listen++] = optarg;
                        break;
                case OPTION_CONTROL:
                        options->control = optarg;
                        break;
                case OPTION_STATE:
                        options->state = optarg;
                        break;
                case OPTION_PIDFILE:
                        options->pidfile = optarg;
                        break;
                case OPTION_LOG_LEVEL:
                        if (log_set_level(optarg) < 0)
                                return complain(command,
                                                "--log-level is debug, info, notice, warning or error, not",
                                                optarg);
                        break;
                case 'h':
                        return print_help(command);
                case ':':
                        return complain(command, "a value is missing after", argv[optind - 1]);
                default:
                        return complain(command, "unknown flag", argv[optind - 1]);
                }
        }
        return optind < argc ? complain(command, "unexpected argument", argv[optind]) : -1;
}
