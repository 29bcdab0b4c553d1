/* Reads and checks the flags of `lull drill`. */
#include "cli/drill/options.h"

#include <netinet/in.h>
#include <stdio.h>

#include "base/value.h"
#include "cli/common/options.h"
#include "cli/host/paths.h"
#include "cli/service/recall.h"
#include "proto/fields.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define DEFAULT_TIME_LIMIT (600 * SECOND)
#define DEFAULT_TIME_PER_CYCLE (10 * SECOND)

enum {
        DEFAULT_CYCLES = 10,
        DEFAULT_CONCURRENCY = 8,

        OPTION_ACTION = OPTION_LONG_ONLY,
        OPTION_USER,
        OPTION_SOCKET,
        OPTION_EXEC,
        OPTION_TRUST_ACTION,
        OPTION_URL,
        OPTION_HOST,
        OPTION_METHOD,
        OPTION_PATH,
        OPTION_CYCLES,
        OPTION_CONCURRENCY,
        OPTION_MAX_STALL,
        OPTION_TIMEOUT,
        OPTION_TIME_LIMIT,
        OPTION_JSON,
        OPTION_REPORT,
};

static const struct option flags[] = {
        { "action", required_argument, NULL, OPTION_ACTION },
        { "user", no_argument, NULL, OPTION_USER },
        { "socket", required_argument, NULL, OPTION_SOCKET },
        { "exec", required_argument, NULL, OPTION_EXEC },
        { "trust-action", no_argument, NULL, OPTION_TRUST_ACTION },
        { "url", required_argument, NULL, OPTION_URL },
        { "host", required_argument, NULL, OPTION_HOST },
        { "method", required_argument, NULL, OPTION_METHOD },
        { "path", required_argument, NULL, OPTION_PATH },
        { "cycles", required_argument, NULL, OPTION_CYCLES },
        { "concurrency", required_argument, NULL, OPTION_CONCURRENCY },
        { "max-stall", required_argument, NULL, OPTION_MAX_STALL },
        { "timeout", required_argument, NULL, OPTION_TIMEOUT },
        { "time-limit", required_argument, NULL, OPTION_TIME_LIMIT },
        { "json", no_argument, NULL, OPTION_JSON },
        { "report", required_argument, NULL, OPTION_REPORT },
        { "help", no_argument, NULL, 'h' },
        { 0 },
};

static const char help[] =
        "Usage: lull drill NAME [--action restart|reload|idle] [--user] [FLAG]...\n"
        "       lull drill --socket PATH --exec COMMAND [FLAG]...\n\n"
        "Sends requests to a server while it is restarted, and counts those that fail.\n\n"
        "  --action ACTION     What to do to the service NAME (default: restart)\n"
        "  --user              NAME belongs to your own systemd\n"
        "  --socket PATH       The Unix socket of any HTTP server\n"
        "  --exec COMMAND      The shell command that restarts or reloads that server\n"
        "  --trust-action      Do not look for proof that the action happened\n"
        "  --url URL           Send the requests through this proxy: http, on loopback\n"
        "  --host HOST         The site that they are for (default: the service's own name)\n"
        "  --method METHOD     Default: GET\n"
        "  --path PATH         Default: /\n"
        "  --cycles N          How many actions (default: 10; for idle, 1)\n"
        "  --concurrency N     How many clients (default: 8)\n"
        "  --max-stall SPAN    Fail if a request takes longer\n"
        "  --timeout SPAN      Wait this long for a response or an effect (default: 10s)\n"
        "  --time-limit SPAN   Give up after this long (default: 10min, or 10s a cycle)\n"
        "  --json              Print the result as JSON\n"
        "  --report FILE.html  Also write the result as a page with a chart\n";

/* Flags whose meaning depends on others. */
typedef struct Given {
        const char *action, *host, *path;
} Given;

const char *action_name(Action action) {
        static const char *const names[] = {
                [ACTION_RESTART] = "restart",
                [ACTION_RELOAD] = "reload",
                [ACTION_IDLE] = "idle",
                [ACTION_EXEC] = "exec",
        };
        return names[action];
}

static int take_count(const char *flag, size_t most, size_t *count, Error *error) {
        uint64_t number;
        if (parse_number(optarg, &number) < 0 || number < 1 || number > most)
                return error_set(error, -EINVAL, "%s takes a number from 1 to %zu, not \"%s\"", flag, most,
                                 optarg);
        *count = number;
        return 0;
}

