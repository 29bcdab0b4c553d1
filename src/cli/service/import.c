/* All that lull knows of formats 1 and 2. Nothing here may follow a change to today's templates. */
#include "cli/service/import.h"

#include <fnmatch.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/common/template.h"
#include "cli/service/edits.h"
#include "cli/systemd/unit-text.h"
#include "sys/cgroup.h"

#define WORD "@(+([! ])|\"*\")"
#define SITE_MARK "# Found in the site: "

/* What decided which lines a unit had. */
enum {
        SOCKET = 1 << 0, /* which unit it is */
        SERVICE = 1 << 1,
        SECRETS = 1 << 2,

        SECOND_FORMAT = 1 << 3,
        SYSTEM = 1 << 4,
        DYNAMIC_USER = 1 << 5,
        REAL_USER = 1 << 6, /* without DynamicUser=, which stands for several lines */
        OWN_ACCOUNT = 1 << 7,
        PROGRAM = 1 << 8,
        NO_PROGRAM = 1 << 9,
        NODE = 1 << 10,
        NO_MAIL = 1 << 11,
        NO_SCHEDULER = 1 << 12, /* no --allow-call for sched_setscheduler() */

        NET_NONE = 1 << 13,
        NET_PRIVATE = 1 << 14,
        NET_LOCAL = 1 << 15,
        NET_OUTBOUND = 1 << 16,
        NET_OPEN = 1 << 17,
        NET_ANY = 1 << 18, /* one of the last three */
};

#define ALL_FAMILIES "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK\n"

/* A unit with all these traits had these lines. They are in [Service], unless they say otherwise. */
/* clang-format off */
static const struct {
        unsigned traits;
        const char *lines;
} fixed_lines[] = {
        { SOCKET, "[Unit]\nDescription=Socket of @NAME@\nDocumentation=man:lull(1)\n"
                  "[Socket]\nListenStream=@SOCKET@\nSocketUser=@SOCKET_USER@\nSocketMode=0660\n"
                  "ExecStartPre=systemd-tmpfiles@SCOPE@ --create @NAME@.conf\nBacklog=4096\n"
                  "TriggerLimitBurst=0\n[Install]\nWantedBy=sockets.target\n" },
        { SECRETS, "Type=oneshot\nTimeoutStartSec=10\nSyslogLevel=err\nLogLevelMax=notice\n"
                   "[Unit]\nDescription=Environment files of @NAME@\nDocumentation=man:lull(1)\n"
                   "StartLimitIntervalSec=0\n" },
        { SERVICE, "Type=notify\nRuntimeDirectory=lull/@NAME@\nSyslogIdentifier=lull\nRestart=on-failure\n"
                   "RestartSec=1\nWatchdogSec=1min\nKillMode=mixed\nOOMPolicy=continue\n"
                   "FileDescriptorStoreMax=256\nEnvironment=FDSTORE=256\nLockPersonality=yes\n"
                   "RestrictNamespaces=yes\nRestrictRealtime=yes\nSystemCallArchitectures=native\n"
                   "SystemCallFilter=@system-service\nSystemCallFilter=~@privileged @resources\n"
                   "SystemCallErrorNumber=EPERM\nUMask=0077\n"
                   "[Unit]\nDescription=@NAME@, served by lull\nDocumentation=man:lull(1) man:lull.conf(5)\n"
                   "Requires=@NAME@.socket\nAfter=@NAME@.socket\nStartLimitIntervalSec=0\n"
                   "[Install]\nAlso=@NAME@.socket\n" },
        { SERVICE | SYSTEM, "ProtectHome=tmpfs\nCapabilityBoundingSet=\nPrivateDevices=yes\n"
                            "ProtectClock=yes\nProtectControlGroups=yes\nProtectHostname=yes\n"
                            "ProtectProc=invisible\n" },
        { SERVICE | DYNAMIC_USER, "DynamicUser=yes\n" },
        { SERVICE | REAL_USER, "NoNewPrivileges=yes\nRestrictSUIDSGID=yes\n" },
        { SERVICE | REAL_USER | SYSTEM, "PrivateTmp=yes\nProtectSystem=strict\n" },
        { SERVICE | OWN_ACCOUNT, "RemoveIPC=yes\nTemporaryFileSystem=/var/lib/lull:ro\n" },

        { SERVICE | SECOND_FORMAT, "StateDirectory=lull/@NAME@\nStateDirectoryMode=0700\n" },
        { SERVICE | PROGRAM, "StateDirectory=lull/@NAME@\nStateDirectoryMode=0700\n"
                             "SystemCallFilter=@chown @setuid\n" },
        { SERVICE | PROGRAM | SYSTEM, "ProtectKernelLogs=yes\nProtectKernelModules=yes\n" },
        { SERVICE | PROGRAM | NODE, "RestrictAddressFamilies=AF_NETLINK\n" },
        { SERVICE | PROGRAM | SECOND_FORMAT | NO_SCHEDULER, "SystemCallFilter=~sched_setscheduler:0\n" },
        { SERVICE | PROGRAM | SECOND_FORMAT | SYSTEM | NO_MAIL, "InaccessiblePaths=-/var/spool/postfix\n" },
        { SERVICE | NO_PROGRAM, "MemoryDenyWriteExecute=yes\n" },
        { SERVICE | NO_PROGRAM | SYSTEM, "ProcSubset=pid\n" },

        { SERVICE | NET_NONE, "RestrictAddressFamilies=AF_UNIX\n" },
        { SERVICE | NET_NONE | SYSTEM, "PrivateNetwork=yes\nIPAddressDeny=any\n" },
        { SERVICE | NET_PRIVATE, ALL_FAMILIES "PrivateNetwork=yes\n" },
        { SERVICE | NET_PRIVATE | SYSTEM, "IPAddressDeny=any\nIPAddressAllow=localhost\n" },
        { SERVICE | NET_LOCAL, "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6\nIPAddressDeny=any\n"
                               "IPAddressAllow=localhost\nSocketBindDeny=any\n" },
        { SERVICE | NET_OUTBOUND, ALL_FAMILIES "SocketBindDeny=any\n" },
        { SERVICE | NET_OPEN, ALL_FAMILIES },
        { SERVICE | NET_ANY | SYSTEM, "ProtectKernelLogs=yes\nProtectKernelModules=yes\n"
                                      "ProtectKernelTunables=yes\n" },
};
/* clang-format on */

