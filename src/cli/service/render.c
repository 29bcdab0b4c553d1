/* Composes the files of a service from the templates in units/ and tmpfiles/. */
#include "cli/service/render.h"

#include <assert.h>

#include "base/value.h"
#include "cli/common/template.h"
#include "cli/host/selinux.h"
#include "cli/service/grants.h"
#include "cli/service/image-plan.h"
#include "cli/service/leases.h"
#include "cli/service/uses.h"
#include "cli/systemd/unit-text.h"
#include "cli/templates.h"
#include "config/words.h"

#define SYSTEMD_SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *finish(const Plan *plan, Buffer *out) {
        return pool_adopt(plan->pool, buffer_steal(out));
}

static const char *render_account(const Plan *plan) {
        const char *homes = "ProtectHome=tmpfs";
        if (plan->shown[0])
                homes = pool_printf(plan->pool, "ProtectHome=tmpfs\nBindReadOnlyPaths=%s",
                                    unit_word(plan->pool, plan->shown[0], "%"));

        Buffer out = { 0 };
        template_expand(
                plan_flag(plan, FLAG_ACCOUNT) ? TEMPLATE_ACCOUNT_STATIC : TEMPLATE_ACCOUNT_OWN,
                (Placeholder[]){ { "ACCOUNT_NAME", plan->sandbox.account.name }, { "HOMES", homes }, { 0 } },
                &out);

        /* Without the dash, a folder that is gone would fail every start, and clients would wait for good. */
        const Strings *writable = &plan->flags.values[FLAG_WRITABLE];
        for (size_t i = 0; i < writable->count; i++) {
                const char *path = pool_printf(plan->pool, "-%s", writable->items[i]);
                buffer_printf(&out, "ReadWritePaths=%s\n", unit_word(plan->pool, path, "%"));
        }
        return finish(plan, &out);
}

static const char *render_sandbox(const Plan *plan) {
        if (plan->layout->user)
                return TEMPLATE_SANDBOX_USER;

        bool has_network = plan_calls_out_directly(plan) || plan_connects_by_network(plan);
        Buffer out = { 0 };
        template_expand(TEMPLATE_SANDBOX_SYSTEM,
                        (Placeholder[]){ { "ACCOUNT", render_account(plan) }, { 0 } }, &out);
        if (plan->app.program || plan_has_process(plan) || has_network)
                buffer_append_text(&out, "\n" TEMPLATE_SANDBOX_APP);
        if (has_network)
                buffer_append_text(&out, "\n" TEMPLATE_SANDBOX_OUTBOUND);
        return finish(plan, &out);
}

/* Docker, and a Podman without root, pass such a connection on through a process of their own. */
static bool may_connect_to_podman(const Plan *plan) {
        const Layout *layout = plan->layout;
        Address address;
        Error ignored;
        return !layout->user && address_parse(plan_flag(plan, FLAG_CONNECT), &address, &ignored) >= 0 &&
               address.any.sa_family == AF_INET &&
               (layout_has(layout, "/usr/bin/podman") || layout_has(layout, "/usr/local/bin/podman"));
}

static const char *choose_network(const Plan *plan) {
        if (plan_is_outbound(plan))
                return plan_needs_port(plan) ? TEMPLATE_NETWORK_OPEN : TEMPLATE_NETWORK_OUTBOUND;
        if (plan_connects_by_network(plan) && may_connect_to_podman(plan))
                return TEMPLATE_NETWORK_LOCAL TEMPLATE_NETWORK_PODMAN;
        if (plan_connects_by_network(plan))
                return TEMPLATE_NETWORK_LOCAL;
        if (plan->layout->user)
                return plan_needs_port(plan) ? TEMPLATE_NETWORK_USER_PRIVATE : TEMPLATE_NETWORK_USER_NONE;

        /* Postfix's sendmail gives up unless it can list the IP interfaces. */
        return plan_needs_port(plan) || plan_flag(plan, FLAG_MAIL) ? TEMPLATE_NETWORK_PRIVATE
                                                                   : TEMPLATE_NETWORK_NONE;
}

