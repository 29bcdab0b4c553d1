/* One table of a service's flags: how each is checked, where it is kept, and how it is shown. */
#include "cli/service/flags.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/filesystem.h"
#include "base/suggest.h"
#include "base/value.h"
#include "cli/host/paths.h"
#include "cli/service/image.h"
#include "cli/service/proxy.h"

enum {
        MEMORY_MIN = 8 * MIB, /* lull itself would not start in less */
        UNIT_NAME_MAX = 200,
        HELP_COLUMN = 24,
};

/* What flags_describe() shows in place of a variable's value. */
#define HIDDEN_VALUE "=..."

static bool has_only(const char *text, const char *marks) {
        for (; *text; text++)
                if (!isalnum((unsigned char) *text) && !strchr(marks, *text))
                        return false;
        return true;
}

static const char *read_domain(Pool *pool, const char *value) {
        char *host = (char *) pool_printf(pool, "%s", value);
        for (char *letter = host; *letter; letter++)
                *letter = (char) tolower((unsigned char) *letter);
        return domain_is_valid(host) ? host : NULL;
}

static const char *read_path(Pool *pool, const char *value) {
        char *path = filename_absolute(NULL, value);
        return path ? pool_adopt(pool, path) : NULL;
}

static const char *read_call(Pool *pool, const char *value) {
        return has_only(value + (value[0] == '@'), "_-") && !streq(value, "@") ? value : NULL;
}

static const char *read_memory(Pool *pool, const char *value) {
        uint64_t size;
        if (parse_size(value, &size) < 0 || size < MEMORY_MIN)
                return NULL;
        return pool_printf(pool, "%s", format_size(size).text);
}

static const char *read_span(Pool *pool, const char *value) {
        Usec span;
        if (parse_span(value, &span) < 0 || span == 0)
                return NULL;
        return pool_printf(pool, "%s", format_span(span).text);
}

static const char *read_span_or_zero(Pool *pool, const char *value) {
        Usec span;
        return parse_span(value, &span) >= 0 && span == 0 ? "0" : read_span(pool, value);
}

static const char *read_unit(Pool *pool, const char *value) {
        static const char *const suffixes[] = { ".service", ".socket", ".target", ".mount" };
        if (!has_only(value, ":-_.@") || !isalnum((unsigned char) value[0]) || strlen(value) > UNIT_NAME_MAX)
                return NULL;
        const char *suffix = strrchr(value, '.');
        for (size_t i = 0; suffix && i < ELEMENTS(suffixes); i++)
                if (streq(suffix, suffixes[i]))
                        return value;
        return pool_printf(pool, "%s.service", value);
}

static const char *read_service(Pool *pool, const char *value) {
        return service_name_is_valid(value) ? value : NULL;
}

static const char *read_assignment(Pool *pool, const char *value) {
        size_t length = variable_name_length(value);
        return length > 0 && value[length] == '=' && !streq(value + length, HIDDEN_VALUE) ? value : NULL;
}

static const char *read_target(Pool *pool, const char *value) {
        return value[0] == '/' && has_only(value, "/-._~%!$&()*+,;=:@?") ? value : NULL;
}

static const char *read_port(Pool *pool, const char *value) {
        uint64_t port;
        if (parse_number(value, &port) < 0 || port == 0 || port > UINT16_MAX)
                return NULL;
        return pool_printf(pool, "%" PRIu64, port);
}

static const char *read_address(Pool *pool, const char *value) {
        if (value[0] == '/' || value[0] == '.')
                return read_path(pool, value);
        return value[0] == '@' || (strchr(value, ':') && !strchr(value, '/')) ? value : NULL;
}

#define FOLDER "a folder; write . for this one"
#define WITH(app) (UINT64_C(1) << FLAG_##app)
#define WITH_PROCESS (WITH(PHP) | WITH(COMMAND))
#define WITH_PROGRAM (WITH_PROCESS | WITH(CGI))
_Static_assert(N_FLAGS <= 64, "each flag has a bit in `goes_with`");

