/* Composes the files of a service from the templates in units/ and tmpfiles/. */
#include "cli/new/plan.h"

#include "base/value.h"
#include "cli/new/templates.h"
#include "cli/selinux.h"
#include "cli/template.h"
#include "config/words.h"

#define SYSTEMD_SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *expand(Pool *pool, const char *text, const Placeholder *values) {
        Buffer out = { 0 };
        template_expand(text, values, &out);
        return pool_adopt(pool, buffer_steal(&out));
}

/* For a setting that takes no quotes. `doubled` is "%" everywhere, and "%$" in the arguments of a command. */
static const char *unit_text(Pool *pool, const char *text, const char *doubled) {
        Buffer escaped = { 0 };
        for (; *text; text++) {
                if (strchr(doubled, *text))
                        buffer_append_char(&escaped, *text);
                buffer_append_char(&escaped, *text);
        }
        return pool_adopt(pool, buffer_steal(&escaped));
}

static const char *unit_word(Pool *pool, const char *text, const char *doubled) {
        Buffer word = { 0 };
        word_write(unit_text(pool, text, doubled), &word);
        return pool_adopt(pool, buffer_steal(&word));
}

static const char *render_sandbox(Plan *plan) {
        Pool *pool = &plan->pool;
        if (plan->layout.user)
                return TEMPLATE_SANDBOX_USER;

        const char *homes = "ProtectHome=tmpfs";
        if (plan->shown[0])
                homes = pool_printf(pool, "ProtectHome=tmpfs\nBindReadOnlyPaths=%s",
                                    unit_word(pool, plan->shown[0], "%"));
        const char *account = expand(
                pool, plan->account ? TEMPLATE_ACCOUNT_STATIC : TEMPLATE_ACCOUNT_DYNAMIC,
                (Placeholder[]){ { "ACCOUNT_NAME", plan->sandbox.account.name }, { "HOMES", homes }, { 0 } });
        for (size_t i = 0; i < plan->writable.count; i++)
                account = pool_printf(pool, "%sReadWritePaths=%s\n", account,
                                      unit_word(pool, plan->writable.items[i], "%"));
        const char *sandbox =
                expand(pool, TEMPLATE_SANDBOX_SYSTEM, (Placeholder[]){ { "ACCOUNT", account }, { 0 } });
        if (plan->app.program || plan->outbound)
                sandbox = pool_printf(pool, "%s\n%s", sandbox, TEMPLATE_SANDBOX_APP);
        return plan->outbound ? pool_printf(pool, "%s\n%s", sandbox, TEMPLATE_SANDBOX_OUTBOUND) : sandbox;
}

static const char *choose_network(const Plan *plan) {
        if (plan->outbound)
                return plan_needs_port(plan) ? TEMPLATE_NETWORK_OPEN : TEMPLATE_NETWORK_OUTBOUND;
        if (plan->layout.user)
                return plan_needs_port(plan) ? TEMPLATE_NETWORK_USER_PRIVATE : TEMPLATE_NETWORK_USER_NONE;
        return plan_needs_port(plan) ? TEMPLATE_NETWORK_PRIVATE : TEMPLATE_NETWORK_NONE;
}

static const char *render_runtime(Plan *plan) {
        Pool *pool = &plan->pool;
        if (!plan->app.program)
                return plan->layout.user ? "MemoryDenyWriteExecute=yes\n" : TEMPLATE_RUNTIME_FILES;

        Buffer out = { 0 };
        template_expand(TEMPLATE_RUNTIME_APP, (Placeholder[]){ { "NAME", plan->layout.name }, { 0 } }, &out);
        if (!plan->layout.user && !plan->shown[0])
                buffer_printf(&out, "Environment=HOME=%s\n", plan->layout.state_folder);

        /* npm looks for node, and a virtual environment's programs for each other. */
        const char *folder = pool_parent(pool, plan->app.program);
        if (!strchr(folder, ':') && !strstr(":" SYSTEMD_SEARCH_PATH ":", pool_printf(pool, ":%s:", folder)))
                buffer_printf(
                        &out, "Environment=%s\n",
                        unit_word(pool, pool_printf(pool, "PATH=%s:" SYSTEMD_SEARCH_PATH, folder), "%"));

        if (plan->app.runtime == RUNTIME_NODE)
                buffer_append_text(&out, "\n" TEMPLATE_RUNTIME_NODE);
        return pool_adopt(pool, buffer_steal(&out));
}

