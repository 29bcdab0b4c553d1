/* Checks, renders and applies --uses. */
#include "cli/service/uses.h"

#include <glob.h>

#include "cli/common/template.h"
#include "cli/common/terminal.h"
#include "cli/host/readable.h"
#include "cli/service/settings.h"
#include "cli/systemd/unit-text.h"
#include "cli/templates.h"

#define DROP_IN_ENDING ".uses.conf"
#define GRANT_SECTION "X-Lull"

static const char *drop_in_path(const Layout *layout, const char *other) {
        return pool_printf(layout->pool, "%s/%s.socket.d/lull.%s" DROP_IN_ENDING, layout->unit_folder, other,
                           layout->name);
}

static void check_allowed_users(const Plan *plan, const Layout *other) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error ignored;
        if (!other->root && config_load_without_roots(other->files[FILE_CONFIG], &config, &ignored) >= 0 &&
            access_is_restricted(&config->server))
                report_warning("%s has AllowUsers= or AllowGroups=, which must admit %s too.", other->name,
                               plan->sandbox.account.name);
}

/* One that has been removed since is no reason to refuse another change. */
static int verify_other(const Plan *plan, const char *name, Error *error) {
        const Layout *layout = plan->layout;
        if (streq(name, layout->name))
                return error_set(error, -ELOOP, "--uses names the service itself");
        Layout other = { layout->pool, name, layout->user, .root = layout->root };
        int r = layout_resolve(&other, error);
        if (r < 0)
                return r;
        if (layout_has(&other, other.files[FILE_CONFIG])) {
                check_allowed_users(plan, &other);
                return 0;
        }
        if (layout_has(layout, drop_in_path(layout, name)))
                return 0;
        return error_set(error, -ENOENT, "--uses %s: there is no such service; `lull status%s` lists them",
                         name, layout_scope_flag(layout));
}

int uses_verify(const Plan *plan, Error *error) {
        const Strings *others = &plan->flags.values[FLAG_USES];
        if (others->count > FLAG_USES_MAX)
                return error_set(error, -E2BIG, "--uses can be given %d times at most", FLAG_USES_MAX);
        int r = 0;
        for (size_t i = 0; i < others->count && r >= 0; i++)
                r = verify_other(plan, others->items[i], error);
        return r;
}

/* A user's services all have one account, and so reach each other anyway. */
void uses_render(const Plan *plan, Rendering *rendering) {
        const Strings *others = &plan->flags.values[FLAG_USES];
        for (size_t i = 0; i < MIN(others->count, FLAG_USES_MAX) && !plan->layout->user; i++) {
                const char *other = others->items[i];
                const Placeholder values[] = {
                        { "NAME", plan->layout->name },
                        { "LULL", unit_word(plan->pool, plan->lull, "%$") },
                        { "ACCOUNT", plan->sandbox.account.name },
                        { "SOCKET", pool_printf(plan->pool, "/run/%s/%s.sock", other, other) },
                        { NULL, NULL },
                };
                rendering_add(rendering,
                              (RenderedFile){ drop_in_path(plan->layout, other),
                                              .text = template_fill(plan->pool, TEMPLATE_USES, values) });
        }
}

/* Several services may have one --account. */
static bool some_drop_in_grants(Pool *pool, const char *folder, const char *account) {
        CLEANUP(globfree) glob_t found = { 0 };
        (void) glob(pool_printf(pool, "%s/lull.*" DROP_IN_ENDING, folder), 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
                SettingsFile file;
                Error ignored;
                if (settings_read(pool, found.gl_pathv[i], &file, &ignored) < 0)
                        continue;
                const char *granted = settings_get(&file, GRANT_SECTION, "Account");
                if (granted && streq(granted, account))
                        return true;
        }
        return false;
}

int uses_apply(const Layout *layout, const Rendering *rendering, Error *error) {
        Pool *pool = layout->pool;
        const char *ending = pool_printf(pool, "/lull.%s" DROP_IN_ENDING, layout->name);
        int r = 0;
        for (size_t i = 0; i < rendering->count && !layout->root && r >= 0; i++) {
                const RenderedFile *drop_in = &rendering->files[i];
                if (!drop_in->text || !streq(strrchr(drop_in->path, '/'), ending))
                        continue;
                SettingsFile file = settings_parse(pool, drop_in->text);
                const char *name = settings_get(&file, GRANT_SECTION, "Account");
                const char *socket = settings_get(&file, GRANT_SECTION, "Socket");
                Account account;
                Error ignored;
                if (name && socket && account_find(pool, name, &account, &ignored) >= 0)
                        r = socket_set_access(
                                socket, account.uid,
                                some_drop_in_grants(pool, pool_parent(pool, drop_in->path), name), error);
        }
        return r;
}

void uses_warn_of_callers(const Layout *layout) {
        const char *start = layout_on_disk(
                layout, pool_printf(layout->pool, "%s.d/lull.", layout->files[FILE_SOCKET_UNIT]));
        CLEANUP(globfree) glob_t found = { 0 };
        (void) glob(pool_printf(layout->pool, "%s*" DROP_IN_ENDING, start), 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
                const char *caller = strrchr(found.gl_pathv[i], '/') + strlen("/lull.");
                report_warning("%.*s has --uses %s, and its calls fail until that service is back",
                               (int) (strlen(caller) - strlen(DROP_IN_ENDING)), caller, layout->name);
        }
}