/* clang-format off */
const FlagType flag_types[N_FLAGS] = {
        [FLAG_DOMAIN] = { "domain", "HOST", GROUP_PROXY, "The site's name (default: NAME.localhost)",
                .repeats = true, .takes = "a host name", .read = read_domain, .key = "Domain" },
        [FLAG_PROXY] = { "proxy", "KIND", GROUP_PROXY, "nginx (default), apache or caddy",
                .takes = "nginx, apache or caddy", .choices = { "nginx", "apache", "caddy" },
                .key = "Proxy" },
        [FLAG_PROXY_GROUP] = { "proxy-group", "GROUP", GROUP_PROXY,
                "Who may connect (default: the proxy's group)",
                .takes = "a group", .key = "ProxyGroup", .governs = { "SocketGroup" } },
        [FLAG_PROXY_FILE] = { "proxy-file", "FILE", GROUP_PROXY, "Save the proxy's lines there",
                .takes = "a file", .is_path = true, .key = "ProxyFile" },

        [FLAG_ACCOUNT] = { "account", "USER", GROUP_SANDBOX,
                "Run as this user (default: an account of its own)",
                .takes = "a user", .key = "Account", .governs = { "User" }, .affects_start = true },
        [FLAG_NETWORK] = { "network", "HOW", GROUP_SANDBOX,
                "none (default), or outbound to let the app call out",
                .takes = "none or outbound", .choices = { "none", "outbound" }, .key = "Network",
                .governs = { "PrivateNetwork", "RestrictAddressFamilies", "IPAddressDeny" },
                .affects_start = true },
        [FLAG_WRITABLE] = { "writable", "DIR", GROUP_SANDBOX, "A folder that the app may change",
                .repeats = true, .takes = FOLDER, .is_path = true, .key = "Writable", .affects_start = true },
        [FLAG_READABLE] = { "readable", "PATH", GROUP_SANDBOX, "Let it read what is open to www-data there",
                .repeats = true, .takes = "a file or a folder", .is_path = true, .key = "Readable",
                .goes_with = WITH(STATIC) | WITH_PROGRAM, .affects_start = true },
        [FLAG_ALLOW_CALL] = { "allow-call", "CALL", GROUP_SANDBOX, "A system call or @group that it may make",
                .repeats = true, .takes = "a system call or an @group of them", .read = read_call,
                .key = "AllowCall", .affects_start = true },
        [FLAG_MAIL] = { "mail", NULL, GROUP_SANDBOX, "Let it send mail through Postfix's sendmail",
                .goes_with = WITH_PROGRAM, .key = "Mail" },
        [FLAG_USES] = { "uses", "SERVICE", GROUP_SANDBOX, "Let it connect to that service's socket",
                .repeats = true, .takes = "the name of a service", .read = read_service, .key = "Uses" },
        [FLAG_MEMORY_MAX] = { "memory-max", "SIZE", GROUP_SANDBOX, "The most memory that the service may use",
                .takes = "a size from 8M up, such as 512M", .read = read_memory, .key = "MemoryMax",
                .governs = { "MemoryMax" } },

        [FLAG_IDLE] = { "idle", "SPAN", GROUP_WAKING,
                "Sleep after this long without a request (default: " FLAG_DEFAULT_IDLE ")",
                .takes = "a span such as 30s, 5min or infinity", .read = read_span,
                .home = HOME_SERVER, .key = "IdleTimeoutSec" },
        [FLAG_NAP] = { "nap", "SPAN", GROUP_WAKING,
                "Before that sleep, stay alive but paged out for this long",
                .takes = "a span such as 8h or infinity, or 0 for none", .read = read_span_or_zero,
                .goes_with = WITH_PROCESS, .home = HOME_APP, .key = "NapSec" },
        [FLAG_ALWAYS_ON] = { "always-on", NULL, GROUP_WAKING, "Start at boot, and never sleep",
                .key = "AlwaysOn" },
        [FLAG_WAITING_PAGE] = { "waiting-page", "SPAN", GROUP_WAKING,
                "Show browsers a page if a wake takes longer than this",
                .takes = "a span such as 1s, or 0 for at once", .read = read_span_or_zero,
                .goes_with = ~WITH(STATIC), .home = HOME_ROUTE, .key = "WaitingPageSec" },
        [FLAG_WITH] = { "with", "UNIT", GROUP_WAKING, "Wake this unit before the app, and let it sleep too",
                .repeats = true, .takes = "the name of a unit", .read = read_unit, .key = "With" },
        [FLAG_READY_PATH] = { "ready-path", "PATH", GROUP_WAKING,
                "A wake waits for as long as this path answers 503",
                .takes = "a path such as /health", .read = read_target, .goes_with = ~WITH(STATIC),
                .home = HOME_APP, .key = "ReadyPath" },
        [FLAG_REPLACE] = { "replace", "HOW", GROUP_WAKING,
                "overlap (default), or stop-first for one copy at a time",
                .takes = "overlap or stop-first", .choices = { "overlap", "stop-first" },
                .goes_with = WITH_PROCESS, .home = HOME_APP, .key = "Replace" },

        [FLAG_ENV] = { "env", "NAME=VALUE", GROUP_ENVIRONMENT, "A variable that is no secret",
                .repeats = true, .takes = "NAME=VALUE, with the value in full", .read = read_assignment,
                .goes_with = WITH_PROGRAM | WITH(IMAGE), .home = HOME_APP, .key = "Environment" },
        [FLAG_ENV_FILE] = { "env-file", "FILE", GROUP_ENVIRONMENT,
                "A .env file, which only root need be able to read",
                .repeats = true, .takes = "a file", .is_path = true, .goes_with = WITH_PROGRAM | WITH(IMAGE),
                .key = "EnvFile", .affects_start = true },

        [FLAG_STATIC] = { "static", "DIR", GROUP_APP, "Serve the files in DIR",
                .takes = FOLDER, .is_path = true, .home = HOME_ROUTE, .key = "Root" },
        [FLAG_PHP] = { "php", "DIR", GROUP_APP, "Serve the PHP site in DIR with its own pool",
                .takes = FOLDER, .is_path = true, .home = HOME_ROUTE, .key = "Root" },
        [FLAG_HTACCESS] = { "htaccess", "HOW", GROUP_APP_DETAIL,
                "For both: apache or ignore (default: Apache if it is needed)",
                .takes = "apache or ignore", .choices = { "apache", "ignore" },
                .goes_with = WITH(STATIC) | WITH(PHP), .key = "Htaccess" },
        [FLAG_CGI] = { "cgi", "PROGRAM", GROUP_APP, "Run a CGI program for each request; it takes --chdir",
                .takes = "a program", .home = HOME_APP, .key = "ExecStart" },
        [FLAG_CONNECT] = { "connect", "ADDR", GROUP_APP,
                "Pass requests to a server that has a unit of its own",
                .takes = "HOST:PORT or the path of a socket", .read = read_address,
                .home = HOME_APP, .key = "Connect" },
        [FLAG_UNIT] = { "unit", "UNIT", GROUP_APP_DETAIL, "That unit: lull starts, stops and restarts it",
                .takes = "the name of a unit", .read = read_unit, .goes_with = WITH(CONNECT), .key = "Unit",
                .affects_start = true },
        [FLAG_IMAGE] = { "image", "REF", GROUP_APP, "Run a container, with --port and a command if need be",
                .takes = IMAGE_TAKES, .read = image_read_reference, .key = "Image" },
        [FLAG_VOLUME] = { "volume", "PATH", GROUP_APP_DETAIL, "A further folder of it that keeps its data",
                .repeats = true, .takes = VOLUME_TAKES, .read = volume_read_path, .goes_with = WITH(IMAGE),
                .key = "Volume", .affects_start = true },
        [FLAG_COMMAND] = { "", "COMMAND...", GROUP_APP, "Run an HTTP server, with these flags before the --",
                .home = HOME_APP, .key = "ExecStart" },
        [FLAG_CHDIR] = { "chdir", "DIR", GROUP_APP_DETAIL, "Its working directory (default: this one)",
                .takes = FOLDER, .is_path = true, .goes_with = WITH(CGI) | WITH(COMMAND),
                .home = HOME_APP, .key = "WorkingDirectory" },
        [FLAG_APP_LISTEN] = { "app-listen", "HOW", GROUP_APP_DETAIL,
                "How it gets its listener: fds, stdin, path or port",
                .takes = "fds, stdin, path or port", .choices = { "fds", "stdin", "path", "port" },
                .goes_with = WITH(COMMAND), .home = HOME_APP, .key = "Listen", .affects_start = true },
        [FLAG_PORT] = { "port", "N", GROUP_APP_DETAIL, "The port that it binds whatever it is given",
                .takes = "a number from 1 to 65535", .read = read_port, .goes_with = WITH(IMAGE) | WITH(COMMAND),
                .home = HOME_APP, .key = "Port", .affects_start = true },
};
/* clang-format on */

