/* Composes the files of a service from the templates in units/ and tmpfiles/. */
#include "cli/service/render.h"

#include "base/value.h"
#include "cli/common/template.h"
#include "cli/host/selinux.h"
#include "cli/systemd/unit-text.h"
#include "cli/templates.h"
#include "config/words.h"

#define SYSTEMD_SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *finish(const Plan *plan, Buffer *out) {
        return pool_adopt(plan->pool, buffer_steal(out));
}

static const char *expand(const Plan *plan, const char *text, const Placeholder *values) {
        Buffer out = { 0 };
        template_expand(text, values, &out);
        return finish(plan, &out);
}

/* A line for each value of a flag. */
static void write_flag(const Plan *plan, const char *key, Flag flag, Buffer *out) {
        const Strings *values = &plan->flags.values[flag];
        for (size_t i = 0; i < values->count; i++)
                buffer_printf(out, "%s=%s\n", key, unit_word(plan->pool, values->items[i], ""));
}

static const char *render_account(const Plan *plan) {
        const char *text = plan->first_format ? TEMPLATE_ACCOUNT_DYNAMIC : TEMPLATE_ACCOUNT_OWN;
        const char *homes = "ProtectHome=tmpfs";
        if (plan->shown[0])
                homes = pool_printf(plan->pool, "ProtectHome=tmpfs\nBindReadOnlyPaths=%s",
                                    unit_word(plan->pool, plan->shown[0], "%"));

        Buffer out = { 0 };
        template_expand(
                plan_flag(plan, FLAG_ACCOUNT) ? TEMPLATE_ACCOUNT_STATIC : text,
                (Placeholder[]){ { "ACCOUNT_NAME", plan->sandbox.account.name }, { "HOMES", homes }, { 0 } },
                &out);

        /* Without the dash, a folder that is gone would fail every start, and clients would wait for good. */
        const Strings *writable = &plan->flags.values[FLAG_WRITABLE];
        for (size_t i = 0; i < writable->count; i++) {
                const char *path =
                        pool_printf(plan->pool, "%s%s", plan->first_format ? "" : "-", writable->items[i]);
                buffer_printf(&out, "ReadWritePaths=%s\n", unit_word(plan->pool, path, "%"));
        }
        return finish(plan, &out);
}

static const char *render_sandbox(const Plan *plan) {
        if (plan->layout->user)
                return TEMPLATE_SANDBOX_USER;

        bool has_network = plan_is_outbound(plan) || plan_connects_by_network(plan);
        Buffer out = { 0 };
        template_expand(TEMPLATE_SANDBOX_SYSTEM,
                        (Placeholder[]){ { "ACCOUNT", render_account(plan) }, { 0 } }, &out);
        if (plan->app.program || has_network)
                buffer_append_text(&out, "\n" TEMPLATE_SANDBOX_APP);
        if (has_network)
                buffer_append_text(&out, "\n" TEMPLATE_SANDBOX_OUTBOUND);
        return finish(plan, &out);
}

static const char *choose_network(const Plan *plan) {
        if (plan_is_outbound(plan))
                return plan_needs_port(plan) ? TEMPLATE_NETWORK_OPEN : TEMPLATE_NETWORK_OUTBOUND;
        if (plan_connects_by_network(plan))
                return TEMPLATE_NETWORK_LOCAL;
        if (plan->layout->user)
                return plan_needs_port(plan) ? TEMPLATE_NETWORK_USER_PRIVATE : TEMPLATE_NETWORK_USER_NONE;

        /* Postfix's sendmail gives up unless it can list the IP interfaces. */
        return plan_needs_port(plan) || plan_flag(plan, FLAG_MAIL) ? TEMPLATE_NETWORK_PRIVATE
                                                                   : TEMPLATE_NETWORK_NONE;
}

static void write_program_needs(const Plan *plan, Buffer *out) {
        const Layout *layout = plan->layout;
        buffer_append_text(out, TEMPLATE_RUNTIME_APP);
        if (!layout->user && !plan->shown[0])
                buffer_printf(out, "Environment=HOME=%s\n", layout->state_folder);

        /* npm looks for node, and a virtual environment's programs for each other. */
        const char *folder = pool_parent(plan->pool, plan->app.program);
        if (!strchr(folder, ':') &&
            !strstr(":" SYSTEMD_SEARCH_PATH ":", pool_printf(plan->pool, ":%s:", folder)))
                buffer_printf(out, "Environment=%s\n",
                              unit_word(plan->pool,
                                        pool_printf(plan->pool, "PATH=%s:" SYSTEMD_SEARCH_PATH, folder),
                                        "%"));

        if (plan->app.runtime == RUNTIME_NODE)
                buffer_append_text(out, "\n" TEMPLATE_RUNTIME_NODE);
        if (plan->first_format)
                return;

        /* An entry with an errno would outrank a later one that allows the call. */
        const Strings *calls = &plan->flags.values[FLAG_ALLOW_CALL];
        if (!strings_contain(calls, "sched_setscheduler") && !strings_contain(calls, "@resources"))
                buffer_append_text(out, "\n" TEMPLATE_RUNTIME_THREADS);
        if (!layout->user)
                buffer_printf(out, "\n%s",
                              plan_flag(plan, FLAG_MAIL) ? TEMPLATE_MAIL_POSTFIX : TEMPLATE_MAIL_NONE);
}