static const char *render_app(Plan *plan) {
        /* The folder that PHP's sessions have by default is read-only here, and what clears it out would not
         * find them. */
        const char *sessions = pool_printf(&plan->pool, "session.save_path=%s", plan->layout.state_folder);
        char *php[] = { plan->app.program, "-d", (char *) sessions, "-d", "session.gc_probability=1", NULL };
        Shorthand app = plan->app;
        if (app.php_root && !plan->layout.user)
                app.command = php;

        Buffer out = { 0 };
        shorthand_write(&app, plan->layout.name, &out);
        buffer_truncate(&out, MAX(buffer_size(&out), 1) - 1); /* the template ends the last line */
        return pool_adopt(&plan->pool, buffer_steal(&out));
}

static void add_file(Plan *plan, FileRole role, const char *text) {
        plan->files[role] =
                (BatchFile){ .path = layout_on_disk(&plan->layout, plan->layout.files[role]), .text = text };
        plan->n_files++;
}

static int render_selinux(Plan *plan, Error *error) {
        CLEANUP(selinux_files_release) SelinuxFiles files = { 0 };
        const SelinuxService service = {
                .name = plan->layout.name,
                .config = plan->layout.files[FILE_CONFIG],
                .folder = plan->app.folder,
                .writable = plan->writable.items,
                .bind_tcp = plan_needs_port(plan),
                .connect_tcp = plan->outbound,
                .execmem = plan->app.runtime == RUNTIME_NODE || plan->app.runtime == RUNTIME_PHP,
        };
        int r = selinux_files(&service, &files);
        if (r < 0)
                return error_set(error, r, "cannot make the SELinux module: %m");
        add_file(plan, FILE_SELINUX_DROP_IN, pool_adopt(&plan->pool, buffer_steal(&files.drop_in)));
        add_file(plan, FILE_SELINUX_RULES, pool_adopt(&plan->pool, buffer_steal(&files.rules)));
        add_file(plan, FILE_SELINUX_CONTEXTS, pool_adopt(&plan->pool, buffer_steal(&files.contexts)));
        plan->selinux_warnings = pool_printf(&plan->pool, "%s", buffer_data(&files.warnings));
        return 0;
}

int plan_render(Plan *plan, Error *error) {
        Pool *pool = &plan->pool;
        const Layout *layout = &plan->layout;
        ValueText idle = format_span(plan->idle);
        const Placeholder values[] = {
                { "NAME", layout->name },
                { "LULL", unit_word(pool, plan->lull, "%") },
                { "LULL_PATH", unit_text(pool, plan->lull, "%") },
                { "CONFIG", unit_word(pool, layout->files[FILE_CONFIG], "%$") },
                { "SOCKET", layout->socket },
                { "SOCKET_FOLDER", layout->socket_folder },
                { "SOCKET_USER", plan->socket_user },
                { "PROXY_GROUP", plan->proxy_group },
                { "TMPFILES", pool_printf(pool, "systemd-tmpfiles%s", layout_scope_flag(layout)) },
                { "SANDBOX", render_sandbox(plan) },
                { "SYSTEM_CALLS", TEMPLATE_SYSTEM_CALLS },
                { "NETWORK", choose_network(plan) },
                { "RUNTIME", render_runtime(plan) },
                { "RELOAD", pool_printf(pool, "lull reload%s %s", layout_scope_flag(layout), layout->name) },
                { "IDLE", idle.text },
                { "APP", render_app(plan) },
                { NULL, NULL },
        };
        add_file(plan, FILE_SOCKET_UNIT, expand(pool, TEMPLATE_SOCKET, values));
        add_file(plan, FILE_SERVICE_UNIT, expand(pool, TEMPLATE_SERVICE, values));
        add_file(plan, FILE_TMPFILES, expand(pool, TEMPLATE_TMPFILES, values));
        add_file(plan, FILE_CONFIG, expand(pool, TEMPLATE_CONFIG, values));
        if (strlen(plan->files[FILE_CONFIG].text) > CONFIG_SIZE_MAX)
                return error_set(error, -E2BIG, "the command is too long for a config, which holds %s",
                                 format_size(CONFIG_SIZE_MAX).text);
        int r = plan->selinux ? render_selinux(plan, error) : 0;
        return r < 0 ? r : pool_error(pool, error);
}