/* The lines with the path of lull, as patterns. */
static const char *const path_lines[] = {
        "ConditionFileIsExecutable=/*/lull",
        ("ExecStart=" WORD " serve -c " WORD),
        ("ExecReload=" WORD " reload --control %t/lull/*/control"),
};

/* Those that came from a flag's value. */
static const char *const flag_lines[] = {
        "User=*",
        "SocketGroup=*",
        "ReadWritePaths=?(\")?(-)/*",
        "Environment=HOME=/var/lib/lull/+([! /])",
        "Environment=?(\")PATH=*:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin?(\")",
        "Delegate=memory",
        "Environment=LULL_DELEGATED=1",
        "@(Wants|After)=*.env.service",
        "ExecReload=+systemctl start *.env.service",
        "ExecStart=@(install -DTZ -m 0400 -o|mv -T) *",
};

/* The pool of --php, unless someone has added to it. */
static const char php_line[] =
        "ExecStart=" WORD "?( -d @(session.save_path=+([! ])|\"*\") -d session.gc_probability=1)"
        "?( -d upload_max_filesize=+([! ]) -d post_max_size=+([! ]))";

static void take(Plan *plan, Flag flag, const char *value) {
        Error ignored;
        if (value && !(plan_flag(plan, flag) && !flag_types[flag].repeats))
                (void) flags_take(&plan->flags, flag, value, &ignored);
}

static bool is_on(const SettingsFile *unit, const char *key) {
        const char *text = settings_get(unit, "Service", key);
        bool value = false;
        return text && parse_boolean(text, &value) >= 0 && value;
}

static bool has_word(const SettingsFile *unit, const char *key, const char *word) {
        CLEANUP(strings_release) Strings words = { 0 };
        settings_get_words(unit, "Service", key, &words);
        return strings_contain(&words, word);
}