/* systemd puts _ before a name that could be taken for one of the kernel's files. */
static const char *cgroup_escape(const char *name) {
        static const char *const reserved[] = {
                "blkio",   "bpf-devices", "bpf-firewall", "bpf-foreign", "bpf-socket-bind", "cgroup", "cpu",
                "cpuacct", "cpuset",      "devices",      "io",          "memory",          "pids"
        };
        for (size_t i = 0; i < ELEMENTS(reserved); i++)
                if (streq(name, reserved[i]))
                        return "_";
        return "";
}

static void write_delegation(const Plan *plan, Buffer *out) {
        const char *name = plan->layout->name;
        const Placeholder values[] = { { "NAME", pool_printf(plan->pool, "%s%s", cgroup_escape(name), name) },
                                       { 0 } };
        template_expand(plan->layout->user ? "\n" TEMPLATE_NAP : "\n" TEMPLATE_NAP TEMPLATE_NAP_SYSTEM,
                        values, out);
}

static const char *render_runtime(const Plan *plan) {
        Buffer out = { 0 };
        if (plan->app.program || !plan->first_format)
                template_expand(TEMPLATE_STATE "\n", (Placeholder[]){ { "NAME", plan->layout->name }, { 0 } },
                                &out);
        if (plan->app.program)
                write_program_needs(plan, &out);
        else
                buffer_append_text(&out, plan->layout->user ? "MemoryDenyWriteExecute=yes\n"
                                                            : TEMPLATE_RUNTIME_FILES);

        if (plan->delegates)
                write_delegation(plan, &out);
        if (plan_flag(plan, FLAG_ALLOW_CALL))
                buffer_append_char(&out, '\n');
        write_flag(plan, "SystemCallFilter", FLAG_ALLOW_CALL, &out);
        if (plan_flag(plan, FLAG_MEMORY_MAX))
                buffer_printf(&out, "\nMemoryMax=%s\n", plan_flag(plan, FLAG_MEMORY_MAX));
        return finish(plan, &out);
}

/* Each copy appears whole or not at all, and a file that cannot be read leaves the last copy in place. */
static const char *render_copies(const Plan *plan) {
        const Strings *files = &plan->flags.values[FLAG_ENV_FILE];
        Buffer out = { 0 };
        for (size_t i = 0; i < files->count; i++) {
                if (!plan_copies_secret(plan, files->items[i]))
                        continue;
                const char *copy = layout_secret_copy(plan->layout, files->items[i]);
                buffer_printf(&out, "\nExecStart=/bin/sh -c 'exec \"$$0\" \"$$@\"' %s copy-env %s %s %s",
                              unit_word(plan->pool, plan->lull, "%$"), plan->sandbox.account.name,
                              unit_word(plan->pool, files->items[i], "%$"),
                              unit_word(plan->pool, copy, "%$"));
        }
        return finish(plan, &out);
}

/* With Requires=, a unit that cannot start would make systemd try again without a pause. */
static const char *render_needs(const Plan *plan, bool has_secrets) {
        const Strings *units = &plan->flags.values[FLAG_WITH];
        Buffer out = { 0 };
        if (has_secrets)
                buffer_printf(&out, "Wants=%s." SECRETS_SUFFIX "\nAfter=%s." SECRETS_SUFFIX "\n",
                              plan->layout->name, plan->layout->name);
        for (size_t i = 0; i < units->count; i++)
                buffer_printf(&out, "Wants=%s\nAfter=%s\n", units->items[i], units->items[i]);
        return finish(plan, &out);
}

