/* Turns the flags of a service into decisions. */
#include "cli/service/plan.h"

#include <sys/stat.h>

#include "cli/host/selinux.h"
#include "cli/service/image.h"

#define RELEASE_LINK_NAME "current"

Plan plan_init(const Layout *layout) {
        return (Plan){
                .pool = layout->pool, .layout = layout, .flags.pool = layout->pool, .app_name = layout->name
        };
}

static void decide_app(Plan *plan) {
        Shorthand *app = &plan->app;
        shorthand_release(app);
        if (plan_flag(plan, FLAG_IMAGE)) {
                *app = (Shorthand){ 0 };
                return;
        }
        *app = (Shorthand){
                .static_root = plan_flag(plan, FLAG_STATIC),
                .php_root = plan_flag(plan, FLAG_PHP),
                .cgi_program = plan_flag(plan, FLAG_CGI),
                .htaccess = plan_flag(plan, FLAG_HTACCESS),
                .chdir = plan_flag(plan, FLAG_CHDIR),
                .app_listen = plan_flag(plan, FLAG_PORT) ? "port" : plan_flag(plan, FLAG_APP_LISTEN),
                .command = plan->flags.values[FLAG_COMMAND].items,
        };
        if (!plan_flag(plan, FLAG_CONNECT))
                plan->pool->failed |= shorthand_assume(app, &plan->site) < 0;
}

static bool is_missing(const char *path) {
        struct stat status;
        return lstat(path, &status) < 0 && errno == ENOENT;
}

static const char *find_missing_link(Pool *pool, const char *path) {
        const char *link = NULL;
        for (; path[0] == '/' && is_missing(path); path = pool_parent(pool, path))
                if (streq(strrchr(path, '/') + 1, RELEASE_LINK_NAME))
                        link = pool_printf(pool, "%s", path);
        return link;
}

bool path_awaits_release(Pool *pool, const char *path) {
        return find_missing_link(pool, path) != NULL;
}

/* A link that was found earlier counts even while it is missing, as in the middle of `ln -sfn`. */
static const char *find_release_link(const Plan *plan, const char *path) {
        if (!path || path[0] != '/')
                return NULL;
        if (plan->release_link && path_is_within(path, plan->release_link))
                return plan->release_link;
        const char *missing = find_missing_link(plan->pool, path);
        if (missing)
                return missing;
        for (; !streq(path, "/"); path = pool_parent(plan->pool, path)) {
                struct stat status;
                if (streq(strrchr(path, '/') + 1, RELEASE_LINK_NAME) && lstat(path, &status) == 0 &&
                    S_ISLNK(status.st_mode))
                        return pool_printf(plan->pool, "%s", path);
        }
        return NULL;
}

static void decide_release_link(Plan *plan) {
        if (plan_flag(plan, FLAG_IMAGE)) {
                plan->release_link = image_link_path(plan->pool, plan->layout->name);
                return;
        }
        const char *link = find_release_link(plan, plan->app.folder);

        /* A link to the program itself leads to no folder, and so to no release. */
        const char *program_folder = plan->app.program ? pool_parent(plan->pool, plan->app.program) : NULL;
        plan->release_link = link ? link : find_release_link(plan, program_folder);
        plan->awaits_release = plan->release_link && is_missing(plan->release_link);
        plan->app.awaits_release = plan->awaits_release && link;
        if (plan->app.awaits_release && plan->first_release)
                plan->app.coming_folder =
                        pool_printf(plan->pool, "%s%s", plan->first_release, plan->app.folder + strlen(link));
}

static void decide_socket(Plan *plan) {
        const char *group = plan_flag(plan, FLAG_PROXY_GROUP);
        if (!plan->layout->user) {
                plan->socket_user = "root";
                plan->socket_group = group ? group : proxy_find_group(plan->proxy);
                return;
        }

        gid_t gid = getegid();
        if (group)
                (void) group_find(group, &gid);
        bool is_own = group && (geteuid() == 0 || gid == getegid() || group_member(gid));
        plan->socket_user = pool_printf(plan->pool, "%u", geteuid());
        plan->socket_group = is_own ? group : pool_printf(plan->pool, "%u", getegid());
        plan->shares_socket = gid != getegid();
}