static SettingsFile read_file(const Plan *plan, const char *path) {
        SettingsFile file = { .pool = plan->pool };
        Error ignored;
        (void) settings_read(plan->pool, layout_on_disk(plan->layout, path), &file, &ignored);
        return file;
}

static void import_proxy(Plan *plan) {
        SettingsFile socket = read_file(plan, plan->layout->files[FILE_SOCKET_UNIT]);
        const char *group = settings_get(&socket, "Socket", "SocketGroup");

        /* In the first format, only the group hints at the proxy. */
        if (plan->format == 1 && group && proxy_find(group) && !streq(group, "nginx"))
                take(plan, FLAG_PROXY, group);

        const char *kind = plan_flag(plan, FLAG_PROXY);
        const char *usual = plan->layout->user ? pool_printf(plan->pool, "%u", getegid())
                                               : proxy_find_group(proxy_find(kind ? kind : "nginx"));
        if (group && (!usual || !streq(group, usual)))
                take(plan, FLAG_PROXY_GROUP, group);
}

static bool is_outbound(const SettingsFile *unit) {
        const char *families = "RestrictAddressFamilies";
        if (is_on(unit, "PrivateNetwork") ||
            (settings_get(unit, "Service", families) && !has_word(unit, families, "AF_INET")))
                return false;

        /* The user may have limited such a service to a list of addresses. No other had both of these. */
        return !has_word(unit, "IPAddressDeny", "any") ||
               (is_on(unit, "ProtectKernelTunables") && has_word(unit, families, "AF_NETLINK"));
}

static void import_sandbox(Plan *plan, const SettingsFile *unit) {
        const char *user = settings_get(unit, "Service", "User");
        if (user && !plan->layout->user && !is_on(unit, "DynamicUser") &&
            (plan->format == 1 || !streq(user, layout_account_name(plan->layout))))
                take(plan, FLAG_ACCOUNT, user);

        if (is_outbound(unit))
                take(plan, FLAG_NETWORK, "outbound");

        CLEANUP(strings_release) Strings paths = { 0 };
        settings_get_words(unit, "Service", "ReadWritePaths", &paths);
        for (size_t i = 0; i < paths.count && !plan->layout->user; i++) {
                const char *path = paths.items[i] + (paths.items[i][0] == '-');
                if (path[0] == '/' && !path_is_within(path, CGROUP_TOP) &&
                    !(plan_flag(plan, FLAG_MAIL) && path_is_within(path, "/var/spool/postfix")))
                        take(plan, FLAG_WRITABLE, unit_undouble(plan->pool, path, '%'));
        }
        take(plan, FLAG_MEMORY_MAX, settings_get(unit, "Service", "MemoryMax"));
        if (settings_get(unit, "Install", "WantedBy"))
                take(plan, FLAG_ALWAYS_ON, "");
}

static bool is_php_pool(const Strings *words) {
        return strings_contain(words, SHORTHAND_UPLOAD_LIMIT) ||
               (words->count > 0 && after_prefix(filename_base(words->items[0]), "php-cgi") &&
                (words->count == 1 || (words->count > 2 && after_prefix(words->items[2], "session."))));
}

Flag import_flags(Plan *plan, const SettingsFile *service, const SettingsFile *config) {
        import_proxy(plan);
        import_sandbox(plan, service);

        /* An app beside a site of files is the user's addition, and not what the service was made for. */
        bool had_program = has_word(service, "SystemCallFilter", "@setuid");
        Flag app = config_read_app(
                plan, config, had_program || settings_get(config, "Route /", "App") ? N_FLAGS : FLAG_STATIC);
        if (app != FLAG_COMMAND)
                return app;

        const char *section = pool_printf(plan->pool, "App %s", plan->app_name);
        CLEANUP(strings_release) Strings words = { 0 }, files = { 0 };
        settings_get_words(config, section, "DotEnvFile", &files);
        for (size_t i = 0; i < files.count; i++) {
                const char *source = after_prefix(files.items[i], layout_secret_copy(plan->layout, ""));
                if (source)
                        take(plan, FLAG_ENV_FILE, source);
                else if (files.items[i][0] == '/' && !plan_copies_secret(plan, files.items[i]))
                        take(plan, FLAG_ENV_FILE, files.items[i]);
        }
        settings_get_words(config, section, "ExecStart", &words);
        return is_php_pool(&words) && settings_get(config, "Route /", "Root") ? FLAG_PHP : FLAG_COMMAND;
}