static const char *render_ending(const Plan *plan) {
        Buffer out = { 0 };
        if (plan_flag(plan, FLAG_ALWAYS_ON))
                buffer_printf(&out, "\nWantedBy=%s", layout_boot_target(plan->layout));
        if (plan->first_format)
                return finish(plan, &out);

        buffer_append_text(&out, "\n\n# For `lull set`: the flags that no setting shows.\n"
                                 "[" RECORD_SECTION "]\nFormat=" RECORD_FORMAT "\n");
        write_flag(plan, "Domain", FLAG_DOMAIN, &out);
        write_flag(plan, "Proxy", FLAG_PROXY, &out);
        write_flag(plan, "ProxyFile", FLAG_PROXY_FILE, &out);
        if (plan->shares_socket)
                write_flag(plan, "ProxyGroup", FLAG_PROXY_GROUP, &out);
        write_flag(plan, "AllowCall", FLAG_ALLOW_CALL, &out);
        write_flag(plan, "With", FLAG_WITH, &out);
        if (plan_flag(plan, FLAG_MAIL))
                buffer_append_text(&out, "Mail=yes\n");
        if (plan->delegates)
                buffer_append_text(&out, "Nap=yes\n");
        buffer_truncate(&out, MAX(buffer_size(&out), 1) - 1); /* the template ends the last line */
        return finish(plan, &out);
}

static const char *render_app_settings(const Plan *plan) {
        Buffer out = { 0 };
        write_flag(plan, "Port", FLAG_PORT, &out);
        write_flag(plan, "Replace", FLAG_REPLACE, &out);
        write_flag(plan, "ReadyPath", FLAG_READY_PATH, &out);
        if (plan_host(plan))
                buffer_printf(&out, "ReadyHost=%s\n", plan_host(plan));
        if (plan_flag(plan, FLAG_ALWAYS_ON) && plan->app.program)
                buffer_append_text(&out, "AlwaysOn=yes\n");
        if (plan_flag(plan, FLAG_NAP))
                buffer_printf(&out, "NapSec=%s\n", plan_flag(plan, FLAG_NAP));
        write_flag(plan, "Environment", FLAG_ENV, &out);

        const Strings *files = &plan->flags.values[FLAG_ENV_FILE];
        for (size_t i = 0; i < files->count; i++) {
                const char *path = files->items[i];
                if (plan_copies_secret(plan, path))
                        path = layout_secret_copy(plan->layout, path);
                buffer_printf(&out, "DotEnvFile=%s\n", unit_word(plan->pool, path, ""));
        }
        return finish(plan, &out);
}

static const char *render_app(const Plan *plan) {
        const char *name = plan->app_name;
        Buffer out = { 0 };
        if (plan_flag(plan, FLAG_CONNECT)) {
                buffer_printf(&out, "[App %s]\nConnect=", name);
                text_write(plan_flag(plan, FLAG_CONNECT), &out);
                buffer_printf(&out, "\n%s\n[Route /]\nApp=%s", render_app_settings(plan), name);
                return finish(plan, &out);
        }

        /* The folder that PHP's sessions have by default is read-only here, and what clears it out would not
         * find them. */
        const char *sessions = pool_printf(plan->pool, "session.save_path=%s", plan->layout->state_folder);
        char *php[] = { plan->app.program, "-d", (char *) sessions, "-d", "session.gc_probability=1", NULL };
        Shorthand app = plan->app;
        if (app.php_root && !plan->layout->user)
                app.command = php;
        app.more_settings = render_app_settings(plan);
        shorthand_write(&app, name, &out);
        buffer_truncate(&out, MAX(buffer_size(&out), 1) - 1); /* the template ends the last line */
        return finish(plan, &out);
}

/* Without a program of its own, lull is all there is to keep awake. */
static const char *choose_idle(const Plan *plan) {
        if (plan_flag(plan, FLAG_ALWAYS_ON) && !plan->app.program)
                return "infinity";
        return plan_flag(plan, FLAG_IDLE) ? plan_flag(plan, FLAG_IDLE) : FLAG_DEFAULT_IDLE;
}

static int render_selinux(const Plan *plan, Rendering *rendering, Error *error) {
        CLEANUP(selinux_files_release) SelinuxFiles files = { 0 };
        Runtime runtime = plan->app.runtime;
        const SelinuxService service = {
                .name = plan->layout->name,
                .config = plan->layout->files[FILE_CONFIG],
                .folder = plan->app.folder,
                .writable = plan->flags.values[FLAG_WRITABLE].items,
                .bind_tcp = plan_needs_port(plan),
                .connect_tcp = plan_is_outbound(plan) || plan_connects_by_network(plan),
                .execmem = runtime == RUNTIME_NODE || runtime == RUNTIME_PHP || runtime == RUNTIME_JAVA,
                .naps = plan->delegates,
                .has_secrets = rendering->files[FILE_SECRETS_UNIT].text != NULL,
        };
        int r = selinux_files(&service, &files);
        if (r < 0)
                return error_set(error, r, "cannot make the SELinux module: %m");
        rendering->files[FILE_SELINUX_DROP_IN].text = finish(plan, &files.drop_in);
        rendering->files[FILE_SELINUX_RULES].text = finish(plan, &files.rules);
        rendering->files[FILE_SELINUX_CONTEXTS].text = finish(plan, &files.contexts);
        if (buffer_size(&files.warnings) > 0)
                rendering->selinux_warnings = finish(plan, &files.warnings);
        return 0;
}

