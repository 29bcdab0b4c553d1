/* Turns the flags of `lull new` into decisions. */
#include "cli/new/plan.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/filesystem.h"
#include "cli/selinux.h"

enum {
        ACCOUNT_NAME_MAX = 31,
        HASH_DIGITS = 8,
};

/* Text that needs no quoting in a unit, in tmpfiles.d or in the configuration of any proxy. */
static bool is_bare(const char *text, const char *marks) {
        for (const char *letter = text; *letter; letter++)
                if (!isalnum((unsigned char) *letter) && !strchr(marks, *letter))
                        return false;
        return text[0] != '\0' && text[0] != '-';
}

/* systemd has no way to write a control character or invalid UTF-8 in a list of paths. */
static int check_unit_path(const char *path, Error *error) {
        for (size_t i = 0, size = strlen(path), length; i < size; i += length) {
                length = utf8_sequence_length(path + i, size - i);
                if (length == 0 || iscntrl((unsigned char) path[i]))
                        return error_set(
                                error, -EINVAL,
                                "a unit cannot name %s, which has a control character or is not UTF-8", path);
        }
        return 0;
}

static int resolve_socket(Plan *plan, Error *error) {
        const Layout *layout = &plan->layout;
        Address address;
        if (!is_bare(layout->socket, "/._-"))
                return error_set(error, -EINVAL,
                                 "a proxy could not be told the socket %s; choose a plainer $XDG_RUNTIME_DIR",
                                 layout->socket);
        int r = address_parse(layout->socket, &address, error);
        if (r < 0)
                return r;

        plan->socket_user = layout->user ? pool_printf(&plan->pool, "%u", geteuid()) : "root";
        if (!plan->proxy_group)
                plan->proxy_group = layout->user ? pool_printf(&plan->pool, "%u", getegid())
                                                 : proxy_find_group(plan->proxy);
        if (!plan->proxy_group)
                return error_set(error, -ESRCH,
                                 "no group of %s exists here; install it first, or give --proxy-group",
                                 plan->proxy->name);
        if (!is_bare(plan->proxy_group, "._-@"))
                return error_set(error, -EINVAL, "\"%s\" is not the name of a group", plan->proxy_group);

        /* Another root has its own groups. */
        gid_t gid;
        if (layout->root)
                return 0;
        if (group_find(plan->proxy_group, &gid) < 0)
                return error_set(
                        error, -ESRCH,
                        "there is no group %s; --proxy-group takes the one that the proxy's workers have",
                        plan->proxy_group);
        if (layout->user && geteuid() != 0 && gid != getegid() && !group_member(gid))
                return error_set(
                        error, -EPERM,
                        "with --user, the socket can only have one of your own groups, and %s is none",
                        plan->proxy_group);
        return 0;
}

/* Services must not share an account, so a name that is too long ends in its FNV-1a hash. */
static const char *dynamic_account_name(Pool *pool, const char *service) {
        const char *name = pool_printf(pool, "lull-%s", service);
        if (strlen(name) <= ACCOUNT_NAME_MAX)
                return name;
        uint32_t hash = 2166136261U;
        for (const char *letter = service; *letter; letter++)
                hash = (hash ^ (uint8_t) *letter) * 16777619U;
        return pool_printf(pool, "%.*s%0*" PRIx32, ACCOUNT_NAME_MAX - HASH_DIGITS, name, HASH_DIGITS, hash);
}

static bool lies_in(Plan *plan, const char *path, const char *folder) {
        return path &&
               (path_is_within(path, folder) || path_is_within(pool_real_path(&plan->pool, path), folder));
}

static bool needs_home(Plan *plan, const char *home) {
        bool needed = lies_in(plan, plan->app.folder, home) || lies_in(plan, plan->app.program, home);
        for (size_t i = 0; i < plan->writable.count; i++)
                needed = needed || lies_in(plan, plan->writable.items[i], home);
        return needed && (after_prefix(home, "/home/") || streq(home, "/root"));
}

static int resolve_sandbox(Plan *plan, Error *error) {
        Pool *pool = &plan->pool;
        Account *account = &plan->sandbox.account;
        if (plan->layout.user) {
                *account =
                        (Account){ .name = user_name(pool, geteuid()), .uid = geteuid(), .gid = getegid() };
                return 0;
        }

        plan->sandbox.hides_homes = plan->sandbox.hides_tmp = true;
        plan->sandbox.shown = plan->shown;
        account_dynamic(plan->account ? plan->account : dynamic_account_name(pool, plan->layout.name),
                        account);
        if (!plan->account)
                return 0;
        if (!is_bare(plan->account, "._-@"))
                return error_set(error, -EINVAL, "\"%s\" is not the name of a user", plan->account);
        if (account_find(pool, plan->account, account, error) < 0 && !plan->layout.root)
                return error_set(error, -ESRCH, "%s; create it, or leave out --account", error->text);
        if (needs_home(plan, account->home))
                plan->shown[0] = account->home;
        return 0;
}

static int resolve_writable(Plan *plan, Error *error) {
        for (size_t i = 0; i < plan->writable.count; i++) {
                char **folder = &plan->writable.items[i];
                char *absolute = filename_absolute(NULL, *folder);
                if (!absolute)
                        return error_set(error, negative_errno(), "cannot use the folder %s: %m", *folder);
                free(*folder);
                *folder = absolute;

                int r = plan->layout.root ? 0 : folder_check(absolute);
                if (r < 0)
                        return error_set(error, r, "cannot make %s writable: %m; create it first", absolute);

                /* systemd ignores a path with ".." in it. */
                if (strstr(absolute, "/..") && (absolute = realpath(absolute, NULL))) {
                        free(*folder);
                        *folder = absolute;
                }
                r = check_unit_path(*folder, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

int plan_resolve(Plan *plan, Error *error) {
        int r = layout_resolve(&plan->layout, error);
        if (r >= 0)
                r = shorthand_resolve(&plan->app, error);
        if (r >= 0)
                r = resolve_socket(plan, error);
        if (r >= 0)
                r = resolve_writable(plan, error);
        if (r >= 0)
                r = resolve_sandbox(plan, error);
        if (r < 0)
                return r;

        char *lull = realpath("/proc/self/exe", NULL);
        if (!lull)
                return error_set(error, negative_errno(), "cannot find the path of this program: %m");
        plan->lull = pool_adopt(&plan->pool, lull);
        plan->selinux = !plan->layout.user && selinux_enabled(plan->layout.root);
        r = check_unit_path(plan->lull, error);
        return r < 0 ? r : pool_error(&plan->pool, error);
}

void plan_release(Plan *plan) {
        shorthand_release(&plan->app);
        strings_release(&plan->writable);
        pool_release(&plan->pool);
}