static int take_span(const char *flag, Usec *span, Error *error) {
        if (parse_span(optarg, span) < 0 || *span == 0 || *span == FOREVER)
                return error_set(error, -EINVAL,
                                 "%s takes a finite span above 0, such as 500ms or 2s, not \"%s\"", flag,
                                 optarg);
        return 0;
}

static int take_option(DrillOptions *options, Given *given, int option, Error *error) {
        switch (option) {
        case OPTION_ACTION:
                given->action = optarg;
                return 0;
        case OPTION_USER:
                options->user = true;
                return 0;
        case OPTION_SOCKET:
                options->socket = optarg;
                return 0;
        case OPTION_EXEC:
                options->command = optarg;
                return 0;
        case OPTION_TRUST_ACTION:
                options->trust_action = true;
                return 0;
        case OPTION_URL:
                options->url = optarg;
                return 0;
        case OPTION_HOST:
                given->host = optarg;
                return 0;
        case OPTION_METHOD:
                options->method = optarg;
                return 0;
        case OPTION_PATH:
                given->path = optarg;
                return 0;
        case OPTION_CYCLES:
                return take_count("--cycles", DRILL_CYCLES_MAX, &options->cycles, error);
        case OPTION_CONCURRENCY:
                return take_count("--concurrency", DRILL_CONCURRENCY_MAX, &options->concurrency, error);
        case OPTION_MAX_STALL:
                return take_span("--max-stall", &options->max_stall, error);
        case OPTION_TIMEOUT:
                return take_span("--timeout", &options->timeout, error);
        case OPTION_TIME_LIMIT:
                return take_span("--time-limit", &options->time_limit, error);
        case OPTION_JSON:
                options->json = true;
                return 0;
        case OPTION_REPORT:
                options->report = optarg;
                return 0;
        default:
                return error_set(error, -EINVAL, "unknown flag");
        }
}

static int check_service(DrillOptions *options, const char *action, Error *error) {
        if (options->socket || options->command)
                return error_set(error, -EINVAL, "give either a NAME, or --socket and --exec");
        if (!service_name_is_valid(options->name))
                return error_set(error, -EINVAL,
                                 "\"%s\" is no service name; give NAME without .service or .socket",
                                 options->name);
        for (options->action = 0; options->action < ACTION_EXEC; options->action++)
                if (!action || streq(action, action_name(options->action)))
                        return 0;
        return error_set(error, -EINVAL, "--action is restart, reload or idle, not \"%s\"", action);
}

static int check_socket(DrillOptions *options, const char *action, Error *error) {
        if (!options->socket || !options->command)
                return error_set(error, -EINVAL, "give the NAME of a service, or both --socket and --exec");
        if (!*options->socket || !*options->command)
                return error_set(error, -EINVAL, "%s is empty", *options->socket ? "--exec" : "--socket");
        if (action || options->user)
                return error_set(error, -EINVAL, "%s goes with a NAME; with --socket, --exec is the action",
                                 action ? "--action" : "--user");
        if (!strchr(options->socket, '/') && strchr(options->socket, ':') && options->socket[0] != '@')
                return error_set(error, -EINVAL, "--socket takes the path of a Unix socket, not \"%s\"",
                                 options->socket);
        options->action = ACTION_EXEC;
        return 0;
}

static bool is_visible_ascii(const char *text) {
        for (; *text; text++)
                if ((unsigned char) *text <= ' ' || (unsigned char) *text > '~')
                        return false;
        return true;
}

/* Sets the proxy's address and the host, and points `rest` at what follows them. */
static int parse_url(DrillOptions *options, const char **rest, Error *error) {
        static const char scheme[] = "http://";
        const char *url = options->url;
        if (strncasecmp(url, scheme, strlen(scheme)) != 0)
                return error_set(error, -EINVAL,
                                 "--url must begin with http://, as in http://127.0.0.1:8080/");
        const char *host = url + strlen(scheme);
        size_t length = strcspn(host, "/?#");
        if (length == 0 || length >= sizeof(options->host) || memchr(host, '@', length) ||
            !is_visible_ascii(url))
                return error_set(error, -EINVAL, "--url %s is not of the form http://HOST[:PORT][/PATH]",
                                 url);
        snprintf(options->host, sizeof(options->host), "%.*s", (int) length, host);

        const char *bracket = strchr(options->host, ']');
        char endpoint[sizeof(options->host) + sizeof(":80")];
        snprintf(endpoint, sizeof(endpoint), "%s%s", options->host,
                 strchr(bracket ? bracket : options->host, ':') ? "" : ":80");
        int r = address_parse(endpoint, &options->proxy, error);
        if (r < 0)
                return error_set(error, r, "--url %s: %s", url, error->text);
        if (!address_is_loopback(&options->proxy))
                return error_set(
                        error, -EINVAL,
                        "--url %s is not on a loopback address; a drill loads only this machine, so use 127.0.0.1 or [::1]",
                        url);
        *rest = host + length;
        return 0;
}