FlagHome flag_home(const Flags *flags, Flag flag) {
        /* The route's key has no value for Apache. */
        if (flag == FLAG_HTACCESS && !flag_is(flags, flag, "apache"))
                return HOME_ROUTE;
        return flag_types[flag].home;
}

bool flag_goes_with(Flag flag, Flag app) {
        if (flag == FLAG_COMMAND && app == FLAG_IMAGE)
                return true;
        if (flag_types[flag].group == GROUP_APP)
                return flag == app;
        return flag_types[flag].goes_with == 0 || (flag_types[flag].goes_with >> app & 1);
}

Flag flags_app(const Flags *flags) {
        Flag flag = 0;
        while (flag < N_FLAGS && !(flag_types[flag].group == GROUP_APP && flag_value(flags, flag)))
                flag++;
        return flag;
}

/* A variable is known by its name alone. */
static char **find_value(const Flags *flags, Flag flag, const char *value) {
        const char *ends = flag == FLAG_ENV ? "=" : "";
        size_t length = strcspn(value, ends);
        for (size_t i = 0; i < flags->values[flag].count; i++) {
                char **item = &flags->values[flag].items[i];
                if (strcspn(*item, ends) == length && strncmp(*item, value, length) == 0)
                        return item;
        }
        return NULL;
}