static const char *render_network(const Plan *plan) {
        if (plan_flag(plan, FLAG_IMAGE))
                return image_render_network(plan);
        if (plan->layout->user || !(plan_is_outbound(plan) || plan_connects_by_network(plan)))
                return choose_network(plan);
        const Placeholder values[] = {
                { "NAME", plan->layout->name },
                { "LULL", unit_word(plan->pool, plan->lull, "%$") },
                { NULL, NULL },
        };
        return pool_printf(plan->pool, "%s%s", choose_network(plan),
                           template_fill(plan->pool, TEMPLATE_CLOSE_PORTS, values));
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
        /* To let its units rest early, lull must see /proc/meminfo. */
        bool hides_proc = !plan->layout->user && !plan_has_leases(plan);
        Buffer out = { 0 };
        template_expand(TEMPLATE_STATE "\n", (Placeholder[]){ { "NAME", plan->layout->name }, { 0 } }, &out);
        if (plan->app.program)
                write_program_needs(plan, &out);
        else if (plan_flag(plan, FLAG_IMAGE))
                buffer_append_text(&out, image_render_runtime(plan));
        else
                buffer_append_text(&out,
                                   hides_proc ? TEMPLATE_RUNTIME_FILES : "MemoryDenyWriteExecute=yes\n");

        leases_write_variables(plan, &out);
        if (plan_delegates(plan))
                write_delegation(plan, &out);
        const Strings *calls = &plan->flags.values[FLAG_ALLOW_CALL];
        for (size_t i = 0; i < calls->count; i++)
                buffer_printf(&out, "%sSystemCallFilter=%s\n", i == 0 ? "\n" : "", calls->items[i]);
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
        Buffer out = { 0 };
        buffer_append_text(&out, grants_unit_lines(plan));
        if (has_secrets)
                buffer_printf(&out, "Wants=%s." SECRETS_SUFFIX "\nAfter=%s." SECRETS_SUFFIX "\n",
                              plan->layout->name, plan->layout->name);
        if (plan_flag(plan, FLAG_IMAGE))
                buffer_printf(&out, "Wants=%s.container.socket\nAfter=%s.container.socket\n",
                              plan->layout->name, plan->layout->name);
        leases_write_needs(plan, &out);
        return finish(plan, &out);
}

static const char *render_ending(const Plan *plan) {
        Buffer out = { 0 };
        if (plan_flag(plan, FLAG_ALWAYS_ON))
                buffer_printf(&out, "\nWantedBy=%s", layout_boot_target(plan->layout));
        buffer_printf(
                &out,
                "\n\n# The flags of `lull new` that are no key of the config. `lull set` makes this file from them.\n%s",
                unit_write_flags(plan));
        return finish(plan, &out);
}

/* The lines of [App] that follow from flags whose home is elsewhere. */
static const char *render_app_settings(const Plan *plan) {
        Buffer out = { 0 };
        if (plan_host(plan))
                buffer_printf(&out, "ReadyHost=%s\n", plan_host(plan));
        if (plan_flag(plan, FLAG_UNIT))
                buffer_append_text(&out, "Lease=yes\n");
        if (plan_flag(plan, FLAG_ALWAYS_ON) &&
            (plan_has_process(plan) || (plan_flag(plan, FLAG_CONNECT) && plan_has_leases(plan))))
                buffer_append_text(&out, "AlwaysOn=yes\n");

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
        if (plan_flag(plan, FLAG_IMAGE))
                return image_render_app(plan, render_app_settings(plan));

        const char *name = plan->app_name;
        Buffer out = { 0 };
        if (plan_flag(plan, FLAG_CONNECT)) {
                buffer_printf(&out, "[App %s]\nConnect=", name);
                text_write(plan_flag(plan, FLAG_CONNECT), &out);
                buffer_printf(&out, "\n%s\n[Route /]\nApp=%s", render_app_settings(plan), name);
                return finish(plan, &out);
        }

        Shorthand app = plan->app;
        if (app.php_root && !plan->layout->user)
                app.session_folder = plan->layout->state_folder;
        app.more_settings = render_app_settings(plan);
        shorthand_write(&app, name, &out);
        buffer_truncate(&out, MAX(buffer_size(&out), 1) - 1); /* the template ends the last line */
        return finish(plan, &out);
}

static const char *choose_idle(const Plan *plan) {
        if (plan_flag(plan, FLAG_IDLE))
                return plan_flag(plan, FLAG_IDLE);

        /* Without a program of its own, lull is all there is to keep awake. */
        return plan_flag(plan, FLAG_ALWAYS_ON) && !plan_has_process(plan) ? "infinity" : FLAG_DEFAULT_IDLE;
}

