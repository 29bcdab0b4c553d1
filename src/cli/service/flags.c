/* One table of a service's flags: how each is checked, combined and shown. */
#include "cli/service/flags.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/filesystem.h"
#include "base/suggest.h"
#include "base/value.h"
#include "cli/service/proxy.h"

enum {
        MEMORY_MIN = 8 * MIB, /* lull itself would not start in less */
        UNIT_NAME_MAX = 200,
};

typedef struct FlagType {
        const char *name;
        enum {
                SWITCH,
                SINGLE,
                REPEATED,
        } kind;
        const char *takes; /* completes "--name takes ..." */

        /* Gives the usual spelling of a valid value, else NULL. Without it, any text will do but none. */
        const char *(*read)(Pool *pool, const char *value);
        const char *choices[5]; /* in place of `read`; ends in NULL */
} FlagType;

static bool has_only(const char *text, const char *marks) {
        for (; *text; text++)
                if (!isalnum((unsigned char) *text) && !strchr(marks, *text))
                        return false;
        return true;
}

static const char *read_domain(Pool *pool, const char *value) {
        return domain_is_valid(value) ? value : NULL;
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

static const char *read_assignment(Pool *pool, const char *value) {
        size_t length = variable_name_length(value);
        return length > 0 && value[length] == '=' ? value : NULL;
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

static const FlagType types[N_FLAGS] = {
        [FLAG_DOMAIN] = { "domain", REPEATED, "a host name", .read = read_domain },
        [FLAG_PROXY] = { "proxy", SINGLE, "nginx, apache or caddy",
                         .choices = { "nginx", "apache", "caddy" } },
        [FLAG_PROXY_GROUP] = { "proxy-group", SINGLE, .takes = "a group" },
        [FLAG_PROXY_FILE] = { "proxy-file", SINGLE, "a file", .read = read_path },
        [FLAG_ACCOUNT] = { "account", SINGLE, .takes = "a user" },
        [FLAG_NETWORK] = { "network", SINGLE, "none or outbound", .choices = { "none", "outbound" } },
        [FLAG_WRITABLE] = { "writable", REPEATED, FOLDER, .read = read_path },
        [FLAG_ALLOW_CALL] = { "allow-call", REPEATED, "a system call or an @group of them",
                              .read = read_call },
        [FLAG_MAIL] = { "mail", .kind = SWITCH },
        [FLAG_MEMORY_MAX] = { "memory-max", SINGLE, "a size from 8M up, such as 512M", .read = read_memory },
        [FLAG_IDLE] = { "idle", SINGLE, "a span such as 30s, 5min or infinity", .read = read_span },
        [FLAG_NAP] = { "nap", SINGLE, "a span such as 8h or infinity, or 0 for none",
                       .read = read_span_or_zero },
        [FLAG_ALWAYS_ON] = { "always-on", .kind = SWITCH },
        [FLAG_WITH] = { "with", REPEATED, "the name of a unit", .read = read_unit },
        [FLAG_ENV] = { "env", REPEATED, "NAME=VALUE", .read = read_assignment },
        [FLAG_ENV_FILE] = { "env-file", REPEATED, "a file", .read = read_path },
        [FLAG_READY_PATH] = { "ready-path", SINGLE, "a path such as /health", .read = read_target },
        [FLAG_REPLACE] = { "replace", SINGLE, "overlap or stop-first",
                           .choices = { "overlap", "stop-first" } },
        [FLAG_PORT] = { "port", SINGLE, "a number from 1 to 65535", .read = read_port },
        [FLAG_APP_LISTEN] = { "app-listen", SINGLE, "fds, stdin, path or port",
                              .choices = { "fds", "stdin", "path", "port" } },
        [FLAG_CHDIR] = { "chdir", SINGLE, FOLDER, .read = read_path },
        [FLAG_STATIC] = { "static", SINGLE, FOLDER, .read = read_path },
        [FLAG_PHP] = { "php", SINGLE, FOLDER, .read = read_path },
        [FLAG_CONNECT] = { "connect", SINGLE, "HOST:PORT or the path of a socket", .read = read_address },
        [FLAG_COMMAND] = { "", .kind = REPEATED },
};

static const Flag app_kinds[] = { FLAG_STATIC, FLAG_PHP, FLAG_CONNECT, FLAG_COMMAND };
static const Flag for_commands[] = { FLAG_CHDIR, FLAG_APP_LISTEN, FLAG_PORT };
static const Flag for_programs[] = { FLAG_ENV, FLAG_ENV_FILE, FLAG_REPLACE, FLAG_MAIL, FLAG_NAP };

const char *flag_name(Flag flag) {
        return types[flag].name;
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
        if (types[flag].kind != REPEATED)
                flags_clear(flags, flag);
        flags->pool->failed |= (flag == FLAG_ENV ? environment_put : strings_add)(values, value) < 0;
}

static const char *read_value(Pool *pool, const FlagType *type, const char *value) {
        for (const char *const *choice = type->choices; *choice; choice++)
                if (strcaseeq(value, *choice))
                        return *choice;
        if (type->choices[0] || value[0] == '\0')
                return NULL;
        return type->read ? type->read(pool, value) : value;
}

int flags_take(Flags *flags, Flag flag, const char *value, Error *error) {
        const FlagType *type = &types[flag];
        const char *usual = type->kind == SWITCH ? "" : read_value(flags->pool, type, value);
        if (!usual)
                return error_set(error, -EINVAL, "--%s takes %s, not \"%s\"", type->name, type->takes, value);
        flags_put(flags, flag, usual);
        return 0;
}

int flags_unset(Flags *flags, const char *which, Error *error) {
        which += strspn(which, "-");
        const char *value = strchr(which, '=');
        Suggestion suggestion = { .typed = pool_printf(flags->pool, "%.*s", (int) strcspn(which, "="),
                                                       which) };
        Flag flag = 0;
        for (; flag < FLAG_COMMAND && !streq(suggestion.typed, types[flag].name); flag++)
                suggestion_offer(&suggestion, types[flag].name);
        if (flag == FLAG_COMMAND && suggestion.best)
                return error_set(error, -EINVAL, "--unset takes a flag, not %s; did you mean %s?", which,
                                 suggestion.best);
        if (flag == FLAG_COMMAND)
                return error_set(error, -EINVAL, "--unset takes a flag of `lull new`, not \"%s\"", which);
        if (!value) {
                flags_clear(flags, flag);
                return 0;
        }

        const char *usual = read_value(flags->pool, &types[flag], ++value);
        char **item = find_value(flags, flag, usual ? usual : value);
        if (!item)
                return error_set(error, -EINVAL, "the service has no --%s %s", types[flag].name, value);
        Strings *values = &flags->values[flag];
        free(*item);
        memmove(item, item + 1, (size_t) (values->items + values->count-- - item) * sizeof(char *));
        return 0;
}

static size_t count_given(const Flags *flags, const Flag *which, size_t count) {
        size_t given = 0;
        for (size_t i = 0; i < count; i++)
                given += flag_value(flags, which[i]) != NULL;
        return given;
}

bool flags_have_app(const Flags *flags) {
        return count_given(flags, app_kinds, ELEMENTS(app_kinds)) > 0;
}

void flags_update(Flags *flags, const Flags *changes) {
        for (size_t i = 0; flags_have_app(changes) && i < ELEMENTS(app_kinds); i++)
                flags_clear(flags, app_kinds[i]);
        for (size_t i = 0; i < ELEMENTS(for_commands); i++)
                if (flags_have_app(changes) && !flag_value(changes, FLAG_COMMAND))
                        flags_clear(flags, for_commands[i]);
        if (flag_value(changes, FLAG_DOMAIN))
                flags_clear(flags, FLAG_DOMAIN);
        if (flag_value(changes, FLAG_APP_LISTEN))
                flags_clear(flags, FLAG_PORT);
        if (flag_value(changes, FLAG_PORT))
                flags_clear(flags, FLAG_APP_LISTEN);

        for (Flag flag = 0; flag < N_FLAGS; flag++)
                for (size_t i = 0; i < changes->values[flag].count; i++)
                        flags_put(flags, flag, changes->values[flag].items[i]);
        if (flag_is(flags, FLAG_NAP, "0"))
                flags_clear(flags, FLAG_NAP);
}

int flags_check(const Flags *flags, bool user, Error *error) {
        size_t kinds = count_given(flags, app_kinds, ELEMENTS(app_kinds));
        if (kinds != 1)
                return error_set(error, -EINVAL,
                                 "give %s of --static DIR, --php DIR, --connect ADDR and -- COMMAND",
                                 kinds == 0 ? "one" : "only one");

        bool command = flag_value(flags, FLAG_COMMAND), program = command || flag_value(flags, FLAG_PHP);
        if (!command && count_given(flags, for_commands, ELEMENTS(for_commands)) > 0)
                return error_set(error, -EINVAL, "--chdir, --app-listen and --port go only with -- COMMAND");
        for (size_t i = 0; !program && i < ELEMENTS(for_programs); i++)
                if (flag_value(flags, for_programs[i]))
                        return error_set(error, -EINVAL, "--%s goes only with --php DIR or -- COMMAND",
                                         flag_name(for_programs[i]));
        if (flag_value(flags, FLAG_STATIC) && flag_value(flags, FLAG_READY_PATH))
                return error_set(error, -EINVAL, "--ready-path does not go with --static, which has no app");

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
        if (user && flag_value(flags, FLAG_MAIL))
                return error_set(
                        error, -EINVAL,
                        "--mail needs a group that a user's systemd cannot give; let the app speak SMTP to "
                        "localhost, with --network outbound");
        return 0;
}

static bool has_counterpart(const Flags *others, Flag flag, const char *value) {
        if (flag >= FLAG_CHDIR)
                return true;
        return types[flag].kind == REPEATED ? find_value(others, flag, value) != NULL
                                            : flag_value(others, flag) != NULL;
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
                                buffer_printf(&out, " --%s", types[flag].name);
                        if (flag == FLAG_ENV)
                                buffer_printf(&out, " %.*s=...", (int) strcspn(value, "="), value);
                        else if (types[flag].kind != SWITCH)
                                buffer_printf(&out, " %s", pool_shell_word(pool, value));
                }
        return pool_adopt(pool, buffer_steal(&out));
}

void flags_list_options(struct option *options, int first) {
        for (Flag flag = 0; flag < FLAG_COMMAND; flag++)
                options[flag] = (struct option){
                        .name = types[flag].name,
                        .has_arg = types[flag].kind == SWITCH ? no_argument : required_argument,
                        .val = first + (int) flag,
                };
}

void flags_release(Flags *flags) {
        for (Flag flag = 0; flag < N_FLAGS; flag++)
                flags_clear(flags, flag);
}