void flags_clear(Flags *flags, Flag flag) {
        strings_release(&flags->values[flag]);
}

void flags_put(Flags *flags, Flag flag, const char *value) {
        Strings *values = &flags->values[flag];
        if (!value || (flag != FLAG_COMMAND && strings_contain(values, value)))
                return;
        if (!flag_types[flag].repeats && flag != FLAG_COMMAND)
                flags_clear(flags, flag);
        flags->pool->failed |= (flag == FLAG_ENV ? environment_put : strings_add)(values, value) < 0;
}

static const char *read_value(Pool *pool, const FlagType *type, const char *value) {
        for (const char *const *choice = type->choices; *choice; choice++)
                if (strcaseeq(value, *choice))
                        return *choice;
        if (type->choices[0] || value[0] == '\0')
                return NULL;
        if (type->is_path)
                return read_path(pool, value);
        return type->read ? type->read(pool, value) : value;
}

int flags_take(Flags *flags, Flag flag, const char *value, Error *error) {
        const FlagType *type = &flag_types[flag];
        const char *usual = type->argument ? read_value(flags->pool, type, value) : "";
        if (!usual)
                return error_set(error, -EINVAL, "--%s takes %s, not \"%s\"", type->name, type->takes, value);
        flags_put(flags, flag, usual);
        return 0;
}

