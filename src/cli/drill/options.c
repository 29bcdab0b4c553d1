/* Reads and checks the flags of `lull drill`. */
#include "cli/drill/options.h"

#include <stdio.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/service/installed.h"
#include "proto/fields.h"
#include "proto/syntax.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define DEFAULT_TIME_LIMIT (600 * SECOND)
#define DEFAULT_TIME_PER_CYCLE (10 * SECOND)
#define DEFAULT_HOLD SECOND
#define HOLD_MAX (3600 * SECOND)
#define FIELDS_SIZE_MAX (32 * KIB)
#define BODY_SIZE_MAX (64 * MIB)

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
        OPTION_HEADER,
        OPTION_BODY_FILE,
        OPTION_DOWNLOAD,
        OPTION_HOLD,
        OPTION_CYCLES,
        OPTION_CONCURRENCY,
        OPTION_MAX_STALL,
        OPTION_TIMEOUT,
        OPTION_TIME_LIMIT,
        OPTION_JSON,
        OPTION_REPORT,
        OPTION_JUNIT,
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
        { "header", required_argument, NULL, OPTION_HEADER },
        { "body-file", required_argument, NULL, OPTION_BODY_FILE },
        { "download", required_argument, NULL, OPTION_DOWNLOAD },
        { "hold", required_argument, NULL, OPTION_HOLD },
        { "cycles", required_argument, NULL, OPTION_CYCLES },
        { "concurrency", required_argument, NULL, OPTION_CONCURRENCY },
        { "max-stall", required_argument, NULL, OPTION_MAX_STALL },
        { "timeout", required_argument, NULL, OPTION_TIMEOUT },
        { "time-limit", required_argument, NULL, OPTION_TIME_LIMIT },
        { "json", no_argument, NULL, OPTION_JSON },
        { "report", required_argument, NULL, OPTION_REPORT },
        { "junit", required_argument, NULL, OPTION_JUNIT },
        { "help", no_argument, NULL, 'h' },
        { 0 },
};

static const char help[] =
        "Usage: lull drill NAME [--action restart|reload|idle] [--user] [FLAG]...\n"
        "       lull drill --url URL --exec COMMAND [FLAG]...\n"
        "       lull drill --socket PATH --exec COMMAND [FLAG]...\n\n"
        "Sends requests to a server while it is restarted, and counts those that fail.\n\n"
        "  --action ACTION     What to do to the service NAME (default: restart)\n"
        "  --user              NAME belongs to your own systemd\n"
        "  --url URL           Send the requests here, to a server or its proxy: http, on loopback\n"
        "  --socket PATH       The Unix socket of any HTTP server\n"
        "  --exec COMMAND      The shell command that restarts or reloads the server\n"
        "  --trust-action      Do not look for proof that the action happened\n"
        "  --host HOST         The site that the requests are for (default: the service's own name)\n"
        "  --method METHOD     Default: GET, or POST with --body-file\n"
        "  --path PATH         Default: /\n"
        "  --header FIELD      Add a field such as 'Accept: text/html'; may be repeated\n"
        "  --body-file FILE    Send this file as the body\n"
        "  --download PATH     GET this large file as the slow download (default: the usual request)\n"
        "  --hold SPAN         Hold the slow upload and download this long; 0 for none (default: 1s)\n"
        "  --cycles N          How many actions (default: 10; for idle, 1)\n"
        "  --concurrency N     How many clients (default: 8)\n"
        "  --max-stall SPAN    Fail if a request takes longer\n"
        "  --timeout SPAN      Wait this long for a response or an effect (default: 10s)\n"
        "  --time-limit SPAN   Give up after this long (default: 10min, more for many cycles)\n"
        "  --json              Print the result as JSON\n"
        "  --report FILE.html  Also write the result as a page with a chart\n"
        "  --junit FILE.xml    Also write the result as JUnit XML, for CI\n";

/* Flags whose meaning depends on others. */
typedef struct RawFlags {
        const char *action, *path, *hold;
        char host[DRILL_HOST_MAX];
} RawFlags;

