/* lull run: stands in for the socket unit on a laptop or in a container. */
#include <sys/mman.h>

#include "base/log.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/run/supervisor.h"
#include "cli/service/shorthand.h"
#include "cli/verbs.h"
#include "records/records.h"
#include "sys/listener.h"

enum {
        OPTION_LISTEN = OPTION_LONG_ONLY,
        OPTION_CONTROL,
        OPTION_STATE,
        OPTION_IDLE,
        OPTION_LOG_LEVEL,
};

static const struct option options[] = {
        { "listen", required_argument, NULL, OPTION_LISTEN },
        { "config", required_argument, NULL, 'c' },
        { "control", required_argument, NULL, OPTION_CONTROL },
        { "state", required_argument, NULL, OPTION_STATE },
        { "idle", required_argument, NULL, OPTION_IDLE },
        { "log-level", required_argument, NULL, OPTION_LOG_LEVEL },
        { "help", no_argument, NULL, 'h' },
        SHORTHAND_OPTIONS,
        { 0 },
};

static const char help[] =
        "Usage: lull run --listen ADDR [-c FILE | APP] [--control PATH]\n\n"
        "Holds a listener, and starts `lull serve` whenever a client connects and none runs.\n"
        "SIGHUP reloads, SIGUSR2 restarts the server, and SIGTERM or Ctrl-C drains and stops.\n\n"
        "  --listen ADDR         /path, @abstract or HOST:PORT; may be repeated\n"
        "  -c, --config FILE     What to serve, as in lull.conf(5)\n"
        "  --control PATH        A socket for `lull status` and `lull reload`\n"
        "  --state DIR           Where lull keeps its own records\n"
        "  --idle SPAN           With APP: sleep after this long without work (default: 5min)\n"
        "  --log-level LEVEL     debug, info, notice, warning or error\n\n" SHORTHAND_HELP;

typedef struct Arguments {
        char *addresses[LISTENERS_MAX + 1];
        size_t n_addresses;
        const char *config_path, *control, *state, *idle, *log_level;
        Shorthand shorthand;
} Arguments;

static void arguments_release(Arguments *arguments) {
        shorthand_release(&arguments->shorthand);
}

/* These return 0 or an exit status. */
static int arguments_read(Arguments *arguments, int argc, char **argv) {
        argc = shorthand_take_command(&arguments->shorthand, argc, argv);
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case OPTION_LISTEN:
                        if (arguments->n_addresses == LISTENERS_MAX)
                                return usage_error("run", "more than %d listeners", LISTENERS_MAX);
                        arguments->addresses[arguments->n_addresses++] = optarg;
                        break;
                case 'c':
                        arguments->config_path = optarg;
                        break;
                case OPTION_CONTROL:
                        arguments->control = optarg;
                        break;
                case OPTION_STATE:
                        arguments->state = optarg;
                        break;
                case OPTION_IDLE:
                        arguments->idle = optarg;
                        break;
                case OPTION_LOG_LEVEL:
                        arguments->log_level = optarg;
                        break;
                default:
                        if (!shorthand_take_option(&arguments->shorthand, option, optarg))
                                return EXIT_USAGE;
                }
        if (optind < argc)
                return usage_error(
                        "run", "unexpected argument %s; a command goes after --, and a folder after --static",
                        argv[optind]);
        return 0;
}