static const char *render_release_link(const Plan *plan) {
        Buffer out = { 0 };
        if (plan->release_link) {
                buffer_append_text(&out, "\nReleaseLink=");
                text_write(plan->release_link, &out);
        }
        return finish(plan, &out);
}

static void add_file(const Plan *plan, Rendering *rendering, FileRole role, const char *text, Effect effect) {
        rendering_add(rendering, (RenderedFile){ plan->layout->files[role], text, .effect = effect });
}

static int render_selinux(const Plan *plan, Rendering *rendering, Error *error) {
        CLEANUP(selinux_files_release) SelinuxFiles files = { 0 };
        Runtime runtime = plan->app.runtime;
        const SelinuxService service = {
                .name = plan->layout->name,
                .config = plan->layout->files[FILE_CONFIG],
                .folder = plan->app.awaits_release ? pool_parent(plan->pool, plan->release_link)
                                                   : plan->app.folder,
                .writable = plan->flags.values[FLAG_WRITABLE].items,
                .bind_tcp = plan_needs_port(plan),
                .connect_tcp = plan_is_outbound(plan) || plan_connects_by_network(plan),
                .execmem = runtime == RUNTIME_NODE || runtime == RUNTIME_PHP || runtime == RUNTIME_JAVA,
                .naps = plan_delegates(plan),
                .has_leases = plan_has_leases(plan),
                .uses = plan->flags.values[FLAG_USES].items,
                .has_secrets = rendering_find(rendering, plan->layout->files[FILE_SECRETS_UNIT]) != NULL,
        };
        int r = selinux_files(&service, &files);
        if (r < 0)
                return error_set(error, r, "cannot make the SELinux module: %m");
        add_file(plan, rendering, FILE_SELINUX_DROP_IN, finish(plan, &files.drop_in), EFFECT_RESTART);
        add_file(plan, rendering, FILE_SELINUX_RULES, finish(plan, &files.rules), EFFECT_RESTART);
        add_file(plan, rendering, FILE_SELINUX_CONTEXTS, finish(plan, &files.contexts), EFFECT_RESTART);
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
                { "NETWORK", render_network(plan) },
                { "RUNTIME", render_runtime(plan) },
                { "ENDING", render_ending(plan) },
                { "RELOAD", pool_printf(pool, "lull reload%s %s", layout_scope_flag(layout), layout->name) },
                { "IDLE", choose_idle(plan) },
                { "RELEASE_LINK", render_release_link(plan) },
                { "APP", render_app(plan) },
                { NULL, NULL },
        };

        *rendering = (Rendering){
                .config = config_lines_make(plan, template_fill(plan->pool, TEMPLATE_CONFIG, values)),
                .proxy = plan_proxy_setup(plan),
                .snippet = plan_snippet(plan),
        };

        const char *config = settings_format(&rendering->config.all);
        const char *tmpfiles =
                plan->shares_socket ? TEMPLATE_TMPFILES TEMPLATE_SHARE_SOCKET : TEMPLATE_TMPFILES;
        add_file(plan, rendering, FILE_SOCKET_UNIT, template_fill(plan->pool, TEMPLATE_SOCKET, values),
                 EFFECT_REBIND);
        add_file(plan, rendering, FILE_SERVICE_UNIT, template_fill(plan->pool, TEMPLATE_SERVICE, values),
                 EFFECT_RESTART);
        add_file(plan, rendering, FILE_TMPFILES, template_fill(plan->pool, tmpfiles, values), EFFECT_REBIND);
        add_file(plan, rendering, FILE_CONFIG, config, EFFECT_RELOAD);
        if (plan_has_own_account(plan))
                add_file(plan, rendering, FILE_ACCOUNT, template_fill(plan->pool, TEMPLATE_ACCOUNT, values),
                         EFFECT_RESTART);
        if (has_secrets)
                add_file(plan, rendering, FILE_SECRETS_UNIT,
                         template_fill(plan->pool, TEMPLATE_SECRETS, values), EFFECT_RESTART);

        if (plan_flag(plan, FLAG_IMAGE))
                image_render_units(plan, rendering);
        grants_render(plan, rendering);
        leases_render(plan, rendering);
        uses_render(plan, rendering);

        if (strlen(config) > CONFIG_SIZE_MAX)
                return error_set(error, -E2BIG, "the command is too long for a config, which holds %s",
                                 format_size(CONFIG_SIZE_MAX).text);
        int r = plan->selinux ? render_selinux(plan, rendering, error) : 0;
        return r < 0 ? r : pool_error(pool, error);
}
