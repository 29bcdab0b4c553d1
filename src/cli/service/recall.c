/* The reverse of render.c. */
#include "cli/service/recall.h"

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/service/render.h"
#include "cli/service/settings.h"
#include "config/keys.h"
#include "sys/cgroup.h"

typedef struct Files {
        SettingsFile socket, service, config;
        const char *app; /* the name of the app's section */
} Files;

/* A value that the flag would not take stays in its file, as an edit. */
static void take(Plan *plan, Flag flag, const char *value) {
        Error ignored;
        if (value)
                (void) flags_take(&plan->flags, flag, value, &ignored);
}

static void take_words(Plan *plan, Flag flag, const SettingsFile *file, const char *section,
                       const char *key) {
        CLEANUP(strings_release) Strings words = { 0 };
        settings_get_words(file, section, key, &words);
        for (size_t i = 0; i < words.count; i++)
                take(plan, flag, words.items[i]);
}

static const char *undouble(Pool *pool, const char *text, char doubled) {
        Buffer plain = { 0 };
        for (; *text; text += text[0] == doubled && text[1] == doubled ? 2 : 1)
                buffer_append_char(&plain, *text);
        return pool_adopt(pool, buffer_steal(&plain));
}

static bool is_on(const SettingsFile *file, const char *section, const char *key) {
        const char *text = settings_get(file, section, key);
        bool value = false;
        return text && parse_boolean(text, &value) >= 0 && value;
}

static const char *config_text(const Files *files, const char *section, const char *key) {
        const char *value = settings_get(&files->config, section, key);
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error ignored;
        if (!value || text_read(value, &text, &ignored) < 0)
                return NULL;
        return pool_adopt(files->config.pool, buffer_steal(&text));
}

static const char *config_folder(const Plan *plan, const Files *files, const char *section, const char *key) {
        const char *path = config_text(files, section, key);
        const char *start = pool_parent(plan->pool, plan->layout->files[FILE_CONFIG]);
        return pool_adopt(plan->pool, filename_absolute(start, path ? path : "/"));
}

static void recall_proxy(Plan *plan, const Files *files) {
        take_words(plan, FLAG_DOMAIN, &files->service, RECORD_SECTION, "Domain");
        take_words(plan, FLAG_PROXY, &files->service, RECORD_SECTION, "Proxy");
        take_words(plan, FLAG_PROXY_FILE, &files->service, RECORD_SECTION, "ProxyFile");

        /* In the first format, only the group hints at the proxy. */
        const char *group = settings_get(&files->socket, "Socket", "SocketGroup");
        if (plan->first_format && group && proxy_find(group) && !streq(group, "nginx"))
                take(plan, FLAG_PROXY, group);

        const char *kind = plan_flag(plan, FLAG_PROXY);
        const char *usual = plan->layout->user ? pool_printf(plan->pool, "%u", getegid())
                                               : proxy_find_group(proxy_find(kind ? kind : "nginx"));
        if (group && (!usual || !streq(group, usual)))
                take(plan, FLAG_PROXY_GROUP, group);
        take_words(plan, FLAG_PROXY_GROUP, &files->service, RECORD_SECTION, "ProxyGroup");
}

static void recall_sandbox(Plan *plan, const Files *files) {
        const SettingsFile *unit = &files->service;
        const char *user = settings_get(unit, "Service", "User");
        const char *own = layout_account_name(plan->layout);
        if (user && !plan->layout->user && !is_on(unit, "Service", "DynamicUser") &&
            (plan->first_format || !streq(user, own)))
                take(plan, FLAG_ACCOUNT, user);

        CLEANUP(strings_release) Strings families = { 0 }, paths = { 0 };
        settings_get_words(unit, "Service", "RestrictAddressFamilies", &families);
        if (strings_contain(&families, "AF_INET") && !is_on(unit, "Service", "PrivateNetwork") &&
            !settings_get(unit, "Service", "IPAddressDeny"))
                take(plan, FLAG_NETWORK, "outbound");

        if (is_on(unit, RECORD_SECTION, "Mail"))
                take(plan, FLAG_MAIL, "");
        settings_get_words(unit, "Service", "ReadWritePaths", &paths);
        for (size_t i = 0; i < paths.count && !plan->layout->user; i++) {
                const char *path = paths.items[i] + (paths.items[i][0] == '-');
                if (path[0] == '/' && !path_is_within(path, CGROUP_TOP) &&
                    !(plan_flag(plan, FLAG_MAIL) && path_is_within(path, "/var/spool/postfix")))
                        take(plan, FLAG_WRITABLE, undouble(plan->pool, path, '%'));
        }
        plan->delegates = is_on(unit, RECORD_SECTION, "Nap");
        take(plan, FLAG_MEMORY_MAX, settings_get(unit, "Service", "MemoryMax"));
        take_words(plan, FLAG_ALLOW_CALL, unit, RECORD_SECTION, "AllowCall");
        take_words(plan, FLAG_WITH, unit, RECORD_SECTION, "With");
}