static int check_request(DrillOptions *options, const char *path, Error *error) {
        if (!field_is_name(options->method, strlen(options->method)))
                return error_set(error, -EINVAL, "--method takes one word such as POST, not \"%s\"",
                                 options->method);
        if (path && (path[0] != '/' || !is_visible_ascii(path)))
                return error_set(error, -EINVAL,
                                 "--path must begin with / and be percent-encoded, unlike \"%s\"", path);

        const char *rest = "";
        int r = options->url ? parse_url(options, &rest, error) : 0;
        if (r < 0)
                return r;
        if (path && *rest && !streq(rest, "/"))
                return error_set(error, -EINVAL, "--url has a path already; leave out that one or --path");
        if (path)
                rest = path;
        rest += rest[0] == '/';
        if (snprintf(options->path, sizeof(options->path), "/%.*s", (int) strcspn(rest, "#"), rest) >=
            DRILL_PATH_MAX)
                return error_set(error, -EINVAL, "the path is longer than %d bytes", DRILL_PATH_MAX - 1);
        return 0;
}

/* A proxy picks the site by its name, so an address in the URL would send the requests to another. */
static int choose_host(DrillOptions *options, const char *given, Error *error) {
        if (given && (!given[0] || !is_visible_ascii(given) || strpbrk(given, "/@") ||
                      strlen(given) >= sizeof(options->host)))
                return error_set(error, -EINVAL, "--host takes a name such as shop.example, not \"%s\"",
                                 given);

        CLEANUP(pool_release) Pool pool = { 0 };
        const char *host = options->host,
                   *port = strchr(host[0] == '[' ? host + strcspn(host, "]") : host, ':');
        size_t length = port ? (size_t) (port - host) : strlen(host);
        bool names_no_site = host[0] == '[' || strspn(host, "0123456789.") == length ||
                             strcaseeq(pool_printf(&pool, "%.*s", (int) length, host), "localhost");
        if (!given && options->name && names_no_site) {
                const char *own = recall_host(&pool, options->name, options->user);
                if (!own && options->url)
                        own = pool_printf(&pool, "%s.localhost", options->name);
                given = own && port && !strchr(own, ':') ? pool_printf(&pool, "%s%s", own, port) : own;
        }
        if (given)
                snprintf(options->host, sizeof(options->host), "%s", given);
        return pool_error(&pool, error);
}

static void fill_defaults(DrillOptions *options) {
        /* An idle exit takes minutes where the others take moments. */
        if (options->cycles == 0)
                options->cycles = options->action == ACTION_IDLE ? 1 : DEFAULT_CYCLES;
        if (options->timeout == 0)
                options->timeout =
                        MAX(DEFAULT_TIMEOUT, options->max_stall == FOREVER ? 0 : options->max_stall);
        if (options->time_limit == 0)
                options->time_limit = MAX(DEFAULT_TIME_LIMIT, options->cycles * DEFAULT_TIME_PER_CYCLE);
}

static int check(DrillOptions *options, const Given *given, char **operands, Error *error) {
        options->name = operands[0];
        if (options->name && operands[1])
                return error_set(error, -EINVAL,
                                 "unexpected \"%s\"; a drill has one NAME, and --exec one quoted COMMAND",
                                 operands[1]);
        int r = options->name ? check_service(options, given->action, error)
                              : check_socket(options, given->action, error);
        if (r < 0)
                return r;
        fill_defaults(options);
        r = check_request(options, given->path, error);
        return r < 0 ? r : choose_host(options, given->host, error);
}

bool drill_options_parse(DrillOptions *options, int argc, char **argv, int *status) {
        *options = (DrillOptions){
                .method = "GET", .host = "localhost", .concurrency = DEFAULT_CONCURRENCY, .max_stall = FOREVER
        };
        Given given = { 0 };
        Error error;
        int r = 0;
        for (int option; r >= 0 && (option = option_next(argc, argv, flags)) != OPTION_END;) {
                if (option == 'h')
                        fputs(help, stdout);
                if (option == 'h' || option == OPTION_WRONG) {
                        *status = option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
                        return false;
                }
                r = take_option(options, &given, option, &error);
        }
        if (r >= 0)
                r = check(options, &given, argv + optind, &error);
        if (r < 0)
                *status = usage_error("drill", "%s", error.text);
        return r >= 0;
}