int plan_render(const Plan *plan, Rendering *rendering, Error *error) {
        Pool *pool = plan->pool;
        const Layout *layout = plan->layout;
        const char *copies = render_copies(plan);
        bool has_secrets = copies[0] != '\0';
        const Placeholder values[] = {
                { "NAME", layout->name },
                { "LULL", unit_word(plan->pool, plan->lull, "%") },
                { "LULL_PATH", unit_text(plan->pool, plan->lull, "%") },
                { "CONFIG", unit_word(plan->pool, layout->files[FILE_CONFIG], "%$") },
                { "SOCKET", layout->socket },
                { "SOCKET_FOLDER", layout->socket_folder },
                { "SOCKET_USER", plan->socket_user },
                { "PROXY_GROUP", plan->socket_group ? plan->socket_group : "" },
                { "GROUP", plan->shares_socket ? plan_flag(plan, FLAG_PROXY_GROUP) : "" },
                { "RUNTIME_HOME", pool_parent(pool, layout->socket_folder) },
                { "TMPFILES", pool_printf(pool, "systemd-tmpfiles%s", layout_scope_flag(layout)) },
                { "ACCOUNT_NAME", plan->sandbox.account.name },
                { "STATE_FOLDER", layout->state_folder },
                { "NEEDS", render_needs(plan, has_secrets) },
                { "REFRESH",
                  has_secrets ? pool_printf(pool, "ExecReload=+systemctl start %s." SECRETS_SUFFIX "\n",
                                            layout->name)
                              : "" },
                { "COPIES", copies },
                { "SANDBOX", render_sandbox(plan) },
                { "SYSTEM_CALLS", TEMPLATE_SYSTEM_CALLS },
                { "NETWORK", choose_network(plan) },
                { "RUNTIME", render_runtime(plan) },
                { "ENDING", render_ending(plan) },
                { "RELOAD", pool_printf(pool, "lull reload%s %s", layout_scope_flag(layout), layout->name) },
                { "IDLE", choose_idle(plan) },
                { "APP", render_app(plan) },
                { NULL, NULL },
        };
        const char *templates[N_FILE_ROLES] = {
                [FILE_SOCKET_UNIT] = TEMPLATE_SOCKET,
                [FILE_SERVICE_UNIT] = TEMPLATE_SERVICE,
                [FILE_TMPFILES] =
                        plan->shares_socket ? TEMPLATE_TMPFILES TEMPLATE_SHARE_SOCKET : TEMPLATE_TMPFILES,
                [FILE_CONFIG] = TEMPLATE_CONFIG,
                [FILE_ACCOUNT] = plan_has_own_account(plan) ? TEMPLATE_ACCOUNT : NULL,
                [FILE_SECRETS_UNIT] = has_secrets ? TEMPLATE_SECRETS : NULL,
        };

        *rendering = (Rendering){ .snippet = plan_snippet(plan) };
        if (plan_flag(plan, FLAG_PROXY_FILE))
                rendering->proxy_file = layout_on_disk(layout, plan_flag(plan, FLAG_PROXY_FILE));
        for (FileRole role = 0; role < N_FILE_ROLES; role++) {
                if (layout->files[role])
                        rendering->files[role].path = layout_on_disk(layout, layout->files[role]);
                if (templates[role])
                        rendering->files[role].text = expand(plan, templates[role], values);
        }
        const Strings *units = &plan->flags.values[FLAG_WITH];
        for (size_t i = 0; i < MIN(units->count, FLAG_WITH_MAX); i++) {
                rendering->files[N_FILE_ROLES + i].path =
                        layout_on_disk(layout, layout_companion_drop_in(layout, units->items[i]));
                rendering->files[N_FILE_ROLES + i].text =
                        expand(plan, plan->with_stays[i] ? TEMPLATE_WITH : TEMPLATE_WITH TEMPLATE_WITH_SLEEP,
                               values);
        }

        if (strlen(rendering->files[FILE_CONFIG].text) > CONFIG_SIZE_MAX)
                return error_set(error, -E2BIG, "the command is too long for a config, which holds %s",
                                 format_size(CONFIG_SIZE_MAX).text);
        int r = plan->selinux ? render_selinux(plan, rendering, error) : 0;
        return r < 0 ? r : pool_error(pool, error);
}

const char *rendering_find(const Rendering *rendering, const char *path) {
        for (size_t i = 0; i < RENDERED_FILES_MAX; i++)
                if (rendering->files[i].text && streq(rendering->files[i].path, path))
                        return rendering->files[i].text;
        return NULL;
}