static bool line_matches(Pool *pool, const Setting *line, const char *pattern) {
        return fnmatch(pattern, pool_printf(pool, "%s=%s", line->key, line->value), FNM_EXTMATCH) == 0;
}

static unsigned find_network(const Plan *plan, bool has_program) {
        bool has_port = has_program && plan->app.listen == LISTEN_BY_PORT;
        if (plan_is_outbound(plan))
                return NET_ANY | (has_port ? NET_OPEN : NET_OUTBOUND);
        if (plan_flag(plan, FLAG_CONNECT) && plan_flag(plan, FLAG_CONNECT)[0] != '/')
                return NET_ANY | NET_LOCAL;
        return has_port || plan_flag(plan, FLAG_MAIL) ? NET_PRIVATE : NET_NONE;
}

static unsigned find_traits(const Plan *plan, const SettingsFile *unit) {
        const Strings *calls = &plan->flags.values[FLAG_ALLOW_CALL];
        bool has_own_account = !plan->layout->user && !plan_flag(plan, FLAG_ACCOUNT);

        /* The user may have added an app to the config of a service of files. */
        bool has_program = plan->app.program && (has_word(unit, "SystemCallFilter", "@setuid") ||
                                                 !is_on(unit, "MemoryDenyWriteExecute"));
        unsigned traits = find_network(plan, has_program) | (has_program ? PROGRAM : NO_PROGRAM);
        traits |= plan->format == 1 && has_own_account ? DYNAMIC_USER : REAL_USER;
        if (plan->format == 2)
                traits |= SECOND_FORMAT | (has_own_account ? OWN_ACCOUNT : 0);
        if (!plan->layout->user)
                traits |= SYSTEM;
        if (plan->app.runtime == RUNTIME_NODE)
                traits |= NODE;
        if (!plan_flag(plan, FLAG_MAIL))
                traits |= NO_MAIL;
        if (!strings_contain(calls, "sched_setscheduler") && !strings_contain(calls, "@resources"))
                traits |= NO_SCHEDULER;
        return traits;
}

static void add_line(SettingsFile *original, Setting line) {
        line.comment = "";
        if (!setting_is_header(&line) && !settings_find_equal(original, &line))
                settings_append(original, line);
}

/* Returns whether any line matches. */
static bool add_matches(SettingsFile *original, const SettingsFile *unit, const char *pattern) {
        bool found = false;
        SETTINGS_FOREACH (line, unit)
                if (line_matches(unit->pool, line, pattern)) {
                        add_line(original, *line);
                        found = true;
                }
        return found;
}

static void add_fixed_lines(const Plan *plan, unsigned traits, SettingsFile *original) {
        const Placeholder values[] = {
                { "NAME", plan->layout->name },
                { "SOCKET", plan->layout->socket },
                { "SOCKET_USER", plan->socket_user },
                { "SCOPE", layout_scope_flag(plan->layout) },
                { 0 },
        };
        Buffer text = { 0 };
        for (size_t i = 0; i < ELEMENTS(fixed_lines); i++)
                if ((traits & fixed_lines[i].traits) == fixed_lines[i].traits) {
                        buffer_append_text(&text, "[Service]\n");
                        template_expand(fixed_lines[i].lines, values, &text);
                }
        const Strings *calls = &plan->flags.values[FLAG_ALLOW_CALL], *units = &plan->flags.values[FLAG_WITH];
        for (size_t i = 0; i < calls->count && (traits & SERVICE); i++)
                buffer_printf(&text, "[Service]\nSystemCallFilter=%s\n", calls->items[i]);
        for (size_t i = 0; i < units->count && (traits & SERVICE); i++)
                buffer_printf(&text, "[Unit]\nWants=%s\nAfter=%s\n", units->items[i], units->items[i]);

        SettingsFile lines = settings_parse(plan->pool, pool_adopt(plan->pool, buffer_steal(&text)));
        SETTINGS_FOREACH (line, &lines)
                add_line(original, *line);
}

