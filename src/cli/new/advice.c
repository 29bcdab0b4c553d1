/* Warns of what would surprise the user later: files out of reach, and locks that do not hold. */
#include "cli/new/plan.h"

#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/host/stream.h"
#include "cli/terminal.h"

enum {
        ENTRIES_MAX = 256,
        NGINX_SITE_NAME_MAX = 46, /* what fits its usual hash bucket of 64 bytes */
};

PRINTF(2, 3) static void note(Plan *plan, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        (void) fprintf(stderr, "lull: %swarning:%s ", style(stderr, STYLE_YELLOW),
                       style(stderr, STYLE_PLAIN));
        print_lines(stderr, 2, pool_vprintf(&plan->pool, format, arguments));
        va_end(arguments);
}

static const char *suggest_remedy(Plan *plan, const Obstacle *obstacle) {
        struct stat status;
        const char *owner = "USER";
        if (stat(obstacle->path, &status) == 0 && status.st_uid != 0)
                owner = user_name(&plan->pool, status.st_uid);

        if (obstacle->kind == OBSTACLE_HOME && !plan->account && !streq(owner, "USER"))
                return pool_printf(&plan->pool,
                                   "Move it to /srv, or run the app as its owner with --account %s.", owner);
        if (obstacle->kind != OBSTACLE_PERMISSION)
                return "Move it to /srv or /opt.";
        if (plan->account || plan->layout.user)
                return "Give it to that account, or to one of its groups.";
        return pool_printf(
                &plan->pool,
                "That account exists only while the service runs. Use one that may, with --account %s.",
                owner);
}

/* Returns whether the path is in reach. */
static bool check_reach(Plan *plan, const char *path, int access) {
        Obstacle obstacle = sandbox_find_obstacle(&plan->pool, &plan->sandbox, path, access);
        if (obstacle.kind != OBSTACLE_NONE)
                note(plan, "%s.\n%s", obstacle.text, suggest_remedy(plan, &obstacle));
        return obstacle.kind == OBSTACLE_NONE;
}

/* A strict umask closes every file, so the first that is closed stands for all. */
static void check_contents(Plan *plan) {
        CLEANUP(closedirp) DIR *folder = opendir(plan->app.folder);
        const struct dirent *entry;
        for (int count = 0; folder && count < ENTRIES_MAX && (entry = readdir(folder)); count++) {
                const char *path = pool_printf(&plan->pool, "%s/%s", plan->app.folder, entry->d_name);
                if (entry->d_name[0] != '.' && access(path, F_OK) == 0 && !check_reach(plan, path, R_OK))
                        return;
        }
}

static void check_files(Plan *plan) {
        const Shorthand *app = &plan->app;
        bool reached = check_reach(plan, app->folder, X_OK);
        if (reached)
                check_contents(plan);
        if (app->program && (reached || !path_is_within(app->program, app->folder)))
                check_reach(plan, app->program, X_OK);
        for (size_t i = 1; app->command && app->command[i]; i++)
                if (app->command[i][0] == '/' && !path_is_within(app->command[i], app->folder) &&
                    access(app->command[i], F_OK) == 0)
                        check_reach(plan, app->command[i], F_OK);
        for (size_t i = 0; i < plan->writable.count; i++)
                if (folder_check(plan->writable.items[i]) == 0)
                        check_reach(plan, plan->writable.items[i], W_OK | X_OK);

        if (sandbox_find_obstacle(&plan->pool, &plan->sandbox, plan->lull, X_OK).kind != OBSTACLE_NONE)
                note(plan,
                     "the unit starts this copy of lull, %s, which the service cannot reach.\n"
                     "Install lull, and run the installed one.",
                     plan->lull);
}

static void check_account(Plan *plan) {
        const Account *account = &plan->sandbox.account;
        gid_t proxy_group;
        if (plan->layout.user)
                note(plan,
                     "a proxy of another account cannot enter %s. Run it as yourself, or make a system service.",
                     pool_parent(&plan->pool, plan->layout.socket_folder));
        else if (account->uid == 0)
                note(plan,
                     "as root, the app may read most files of the system and ask systemd for anything.");
        else if (group_find(plan->proxy_group, &proxy_group) >= 0 && account_in_group(account, proxy_group))
                note(plan,
                     "%s is in the proxy's group, so the app can connect to every service behind that proxy.",
                     account->name);
}

static void check_network(Plan *plan) {
        if (plan->outbound && plan_needs_port(plan))
                note(plan,
                     "with --network outbound, the app's port is on the host. Every local user can connect to it,\n"
                     "and the whole network can if the app binds more than loopback. --app-listen fds or path needs no port.");
        else if (plan->outbound && plan->layout.user)
                note(plan,
                     "with --network outbound, a user's systemd does not enforce the ban on listening ports.");
        else if (plan->outbound)
                note(plan,
                     "with --network outbound, the ban on listening ports (SocketBindDeny=) is not enforced by a\n"
                     "systemd without BPF_FRAMEWORK, such as Debian 12's 252. Even 257 lets a listen() without bind()\n"
                     "through. `lull doctor %s` tells what holds on this host.",
                     plan->layout.name);
}

/* The snippet cannot hold the setting, because nginx refuses a second one. */
static void check_site_name(Plan *plan) {
        const char *site = proxy_site_name(&plan->layout, plan->domain);
        if (streq(plan->proxy->name, "nginx") && strlen(site) > NGINX_SITE_NAME_MAX)
                note(plan,
                     "nginx does not start with a name as long as %s,\n"
                     "unless the http block of nginx.conf has `server_names_hash_bucket_size 512;`.",
                     site);
}

void plan_advise(Plan *plan) {
        check_files(plan);
        check_account(plan);
        check_network(plan);
        check_site_name(plan);
        if (plan->app.runtime == RUNTIME_OTHER && plan->app.listen == LISTEN_BY_FDS && !plan->app.app_listen)
                note(plan,
                     "%s is no server that lull knows, so it gets its listener as descriptor 3 (LISTEN_FDS).\n"
                     "If it binds the port in $PORT instead, add --app-listen port.",
                     filename_base(plan->app.program));
        if (plan->selinux && plan->selinux_warnings[0] != '\0')
                note(plan, "%s", plan->selinux_warnings);
}