int flags_unset(Flags *flags, const char *which, Error *error) {
        which += strspn(which, "-");
        if (streq(which, "command") && flag_value(flags, FLAG_IMAGE)) {
                flags_clear(flags, FLAG_COMMAND);
                return 0;
        }

        const char *value = strchr(which, '=');
        Suggestion suggestion = { .typed = pool_printf(flags->pool, "%.*s", (int) strcspn(which, "="),
                                                       which) };
        Flag flag = 0;
        for (; flag < FLAG_COMMAND && !streq(suggestion.typed, flag_types[flag].name); flag++)
                suggestion_offer(&suggestion, flag_types[flag].name);
        if (flag == FLAG_COMMAND && suggestion.best)
                return error_set(error, -EINVAL, "--unset takes a flag, not %s; did you mean %s?", which,
                                 suggestion.best);
        if (flag == FLAG_COMMAND)
                return error_set(error, -EINVAL, "--unset takes a flag of `lull new`, not \"%s\"", which);
        if (!value) {
                flags_clear(flags, flag);
                return 0;
        }

        const char *usual = read_value(flags->pool, &flag_types[flag], ++value);
        char **item = find_value(flags, flag, usual ? usual : value);
        if (!item)
                return error_set(error, -EINVAL, "the service has no --%s %s", flag_types[flag].name, value);
        Strings *values = &flags->values[flag];
        free(*item);
        memmove(item, item + 1, (size_t) (values->items + values->count-- - item) * sizeof(char *));
        return 0;
}

void flags_update(Flags *flags, const Flags *changes) {
        Flag app = flags_app(changes);

        /* A command is either the host's or a container's. Alone, it replaces the one that is there. */
        bool is_container = flag_value(flags, FLAG_IMAGE);
        if (flag_value(changes, FLAG_COMMAND) || (app == FLAG_IMAGE && !is_container))
                flags_clear(flags, FLAG_COMMAND);
        if (app == FLAG_COMMAND && is_container)
                app = N_FLAGS;

        for (Flag flag = 0; app != N_FLAGS && flag < N_FLAGS; flag++)
                if (flag_types[flag].group >= GROUP_APP && (flag == app || !flag_goes_with(flag, app)))
                        flags_clear(flags, flag);
        if (flag_value(changes, FLAG_DOMAIN))
                flags_clear(flags, FLAG_DOMAIN);
        if (flag_value(changes, FLAG_APP_LISTEN))
                flags_clear(flags, FLAG_PORT);
        if (flag_value(changes, FLAG_PORT))
                flags_clear(flags, FLAG_APP_LISTEN);

        for (Flag flag = 0; flag < N_FLAGS; flag++)
                for (size_t i = 0; i < changes->values[flag].count; i++)
                        flags_put(flags, flag, changes->values[flag].items[i]);

        /* Without a program, --always-on is the idle time of the server. */
        bool touches_idle =
                app != N_FLAGS || flag_value(changes, FLAG_ALWAYS_ON) || flag_value(changes, FLAG_IDLE);
        if (touches_idle && flag_value(flags, FLAG_ALWAYS_ON) &&
            (flag_value(flags, FLAG_STATIC) || flag_value(flags, FLAG_CGI) ||
             flag_value(flags, FLAG_CONNECT)))
                flags_clear(flags, FLAG_IDLE);
        if (flag_is(flags, FLAG_NAP, "0"))
                flags_clear(flags, FLAG_NAP);
}

static const char *show_flag(Pool *pool, Flag flag) {
        const FlagType *type = &flag_types[flag];
        if (!type->argument)
                return pool_printf(pool, "--%s", type->name);
        return pool_printf(pool, "--%s %s", type->name, type->argument);
}