const char *action_name(Action action) {
        static const char *const names[] = {
                [ACTION_RESTART] = "restart",
                [ACTION_RELOAD] = "reload",
                [ACTION_IDLE] = "idle",
                [ACTION_EXEC] = "exec",
        };
        return names[action];
}

const char *drill_target_name(const DrillOptions *options) {
        if (options->name)
                return options->name;
        return options->socket ? options->socket : options->url;
}

bool drill_has_only_url(const DrillOptions *options) {
        return !options->name && !options->socket;
}

bool drill_has_proxy(const DrillOptions *options) {
        return options->url && !drill_has_only_url(options);
}

bool drill_sends_id_as_body(const DrillOptions *options) {
        const char *method = options->method;
        return !options->body_file &&
               (streq(method, "POST") || streq(method, "PUT") || streq(method, "PATCH"));
}

static bool is_visible_ascii(const char *text) {
        for (; *text; text++)
                if ((unsigned char) *text <= ' ' || (unsigned char) *text > '~')
                        return false;
        return true;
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

static int take_host(RawFlags *raw, const char *flag, const char *host, Error *error) {
        if (!host[0] || !is_visible_ascii(host) || strpbrk(host, "/@") || strlen(host) >= sizeof(raw->host))
                return error_set(error, -EINVAL, "%s takes a name such as shop.example, not \"%s\"", flag,
                                 host);
        snprintf(raw->host, sizeof(raw->host), "%s", host);
        return 0;
}

/* No message repeats the value, which may be a credential. */
static int take_header(DrillOptions *options, RawFlags *raw, const char *text, Error *error) {
        static const char *const reserved[] = { "Connection", "Content-Length", "Transfer-Encoding",
                                                "X-Lull-Drill" };
        size_t name_length = strcspn(text, ":");
        if (text[name_length] != ':' || !field_is_name(text, name_length))
                return error_set(error, -EINVAL,
                                 "--header takes a name, a colon and a value, as in 'Accept: text/html'");

        Slice trimmed = slice_trim(slice_of(text + name_length + 1));
        CLEANUP(freep) char *name = strndup(text, name_length);
        CLEANUP(freep) char *value = strndup(trimmed.data, trimmed.size);
        if (!name || !value)
                return error_set(error, -ENOMEM, "%m");
        if (!field_is_value(value, strlen(value)))
                return error_set(error, -EINVAL,
                                 "--header %s has a line break or another control character in its value; "
                                 "give each field its own --header",
                                 name);
        for (size_t i = 0; i < ELEMENTS(reserved); i++)
                if (strcaseeq(name, reserved[i]))
                        return error_set(error, -EINVAL,
                                         "--header cannot set %s, which is the drill's to set", reserved[i]);
        if (strcaseeq(name, "Host"))
                return take_host(raw, "--header Host", value, error);

        fields_add(&options->fields, name, value);
        if (buffer_error(&options->fields) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (buffer_size(&options->fields) > FIELDS_SIZE_MAX)
                return error_set(error, -E2BIG, "the fields of --header are larger than %s in all",
                                 format_size(FIELDS_SIZE_MAX).text);
        return 0;
}

static int take_option(DrillOptions *options, RawFlags *raw, int option, Error *error) {
        switch (option) {
        case OPTION_ACTION:
                raw->action = optarg;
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
                return take_host(raw, "--host", optarg, error);
        case OPTION_METHOD:
                options->method = optarg;
                return 0;
        case OPTION_PATH:
                raw->path = optarg;
                return 0;
        case OPTION_HEADER:
                return take_header(options, raw, optarg, error);
        case OPTION_BODY_FILE:
                options->body_file = optarg;
                return 0;
        case OPTION_DOWNLOAD:
                options->download = optarg;
                return 0;
        case OPTION_HOLD:
                raw->hold = optarg;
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
        case OPTION_JUNIT:
                options->junit = optarg;
                return 0;
        default:
                return error_set(error, -EINVAL, "unknown flag");
        }
}

static int check_service(DrillOptions *options, const char *action, Error *error) {
        if (options->socket || options->command)
                return error_set(error, -EINVAL, "give either a NAME, or --exec with --url or --socket");
        if (!service_name_is_valid(options->name))
                return error_set(error, -EINVAL,
                                 "\"%s\" is no service name; give NAME without .service or .socket",
                                 options->name);
        for (options->action = 0; options->action < ACTION_EXEC; options->action++)
                if (!action || streq(action, action_name(options->action)))
                        return 0;
        return error_set(error, -EINVAL, "--action is restart, reload or idle, not \"%s\"", action);
}

static int check_other_server(DrillOptions *options, const char *action, Error *error) {
        const char *socket = options->socket;
        if (!options->command || (!socket && !options->url))
                return error_set(
                        error, -EINVAL,
                        "give the NAME of a service, both --url and --exec, or both --socket and --exec");
        if (!options->command[0])
                return error_set(error, -EINVAL, "--exec is empty");
        if (socket && !socket[0])
                return error_set(error, -EINVAL, "--socket is empty");
        if (action || options->user)
                return error_set(error, -EINVAL, "%s goes with a NAME; without one, --exec is the action",
                                 action ? "--action" : "--user");
        if (socket && !strchr(socket, '/') && strchr(socket, ':') && socket[0] != '@')
                return error_set(
                        error, -EINVAL,
                        "--socket takes the path of a Unix socket, not \"%s\"; for a port, use --url",
                        socket);
        options->action = ACTION_EXEC;
        return 0;
}

/* The ":8080" of "name:8080" or "[::1]:8080", or the empty string at the host's end. */
static const char *host_port(const char *host) {
        if (host[0] == '[')
                host += strcspn(host, "]");
        return host + strcspn(host, ":");
}

/* Sets the address and the host, and points `rest` at what follows them. */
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

        char endpoint[sizeof(options->host) + sizeof(":80")];
        snprintf(endpoint, sizeof(endpoint), "%s%s", options->host, *host_port(options->host) ? "" : ":80");
        int r = address_parse(endpoint, &options->url_address, error);
        if (r < 0)
                return error_set(error, r, "--url %s: %s", url, error->text);
        if (!address_is_loopback(&options->url_address))
                return error_set(error, -EINVAL,
                                 "--url %s is not on a loopback address; a drill loads only this machine, "
                                 "so use 127.0.0.1 or [::1]",
                                 url);
        *rest = host + length;
        return 0;
}

static int check_path(const char *flag, const char *path, Error *error) {
        if (path && (path[0] != '/' || !is_visible_ascii(path)))
                return error_set(error, -EINVAL, "%s must begin with / and be percent-encoded, unlike \"%s\"",
                                 flag, path);
        if (path && strlen(path) >= DRILL_PATH_MAX)
                return error_set(error, -EINVAL, "the path is longer than %d bytes", DRILL_PATH_MAX - 1);
        return 0;
}

static int check_request(DrillOptions *options, const char *path, Error *error) {
        if (!options->method)
                options->method = options->body_file ? "POST" : "GET";
        if (!field_is_name(options->method, strlen(options->method)))
                return error_set(error, -EINVAL, "--method takes one word such as POST, not \"%s\"",
                                 options->method);

        const char *rest = "";
        int r = check_path("--path", path, error);
        if (r >= 0)
                r = check_path("--download", options->download, error);
        if (r >= 0 && options->url)
                r = parse_url(options, &rest, error);
        if (r < 0)
                return r;

        if (path && *rest && !streq(rest, "/"))
                return error_set(error, -EINVAL, "--url has a path already; leave out that one or --path");
        if (path)
                rest = path;
        if (rest[0] == '/')
                rest++;
        if (snprintf(options->path, sizeof(options->path), "/%.*s", (int) strcspn(rest, "#"), rest) >=
            DRILL_PATH_MAX)
                return error_set(error, -EINVAL, "the path is longer than %d bytes", DRILL_PATH_MAX - 1);
        return 0;
}

static bool host_names_a_site(const char *host) {
        Slice name = { host, (size_t) (host_port(host) - host) };
        return host[0] != '[' && strspn(host, "0123456789.") != name.size && !slice_is(name, "localhost");
}

/* A proxy picks the site by its name, so an address in the URL would send the requests to another. */
static int choose_host(DrillOptions *options, const char *given, Error *error) {
        if (given[0]) {
                snprintf(options->host, sizeof(options->host), "%s", given);
                return 0;
        }
        if (!options->name || host_names_a_site(options->host))
                return 0;

        CLEANUP(pool_release) Pool pool = { 0 };
        const char *own = installed_host(&pool, options->name, options->user);
        if (!own && options->url)
                own = pool_printf(&pool, "%s.localhost", options->name);
        if (own && !strchr(own, ':'))
                own = pool_printf(&pool, "%s%s", own, host_port(options->host));
        if (own)
                snprintf(options->host, sizeof(options->host), "%s", own);
        return pool_error(&pool, error);
}

/* A server that waits for a slow client may keep the others waiting too. So the default leaves most of
 * --max-stall and --timeout to the server. */
static int choose_hold(DrillOptions *options, const char *given, Error *error) {
        Usec longest_wait = MIN(options->max_stall, options->timeout);
        if (!given && options->action != ACTION_IDLE)
                options->hold = MIN(DEFAULT_HOLD, longest_wait / 4);
        if (given && (parse_span(given, &options->hold) < 0 || options->hold > HOLD_MAX))
                return error_set(error, -EINVAL, "--hold takes a span from 0 to 1h, such as 5s, not \"%s\"",
                                 given);

        if (options->action == ACTION_IDLE && (options->hold > 0 || options->download))
                return error_set(
                        error, -EINVAL,
                        "--action idle takes no --hold or --download: a slow transfer keeps a service awake");
        if (options->download && options->hold == 0)
                return error_set(error, -EINVAL, "--download needs a --hold above 0");
        return 0;
}

static int check(DrillOptions *options, const RawFlags *raw, char **operands, Error *error) {
        options->name = operands[0];
        if (options->name && operands[1])
                return error_set(error, -EINVAL,
                                 "unexpected \"%s\"; a drill has one NAME, and --exec one quoted COMMAND",
                                 operands[1]);
        int r = options->name ? check_service(options, raw->action, error)
                              : check_other_server(options, raw->action, error);
        if (r < 0)
                return r;

        /* An idle exit takes minutes where the others take moments. */
        if (options->cycles == 0)
                options->cycles = options->action == ACTION_IDLE ? 1 : DEFAULT_CYCLES;
        if (options->timeout == 0 && options->max_stall != FOREVER)
                options->timeout = MAX(DEFAULT_TIMEOUT, options->max_stall);
        if (options->timeout == 0)
                options->timeout = DEFAULT_TIMEOUT;

        r = choose_hold(options, raw->hold, error);
        if (r < 0)
                return r;

        /* An action that waits for one round of slow transfers ends during a second. */
        Usec time_per_cycle = DEFAULT_TIME_PER_CYCLE + 2 * options->hold;
        if (options->time_limit == 0)
                options->time_limit = MAX(DEFAULT_TIME_LIMIT, options->cycles * time_per_cycle);

        r = check_request(options, raw->path, error);
        if (r >= 0)
                r = choose_host(options, raw->host, error);
        return r;
}

int drill_options_parse(DrillOptions *options, int argc, char **argv) {
        *options = (DrillOptions){ .host = "localhost",
                                   .concurrency = DEFAULT_CONCURRENCY,
                                   .max_stall = FOREVER };
        RawFlags raw = { 0 };
        Error error;
        for (int option; (option = option_next(argc, argv, flags, help)) != OPTION_END;) {
                if (option == OPTION_WRONG)
                        return EXIT_USAGE;
                if (take_option(options, &raw, option, &error) < 0)
                        return usage_error("drill", "%s", error.text);
        }
        if (check(options, &raw, argv + optind, &error) < 0)
                return usage_error("drill", "%s", error.text);
        if (options->body_file && file_read(options->body_file, BODY_SIZE_MAX, &options->body, &error) < 0)
                return report_failure("--body-file %s", error.text);
        return -1;
}

void drill_options_release(DrillOptions *options) {
        buffer_release(&options->fields);
        buffer_release(&options->body);
}