static void recall_command(Plan *plan, const Files *files, const Strings *words) {
        if (streq(filename_base(words->items[0]), "apache2") &&
            settings_get(&files->config, "Route /", "Root")) {
                bool is_static = settings_contain(
                        &files->config, &(Setting){ .section = "Route /", .key = "Scripts", .value = "" });
                take(plan, is_static ? FLAG_STATIC : FLAG_PHP, config_folder(plan, files, "Route /", "Root"));
                plan->site.apache = pool_printf(plan->pool, "%s", words->items[0]);
                return;
        }
        bool is_php_site =
                strings_contain(words, SHORTHAND_UPLOAD_LIMIT) ||
                (after_prefix(filename_base(words->items[0]), "php-cgi") &&
                 (words->count == 1 || (words->count > 2 && after_prefix(words->items[2], "session."))));
        if (is_php_site) {
                take(plan, FLAG_PHP, config_folder(plan, files, "Route /", "Root"));
                return;
        }
        for (size_t i = 0; i < words->count; i++)
                flags_put(&plan->flags, FLAG_COMMAND, undouble(plan->pool, words->items[i], '$'));
        take(plan, FLAG_CHDIR, config_folder(plan, files, files->app, "WorkingDirectory"));
        take(plan, FLAG_PORT, settings_get(&files->config, files->app, "Port"));
}

/* An app beside a site of files is the user's addition, and not what the service was made for. */
static const char *find_app_name(const Plan *plan, const SettingsFile *config) {
        const char *only = NULL;
        size_t count = 0;
        for (const Setting *setting = config->items; setting < config->items + config->count; setting++) {
                const char *name = setting->key[0] == '\0' ? after_prefix(setting->section, "App ") : NULL;
                if (name && streq(name, plan->layout->name))
                        return name;
                if (name) {
                        only = name;
                        count++;
                }
        }
        const char *routed = settings_get(config, "Route /", "App");
        if (routed && routed[0] != '\0')
                return routed;
        return count == 1 && !settings_get(config, "Route /", "Root") ? only : plan->layout->name;
}

static void recall_app(Plan *plan, const Files *files) {
        CLEANUP(strings_release) Strings words = { 0 };
        settings_get_words(&files->config, files->app, "ExecStart", &words);
        if (words.count > 0)
                recall_command(plan, files, &words);
        else
                take(plan, FLAG_CONNECT, config_text(files, files->app, "Connect"));
        plan->lacks_app = !flags_have_app(&plan->flags) && !settings_get(&files->config, "Route /", "Root");
        if (flags_have_app(&plan->flags))
                take(plan, FLAG_READY_PATH, config_text(files, files->app, "ReadyPath"));
        else
                take(plan, FLAG_STATIC, config_folder(plan, files, "Route /", "Root"));

        if (settings_get(&files->service, "Install", "WantedBy"))
                take(plan, FLAG_ALWAYS_ON, "");
        if (words.count > 0 || !plan_flag(plan, FLAG_ALWAYS_ON))
                take(plan, FLAG_IDLE, settings_get(&files->config, "Server", "IdleTimeoutSec"));
        if (flag_is(&plan->flags, FLAG_IDLE, FLAG_DEFAULT_IDLE))
                flags_clear(&plan->flags, FLAG_IDLE);
}