/* The kinds of app that a flag goes with, or with N_FLAGS all of them. */
static const char *list_apps(Pool *pool, Flag flag) {
        const char *list = NULL;
        for (Flag app = 0; app < N_FLAGS; app++) {
                if (flag_types[app].group != GROUP_APP || (flag != N_FLAGS && !flag_goes_with(flag, app)))
                        continue;
                list = list ? pool_printf(pool, "%s or %s", list, show_flag(pool, app))
                            : show_flag(pool, app);
        }
        return list;
}

static int check_container_flags(const Flags *flags, bool user, Error *error) {
        static const struct {
                Flag flag;
                const char *reason;
        } refused[] = {
                { FLAG_ACCOUNT, "a container has users of its own" },
                { FLAG_WRITABLE, "a container sees no folder of the host; give it a --volume" },
                { FLAG_USES, "the other socket would be open to lull's account, and not to the container's" },
                { FLAG_ALLOW_CALL, "Podman filters a container's system calls" },
        };
        for (size_t i = 0; i < ELEMENTS(refused); i++)
                if (flag_value(flags, refused[i].flag))
                        return error_set(error, -EINVAL, "--%s does not go with --image: %s",
                                         flag_types[refused[i].flag].name, refused[i].reason);
        if (flags->values[FLAG_VOLUME].count > VOLUMES_MAX)
                return error_set(error, -EINVAL, "a service can have up to %d of --volume", VOLUMES_MAX);
        if (user)
                return error_set(
                        error, -EINVAL,
                        "--image does not go with --user: only root can give the container ids of its own, and a\n"
                        "network that it shares with lull alone. Give it a unit, and use --unit.");
        return 0;
}

int flags_check(const Flags *flags, bool user, Error *error) {
        Flag app = flags_app(flags);
        if (app == N_FLAGS && flag_value(flags, FLAG_UNIT))
                return error_set(error, -EINVAL,
                                 "--unit needs --connect ADDR, the address where that unit listens");
        if (app == N_FLAGS)
                return error_set(error, -EINVAL, "give one of %s", list_apps(flags->pool, N_FLAGS));
        for (Flag flag = 0; flag < N_FLAGS; flag++) {
                if (!flag_value(flags, flag) || flag_goes_with(flag, app))
                        continue;
                if (flag_types[flag].group == GROUP_APP)
                        return error_set(error, -EINVAL, "give only one of %s",
                                         list_apps(flags->pool, N_FLAGS));
                return error_set(error, -EINVAL, "--%s goes only with %s", flag_types[flag].name,
                                 list_apps(flags->pool, flag));
        }

        if (app == FLAG_IMAGE && check_container_flags(flags, user, error) < 0)
                return -EINVAL;
        if (flag_value(flags, FLAG_ALWAYS_ON) && flag_value(flags, FLAG_NAP) &&
            !flag_is(flags, FLAG_NAP, "0"))
                return error_set(
                        error, -EINVAL,
                        "an app that is --always-on is never idle, so it cannot --nap; drop one of them");

        bool port = flag_value(flags, FLAG_PORT);
        if (port && flag_value(flags, FLAG_APP_LISTEN) && !flag_is(flags, FLAG_APP_LISTEN, "port"))
                return error_set(error, -EINVAL, "--port means --app-listen port; drop one of them");
        if (port && flag_is(flags, FLAG_REPLACE, "overlap"))
                return error_set(error, -EINVAL, "two copies cannot share --port; drop --replace overlap");
        if (flags->values[FLAG_WITH].count > FLAG_WITH_MAX)
                return error_set(error, -EINVAL, "a service can have up to %d units --with it",
                                 FLAG_WITH_MAX);

        if (user && (flag_value(flags, FLAG_ACCOUNT) || flag_value(flags, FLAG_WRITABLE)))
                return error_set(
                        error, -EINVAL,
                        "with --user the app runs as you and may write where you may; drop --account and --writable");
        if (user && flag_value(flags, FLAG_READABLE))
                return error_set(error, -EINVAL,
                                 "with --user the app runs as you and reads what you may; drop --readable");
        if (user && flag_value(flags, FLAG_MAIL))
                return error_set(
                        error, -EINVAL,
                        "--mail needs a group that a user's systemd cannot give; let the app speak SMTP to "
                        "localhost, with --network outbound");
        return 0;
}