static const char *import_unit(const Plan *plan, const char *path, const SettingsFile *present,
                               const SettingsFile *today) {
        unsigned unit = SECRETS;
        if (streq(path, plan->layout->files[FILE_SOCKET_UNIT]))
                unit = SOCKET;
        else if (streq(path, plan->layout->files[FILE_SERVICE_UNIT]))
                unit = SERVICE;

        SettingsFile original = { .pool = plan->pool };
        add_fixed_lines(plan, unit | find_traits(plan, present), &original);
        for (size_t i = 0; i < ELEMENTS(path_lines); i++)
                if (!add_matches(&original, present, path_lines[i]))
                        (void) add_matches(&original, today, path_lines[i]);
        for (size_t i = 0; i < ELEMENTS(flag_lines); i++)
                (void) add_matches(&original, present, flag_lines[i]);

        /* Whoever wrote these, they stay in the unit. */
        SETTINGS_FOREACH (line, present)
                if (settings_find_equal(today, line))
                        add_line(&original, *line);
        return settings_format(&original);
}

/* The rules that were translated from a site's .htaccess files have a mark right above them. */
static bool is_translated(const Setting *line) {
        const char *last = line->comment;
        for (const char *end; (end = strchr(last, '\n')) && end[1];)
                last = end + 1;
        if (!after_prefix(last, SITE_MARK))
                return false;

        /* lull no longer looks for links below a route of the user's, so those lines become theirs. */
        return strcaseeq(line->key, "FileAccess") ||
               (strcaseeq(line->key, "LinksInto") && streq(line->section, "Route /"));
}

static void import_config(const Plan *plan, const SettingsFile *config, Rendering *rendering) {
        SettingsFile *derived = &rendering->config.derived;
        const char *app = pool_printf(plan->pool, "App %s", plan->app_name);
        SETTINGS_FOREACH (line, config) {
                Setting own = *line;
                if (is_translated(line)) {
                        own.comment = strstr(line->comment, SITE_MARK);
                        settings_append(derived, own);
                } else if (plan_flag(plan, FLAG_PHP) && streq(line->section, app) &&
                           line_matches(plan->pool, line, php_line)) {
                        /* The user may have chosen this version of PHP. */
                        rendering->saves_config = !settings_find_equal(derived, line);
                        own.comment = "";
                        settings_append(derived, own);
                }
        }
}

void import_rendering(const Plan *plan, const SettingsFile *config, Rendering *rendering) {
        const Layout *layout = plan->layout;
        import_config(plan, config, rendering);

        Rendering today = *rendering;
        rendering->count = 0;
        for (size_t i = 0; i < today.count; i++) {
                RenderedFile file = today.files[i];
                SettingsFile present = read_file(plan, file.path),
                             lines = settings_parse(plan->pool, file.text);
                if (layout_is_unit(layout, file.path))
                        file.text = import_unit(plan, file.path, &present, &lines);
                else if (settings_without(&present, &lines).count == 0)
                        file.text = settings_format(&present);
                else if (streq(filename_base(pool_parent(plan->pool, file.path)), "selinux"))
                        file.text = edits_split_lines(plan->pool, settings_format(&present), file.text,
                                                      &(const char *){ NULL });
                if (layout_has(layout, file.path))
                        rendering_add(rendering, file);
        }

        const Strings *units = &plan->flags.values[FLAG_WITH];
        for (size_t i = 0; i < MIN(units->count, FLAG_WITH_MAX); i++) {
                const char *path = pool_printf(plan->pool, "%s/%s.d/lull-%s.conf", layout->unit_folder,
                                               units->items[i], layout->name);
                if (!rendering_find(rendering, path) && layout_has(layout, path))
                        rendering_add(rendering, (RenderedFile){ .path = path, .text = "" });
        }
}