/* The plan is decided, so what the shorthand would write by itself is known, and is no flag. */
static void recall_program_settings(Plan *plan, const Files *files) {
        const char *listen = settings_get(&files->config, files->app, "Listen");
        if (plan->app.command && !plan_flag(plan, FLAG_PORT) && listen &&
            !strcaseeq(listen, listen_mode_names[plan->app.listen])) {
                take(plan, FLAG_APP_LISTEN, listen);
                plan->app.app_listen = plan_flag(plan, FLAG_APP_LISTEN);
                shorthand_identify(&plan->app);
        }
        take(plan, FLAG_REPLACE, settings_get(&files->config, files->app, "Replace"));
        take(plan, FLAG_NAP, settings_get(&files->config, files->app, "NapSec"));
        if (flag_is(&plan->flags, FLAG_NAP, "0") || plan_flag(plan, FLAG_ALWAYS_ON))
                flags_clear(&plan->flags, FLAG_NAP);

        Buffer text = { 0 };
        shorthand_write(&plan->app, plan->app_name, &text);
        SettingsFile usual = settings_parse(plan->pool, pool_adopt(plan->pool, buffer_steal(&text)));
        CLEANUP(strings_release) Strings own = { 0 }, variables = { 0 }, secrets = { 0 };
        settings_get_words(&usual, files->app, "Environment", &own);
        settings_get_words(&files->config, files->app, "Environment", &variables);
        for (size_t i = 0; i < variables.count; i++)
                if (!strings_contain(&own, variables.items[i]))
                        take(plan, FLAG_ENV, variables.items[i]);

        settings_get_words(&files->config, files->app, "DotEnvFile", &secrets);
        for (size_t i = 0; i < secrets.count; i++) {
                const char *path = secrets.items[i];
                const char *source = after_prefix(path, layout_secret_copy(plan->layout, ""));
                if (source || (path[0] == '/' && !plan_copies_secret(plan, path)))
                        take(plan, FLAG_ENV_FILE, source ? source : path);
        }
}

static int read_file(const Plan *plan, FileRole role, SettingsFile *file, Error *error) {
        *file = settings_parse(plan->pool, "");
        int r = settings_read(plan->pool, layout_on_disk(plan->layout, plan->layout->files[role]), file,
                              error);
        return r == -ENOENT ? 0 : r;
}

int plan_recall(Plan *plan, Error *error) {
        const Layout *layout = plan->layout;
        Files files = { 0 };
        int r = layout_require_units(layout, error);
        if (r >= 0)
                r = read_file(plan, FILE_SOCKET_UNIT, &files.socket, error);
        if (r >= 0)
                r = read_file(plan, FILE_SERVICE_UNIT, &files.service, error);
        if (r >= 0)
                r = read_file(plan, FILE_CONFIG, &files.config, error);
        if (r < 0)
                return r;

        const char *format = settings_get(&files.service, RECORD_SECTION, "Format");
        if (format && !streq(format, RECORD_FORMAT))
                return error_set(error, -EPROTONOSUPPORT,
                                 "%s has Format=%s, which a newer lull wrote; use that version",
                                 layout->files[FILE_SERVICE_UNIT], format);
        plan->first_format = !format;
        plan->app_name = find_app_name(plan, &files.config);
        files.app = pool_printf(plan->pool, "App %s", plan->app_name);
        recall_proxy(plan, &files);
        recall_sandbox(plan, &files);
        recall_app(plan, &files);
        if (settings_contain(&files.config,
                             &(Setting){ .section = "Route /", .key = "LinksInto", .value = "/usr/share" }))
                plan->pool->failed |= strings_add(&plan->site.root.link_folders, "/usr/share") < 0;
        r = plan_decide(plan, error);
        if (r < 0 || !plan->app.program)
                return r;
        recall_program_settings(plan, &files);
        return plan_decide(plan, error);
}

const char *recall_host(Pool *pool, const char *name, bool user) {
        Layout layout = { .pool = pool, .name = name, .user = user };
        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        CLEANUP(config_unrefp) Config *config = NULL;
        Error ignored;
        if (layout_resolve(&layout, &ignored) < 0)
                return NULL;
        const RouteConfig *top = config_load(layout.files[FILE_CONFIG], &config, &ignored) < 0
                                         ? NULL
                                         : config_find_route(config, "/");
        if (top && top->app && top->app->ready_host)
                return pool_printf(pool, "%s", top->app->ready_host);
        return plan_recall(&plan, &ignored) >= 0 && plan_host(&plan)
                       ? pool_printf(pool, "%s", plan_host(&plan))
                       : NULL;
}
