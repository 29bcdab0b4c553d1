/* All that lull knows of formats 1 and 2. Nothing here may follow a change to today's templates. */
#include "cli/service/import.h"

#include <fnmatch.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/service/edits.h"
#include "cli/systemd/unit-text.h"
#include "sys/cgroup.h"

#define WORD "@(+([! ])|\"*\")"
#define SITE_MARK "# Found in the site: "

/* The lines that those formats had, as patterns. Where today's rendering has one of these and the old file
 * has none, the user has deleted it. */
static const char *const usual_lines[] = {
        "Description=@(*, served by lull|Socket of *|Environment files of *)",
        "Documentation=man:lull(1)?( man:lull.conf(5))",
        "StartLimitIntervalSec=0",
        "ConditionFileIsExecutable=/*/lull",
        "SocketMode=0660",
        "Backlog=4096",
        "TriggerLimitBurst=0",
        "Type=@(notify|oneshot)",
        ("ExecStart=" WORD " serve -c " WORD),
        ("ExecReload=" WORD " reload --control %t/lull/*/control"),
        "SyslogIdentifier=lull",
        "Restart=on-failure",
        "RestartSec=1",
        "WatchdogSec=1min",
        "KillMode=mixed",
        "OOMPolicy=continue",
        "FileDescriptorStoreMax=256",
        "Environment=FDSTORE=256",
        "TimeoutStartSec=10",
        "SyslogLevel=err",
        "LogLevelMax=notice",

        "ProtectHome=tmpfs",
        "CapabilityBoundingSet=",
        "PrivateDevices=yes",
        "ProtectClock=yes",
        "ProtectControlGroups=yes",
        "ProtectHostname=yes",
        "ProtectProc=invisible",
        "ProtectKernelLogs=yes",
        "ProtectKernelModules=yes",
        "ProtectKernelTunables=yes",
        "LockPersonality=yes",
        "RestrictNamespaces=yes",
        "RestrictRealtime=yes",
        "SystemCallArchitectures=native",
        "SystemCallFilter=@system-service",
        "SystemCallFilter=~@privileged @resources",
        "SystemCallFilter=@chown @setuid",
        "SystemCallErrorNumber=EPERM",
        "UMask=0077",
        "MemoryDenyWriteExecute=yes",
        "ProcSubset=pid",
        "RestrictAddressFamilies=AF_UNIX?( AF_INET AF_INET6?( AF_NETLINK))",
        "PrivateNetwork=yes",
        "IPAddressDeny=any",
};

/* The same, except that DynamicUser= stood for them. */
static const char *const account_lines[] = {
        "NoNewPrivileges=yes",
        "PrivateTmp=yes",
        "ProtectSystem=strict",
        "RestrictSUIDSGID=yes",
};

static const char *const second_format_lines[] = {
        "RemoveIPC=yes",
        "TemporaryFileSystem=/var/lib/lull:ro",
        "StateDirectoryMode=0700",
        "SystemCallFilter=~sched_setscheduler:0",
        "InaccessiblePaths=-/var/spool/postfix",
};

/* Whether a file had these depended on more than today's flags tell. */
static const char *const optional_lines[] = {
        "DynamicUser=yes",
        "User=*",
        "SocketGroup=*",
        "StateDirectoryMode=0700",
        "SocketBindDeny=any",
        "IPAddressAllow=localhost",
        "PrivateUsers=yes",
        "RestrictAddressFamilies=AF_NETLINK",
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

static void import_sandbox(Plan *plan, const SettingsFile *unit) {
        const char *user = settings_get(unit, "Service", "User");
        if (user && !plan->layout->user && !is_on(unit, "DynamicUser") &&
            (plan->format == 1 || !streq(user, layout_account_name(plan->layout))))
                take(plan, FLAG_ACCOUNT, user);

        if ((has_word(unit, "RestrictAddressFamilies", "AF_INET") ||
             !settings_get(unit, "Service", "RestrictAddressFamilies")) &&
            !is_on(unit, "PrivateNetwork") && !has_word(unit, "IPAddressDeny", "any"))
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

/* Adds the lines that match. For a pattern that none matches, it adds those of `today` that do. */
static void collect(SettingsFile *original, const SettingsFile *present, const SettingsFile *today,
                    const char *const *patterns, size_t count) {
        for (size_t i = 0; i < count; i++) {
                bool found = false;
                SETTINGS_FOREACH (line, present)
                        if (line_matches(present->pool, line, patterns[i])) {
                                settings_append(original, *line);
                                found = true;
                        }
                if (found || !today)
                        continue;
                SETTINGS_FOREACH (line, today)
                        if (line_matches(present->pool, line, patterns[i]))
                                settings_append(original, *line);
        }
}

static const char *import_unit(const Plan *plan, const SettingsFile *present, const SettingsFile *today) {
        SettingsFile original = { .pool = plan->pool };
        bool is_dynamic = plan->format == 1 && !plan->layout->user && !plan_flag(plan, FLAG_ACCOUNT);
        collect(&original, present, today, usual_lines, ELEMENTS(usual_lines));
        collect(&original, present, is_dynamic ? NULL : today, account_lines, ELEMENTS(account_lines));
        collect(&original, present, plan->format == 1 ? NULL : today, second_format_lines,
                ELEMENTS(second_format_lines));
        collect(&original, present, NULL, optional_lines, ELEMENTS(optional_lines));

        /* These are made from the service's name and flags. */
        SETTINGS_FOREACH (line, present) {
                bool is_with = (streq(line->key, "Wants") || streq(line->key, "After")) &&
                               strings_contain(&plan->flags.values[FLAG_WITH], line->value);
                if (!setting_is_header(line) && !settings_find_equal(&original, line) &&
                    (is_with || settings_find_equal(today, line)))
                        settings_append(&original, *line);
        }
        static const char *const named_keys[] = { "ListenStream", "SocketUser", "RuntimeDirectory",
                                                  "ExecStartPre" };
        for (size_t i = 0; i < ELEMENTS(named_keys); i++)
                SETTINGS_FOREACH (line, today)
                        if (streq(line->key, named_keys[i]) && !settings_find_equal(&original, line) &&
                            (streq(line->section, "Socket") || streq(line->key, "RuntimeDirectory")))
                                settings_append(&original, *line);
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

static void import_config(const Plan *plan, const SettingsFile *config, SettingsFile *derived) {
        const char *app = pool_printf(plan->pool, "App %s", plan->app_name);
        SETTINGS_FOREACH (line, config) {
                Setting own = *line;
                if (is_translated(line)) {
                        own.comment = strstr(line->comment, SITE_MARK);
                        settings_append(derived, own);
                } else if (plan_flag(plan, FLAG_PHP) && streq(line->section, app) &&
                           line_matches(plan->pool, line, php_line)) {
                        own.comment = "";
                        settings_append(derived, own);
                }
        }
}

void import_rendering(const Plan *plan, const SettingsFile *config, Rendering *rendering) {
        const Layout *layout = plan->layout;
        import_config(plan, config, &rendering->config.derived);

        Rendering today = *rendering;
        rendering->count = 0;
        for (size_t i = 0; i < today.count; i++) {
                RenderedFile file = today.files[i];
                SettingsFile present = read_file(plan, file.path),
                             lines = settings_parse(plan->pool, file.text);
                if (layout_is_unit(layout, file.path))
                        file.text = import_unit(plan, &present, &lines);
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