static bool has_counterpart(const Flags *others, Flag flag, const char *value) {
        if (flag_types[flag].group == GROUP_APP || flag == FLAG_CHDIR)
                return true;
        if (flag_types[flag].repeats)
                return find_value(others, flag, value) != NULL;
        return flag_value(others, flag) != NULL;
}

const char *flags_describe(const Flags *flags, const Flags *others) {
        Pool *pool = flags->pool;
        Buffer out = { 0 };
        for (Flag flag = 0; flag < N_FLAGS; flag++)
                for (size_t i = 0; i < flags->values[flag].count; i++) {
                        const char *value = flags->values[flag].items[i];
                        if (others && has_counterpart(others, flag, value))
                                continue;
                        if (flag != FLAG_COMMAND || i == 0)
                                buffer_printf(&out, " --%s", flag_types[flag].name);
                        if (flag == FLAG_ENV)
                                buffer_printf(&out, " %.*s" HIDDEN_VALUE, (int) strcspn(value, "="), value);
                        else if (flag_types[flag].argument)
                                buffer_printf(&out, " %s", pool_shell_word(pool, value));
                }
        return pool_adopt(pool, buffer_steal(&out));
}

void flags_to_words(const Flags *flags, Strings *words) {
        Pool *pool = flags->pool;
        for (Flag flag = 0; flag < N_FLAGS; flag++)
                for (size_t i = 0; i < flags->values[flag].count; i++) {
                        const char *name = flag_types[flag].name, *word = flags->values[flag].items[i];
                        if (!flag_types[flag].argument)
                                word = pool_printf(pool, "--%s", name);
                        else if (flag != FLAG_COMMAND)
                                word = pool_printf(pool, "--%s=%s", name, word);
                        else if (i == 0)
                                pool->failed |= strings_add(words, "--") < 0;
                        pool->failed |= strings_add(words, word) < 0;
                }
}

static void write_help_line(Pool *pool, Flag flag, const char *indent, Buffer *out) {
        buffer_printf(out, "%s%-*s %s%s\n", indent, HELP_COLUMN - 1 - (int) strlen(indent),
                      show_flag(pool, flag), flag_types[flag].help,
                      flag_types[flag].repeats ? "; may be repeated" : "");
}

void flags_write_help(Buffer *out) {
        static const char *const titles[] = {
                [GROUP_PROXY] = "The proxy",
                [GROUP_SANDBOX] = "The sandbox",
                [GROUP_WAKING] = "Waking and sleeping",
                [GROUP_ENVIRONMENT] = "The app's environment",
                [GROUP_APP] = "APP is one of",
        };
        CLEANUP(pool_release) Pool pool = { 0 };
        for (FlagGroup group = 0; group <= GROUP_APP; group++) {
                buffer_printf(out, "\n%s:\n", titles[group]);
                for (Flag flag = 0; flag < N_FLAGS; flag++) {
                        if (flag_types[flag].group != group)
                                continue;
                        write_help_line(&pool, flag, "  ", out);

                        /* A detail stands under the last kind of app that it goes with. */
                        for (Flag detail = 0; detail < N_FLAGS; detail++)
                                if (flag_types[detail].group == GROUP_APP_DETAIL &&
                                    flag_types[detail].goes_with >> flag == 1)
                                        write_help_line(&pool, detail, "    ", out);
                }
        }
}

void flags_release(Flags *flags) {
        for (Flag flag = 0; flag < N_FLAGS; flag++)
                flags_clear(flags, flag);
}