static int arguments_check(const Arguments *arguments) {
        bool has_app = shorthand_is_given(&arguments->shorthand);
        Error error;
        Usec idle = 0;
        if (arguments->n_addresses == 0)
                return usage_error("run", "no listener; give --listen /PATH or --listen 127.0.0.1:PORT");
        if (has_app && arguments->config_path)
                return usage_error("run", "give either -c FILE or an APP, not both");
        if (has_app && shorthand_check(&arguments->shorthand, &error) < 0)
                return usage_error("run", "%s", error.text);
        if (!has_app && !arguments->config_path && access(config_default_path, F_OK) < 0)
                return usage_error(
                        "run",
                        "nothing to serve; give -c FILE, --static DIR, --php DIR, --cgi PROGRAM or -- COMMAND");
        if (arguments->idle && !has_app)
                return usage_error("run", "--idle goes with an APP; in a file, set IdleTimeoutSec=");
        if (arguments->idle && (parse_span(arguments->idle, &idle) < 0 || idle < MSEC))
                return usage_error("run", "--idle takes a span such as 30s, 5min or infinity, not %s",
                                   arguments->idle);
        if (arguments->log_level && log_set_level(arguments->log_level) < 0)
                return usage_error("run", "--log-level takes debug, info, notice, warning or error, not %s",
                                   arguments->log_level);
        return 0;
}

/* Returns a file in memory, so that there is nothing to clean up and nobody else can change it. */
static int config_from_shorthand(Arguments *arguments, Error *error) {
        Shorthand *app = &arguments->shorthand;
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(site_release) Site site = { 0 };
        int r = shorthand_resolve(app, error);
        if (r >= 0 && (app->php_root || app->static_root)) {
                const SiteRequest request = { .folder = app->folder,
                                              .is_php = app->php_root != NULL,
                                              .htaccess = app->htaccess };
                r = site_decide(&site, &pool, &request, error);
                if (r >= 0)
                        r = shorthand_use_site(app, &site, error);
        }
        if (r < 0)
                return r;

        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_printf(&text, "[Server]\nIdleTimeoutSec=%s\n", arguments->idle ? arguments->idle : "");
        /* An abstract socket has no mode to keep other users out. */
        for (size_t i = 0; i < arguments->n_addresses; i++)
                if (arguments->addresses[i][0] == '@')
                        buffer_printf(&text, "AllowUsers=%u\n", geteuid());
        shorthand_write(app, SERVICE_DEFAULT, &text);
        if (buffer_error(&text) < 0)
                return error_set(error, -ENOMEM, "%m");

        CLEANUP(closep) int fd = memfd_create("lull.conf", MFD_CLOEXEC);
        if (fd < 0 || write_buffer(fd, &text) < 0)
                return error_set(error, negative_errno(), "cannot keep the configuration in memory: %m");
        return take_fd(&fd);
}

/* A mistake shows now, not at the first connection. */
static bool config_loads(const char *path) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error error;
        if (config_load(path, &config, &error) < 0)
                print_lines(stderr, 0, error.text);
        return config != NULL;
}

static int run(Arguments *arguments) {
        CLEANUP(closep) int config_fd = -1;
        CLEANUP(freep) char *default_control = NULL;
        CLEANUP(freep) char *default_state = NULL;
        const char *config_path = arguments->config_path ? arguments->config_path : config_default_path;
        char own_config[32];
        Error error;
        if (shorthand_is_given(&arguments->shorthand)) {
                config_fd = config_from_shorthand(arguments, &error);
                if (config_fd < 0)
                        return report_failure("%s", error.text);
                (void) snprintf(own_config, sizeof(own_config), "/proc/self/fd/%d", config_fd);
                config_path = own_config;
        }
        if (!config_loads(config_path))
                return EXIT_FAILURE;
        if (control_default_path(&default_control) < 0 || records_default_folder(&default_state) < 0)
                return report_failure("out of memory");

        return supervise(&(Supervision){
                .addresses = arguments->addresses,
                .control = arguments->control ? arguments->control : default_control,
                .state = arguments->state ? arguments->state : default_state,
                .log_level = arguments->log_level,
                .config_path = config_path,
                .config_fd = config_fd,
        });
}

int verb_run(int argc, char **argv) {
        CLEANUP(arguments_release) Arguments arguments = { 0 };
        int status = arguments_read(&arguments, argc, argv);
        if (status == 0)
                status = arguments_check(&arguments);
        return status == 0 ? run(&arguments) : status;
}