static bool lies_in(const Plan *plan, const char *path, const char *folder) {
        return path &&
               (path_is_within(path, folder) || path_is_within(pool_real_path(plan->pool, path), folder));
}

static bool needs_home(const Plan *plan, const char *home) {
        const Strings *writable = &plan->flags.values[FLAG_WRITABLE];
        bool needed = lies_in(plan, plan->app.folder, home) || lies_in(plan, plan->app.program, home);
        for (size_t i = 0; i < writable->count; i++)
                needed = needed || lies_in(plan, writable->items[i], home);
        return needed && (after_prefix(home, "/home/") || streq(home, "/root"));
}

static void decide_sandbox(Plan *plan) {
        Pool *pool = plan->pool;
        Account *account = &plan->sandbox.account;
        if (plan->layout->user) {
                *account =
                        (Account){ .name = user_name(pool, geteuid()), .uid = geteuid(), .gid = getegid() };
                return;
        }

        const char *given = plan_flag(plan, FLAG_ACCOUNT);
        const char *name = given ? given : layout_account_name(plan->layout);
        Error ignored;
        if (account_find(pool, name, account, &ignored) < 0)
                account_stand_in(name, account);
        plan->sandbox.hides_homes = plan->sandbox.hides_tmp = true;
        plan->sandbox.state_folder = plan->layout->state_folder;
        plan->sandbox.shown = plan->shown;
        plan->shown[0] = given && needs_home(plan, account->home) ? account->home : NULL;
}

int plan_decide(Plan *plan, Error *error) {
        char *lull = realpath("/proc/self/exe", NULL);
        if (!lull)
                return error_set(error, negative_errno(), "cannot find the path of this program: %m");
        plan->lull = pool_adopt(plan->pool, lull);
        plan->proxy = proxy_find(plan_flag(plan, FLAG_PROXY) ? plan_flag(plan, FLAG_PROXY) : "nginx");
        plan->selinux = !plan->layout->user && selinux_enabled(plan->layout->root);
        decide_app(plan);
        if (plan->pool->failed)
                return pool_error(plan->pool, error);
        decide_release_link(plan);
        decide_socket(plan);
        decide_sandbox(plan);
        return pool_error(plan->pool, error);
}

bool plan_copies_secret(const Plan *plan, const char *path) {
        const Strings *writable = &plan->flags.values[FLAG_WRITABLE];
        for (size_t i = 0; i < writable->count; i++)
                if (lies_in(plan, path, writable->items[i]) ||
                    lies_in(plan, path, pool_real_path(plan->pool, writable->items[i])))
                        return false;
        return !plan->layout->user && !lies_in(plan, path, plan->layout->state_folder);
}

const char *plan_snippet(const Plan *plan) {
        if (plan->layout->user && !plan->shares_socket && !plan_flag(plan, FLAG_PROXY))
                return NULL;
        return proxy_snippet(plan->proxy, plan->layout, &plan->flags.values[FLAG_DOMAIN]);
}

void plan_write_snippet(const Plan *plan, Buffer *out) {
        const char *snippet = plan_snippet(plan), *group = proxy_find_group(plan->proxy);
        if (snippet) {
                proxy_write_instructions(plan->proxy, plan->layout, &plan->flags.values[FLAG_DOMAIN], out);
                buffer_printf(out, "\n%s", snippet);
        } else
                buffer_printf(
                        out,
                        "# There are no lines for a proxy, because one of another account cannot enter %s.\n"
                        "# To let it in: lull set --user %s --proxy-group %s\n"
                        "# If you run the proxy yourself: lull set --user %s --proxy nginx\n",
                        pool_parent(plan->pool, plan->layout->socket_folder), plan->layout->name,
                        group ? group : "GROUP", plan->layout->name);
}

const char *plan_host(const Plan *plan) {
        const Strings *domains = &plan->flags.values[FLAG_DOMAIN];
        for (size_t i = 0; i < domains->count; i++)
                if (domains->items[i][0] != '*')
                        return domains->items[i];
        return domains->count > 0 ? pool_printf(plan->pool, "www%s", domains->items[0] + 1) : NULL;
}

void plan_release(Plan *plan) {
        shorthand_release(&plan->app);
        site_release(&plan->site);
        flags_release(&plan->flags);
}
