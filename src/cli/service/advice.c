/* Warns of what would surprise the user later: files out of reach, and locks that do not hold. */
#include "cli/service/advice.h"

#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/host/ports.h"
#include "cli/service/proxy-file.h"
#include "sys/paging.h"

enum {
        ENTRIES_MAX = 256,
};

static const char *suggest_remedy(const Plan *plan, const Obstacle *obstacle, bool is_folder_to_write) {
        Pool *pool = plan->pool;
        struct stat status;
        const char *owner = stat(obstacle->path, &status) == 0 && status.st_uid != 0
                                    ? user_name(pool, status.st_uid)
                                    : NULL;
        bool suggests_owner = owner && !plan_flag(plan, FLAG_ACCOUNT) && !plan->layout->user;

        if (obstacle->kind == OBSTACLE_HOME && suggests_owner)
                return pool_printf(pool, "Move it to /srv, or run the app as its owner with --account %s.",
                                   owner);
        if (obstacle->kind != OBSTACLE_PERMISSION)
                return "Move it to /srv or /opt.";
        const char *other_way =
                suggests_owner ? pool_printf(pool, "\nOr run the app as its owner, with --account %s.", owner)
                               : "";
        if (is_folder_to_write)
                return pool_printf(pool, "If it is the app's alone: chown -R %s: %s%s",
                                   plan->sandbox.account.name, pool_shell_word(pool, obstacle->path),
                                   other_way);
        return pool_printf(pool, "Give it to that account, or to one of its groups.%s", other_way);
}

/* Returns whether the path is in reach. */
static bool check_reach(const Plan *plan, const char *path, int access) {
        Obstacle obstacle = sandbox_find_obstacle(plan->pool, &plan->sandbox, path, access);
        bool is_folder_to_write = (access & W_OK) && (access & X_OK) && obstacle.path == path;
        if (obstacle.kind != OBSTACLE_NONE)
                report_warning("%s.\n%s", obstacle.text, suggest_remedy(plan, &obstacle, is_folder_to_write));
        return obstacle.kind == OBSTACLE_NONE;
}

/* A strict umask closes every file, so the first that is closed stands for all. */
static void check_contents(const Plan *plan) {
        CLEANUP(closedirp) DIR *folder = opendir(plan->app.folder);
        const struct dirent *entry;
        for (int count = 0; folder && count < ENTRIES_MAX && (entry = readdir(folder)); count++) {
                const char *path = pool_printf(plan->pool, "%s/%s", plan->app.folder, entry->d_name);
                if (entry->d_name[0] != '.' && access(path, F_OK) == 0 && !check_reach(plan, path, R_OK))
                        return;
        }
}

static void check_app(const Plan *plan) {
        const Shorthand *app = &plan->app;
        if (plan->awaits_release) {
                const char *folder = plan->release_link;
                while (folder[0] && folder_check(folder) == -ENOENT)
                        folder = pool_parent(plan->pool, folder);
                check_reach(plan, folder, X_OK);
                return;
        }
        bool reached = check_reach(plan, app->folder, X_OK);
        if (reached && !streq(app->folder, "/"))
                check_contents(plan);
        if (app->program && (reached || !path_is_within(app->program, app->folder)))
                check_reach(plan, app->program, X_OK);
        for (size_t i = 1; app->command && app->command[i]; i++)
                if (app->command[i][0] == '/' && !path_is_within(app->command[i], app->folder) &&
                    access(app->command[i], F_OK) == 0)
                        check_reach(plan, app->command[i], F_OK);
}

static void check_secret(const Plan *plan, const char *path) {
        struct stat status;
        if (plan->layout->root || stat(path, &status) < 0)
                return;
        if (!plan_copies_secret(plan, path) && !plan->layout->user &&
            !account_may(&plan->sandbox.account, path, R_OK))
                report_warning(
                        "%s lies where the app may write, so the service reads it itself, and may not.\n"
                        "Move it to /etc, or give it to %s.",
                        path, plan->sandbox.account.name);
        else if ((status.st_mode & S_IROTH) &&
                 !account_barrier(plan->pool, &(Account){ .uid = NOBODY_ID, .gid = NOBODY_ID }, path))
                report_warning("every user can read %s. If it holds a secret: chmod 600 %s", path,
                               pool_shell_word(plan->pool, path));
}

static void check_files(const Plan *plan) {
        const Strings *writable = &plan->flags.values[FLAG_WRITABLE],
                      *secrets = &plan->flags.values[FLAG_ENV_FILE];
        const char *target = plan_flag(plan, FLAG_CONNECT);
        if (plan->app.folder)
                check_app(plan);
        else if (target && access(target, F_OK) == 0)
                check_reach(plan, target, W_OK);
        for (size_t i = 0; i < writable->count; i++)
                if (folder_check(writable->items[i]) == 0 && !folder_is_spare(plan->pool, writable->items[i]))
                        check_reach(plan, writable->items[i], W_OK | X_OK);
        for (size_t i = 0; i < secrets->count; i++)
                check_secret(plan, secrets->items[i]);

        if (sandbox_find_obstacle(plan->pool, &plan->sandbox, plan->lull, X_OK).kind != OBSTACLE_NONE)
                report_warning("the unit starts this copy of lull, %s, which the service cannot reach.\n"
                               "Install lull, and run the installed one.",
                               plan->lull);
}

static void check_account(const Plan *plan) {
        const Account *account = &plan->sandbox.account;
        const char *runtime_home = pool_parent(plan->pool, plan->layout->socket_folder);
        gid_t proxy_group;
        if (plan->shares_socket)
                report_warning("the group %s may now pass through %s, and so reach whatever else in there\n"
                               "is open to all.",
                               plan_flag(plan, FLAG_PROXY_GROUP), runtime_home);
        else if (plan->layout->user)
                report_warning("a proxy of another account cannot enter %s. Let it in with --proxy-group,\n"
                               "run it as yourself, or make a system service.",
                               runtime_home);
        else if (account->uid == 0)
                report_warning(
                        "as root, the app may read most files of the system and ask systemd for anything.");
        else if (group_find(plan->socket_group, &proxy_group) >= 0 && account_in_group(account, proxy_group))
                report_warning(
                        "%s is in the proxy's group, so the app can connect to every service behind that proxy.",
                        account->name);
}

static void check_site_names(const Plan *plan) {
        const char *name;
        for (size_t i = 0; (name = proxy_site_name(plan->layout, &plan->flags.values[FLAG_DOMAIN], i)); i++) {
                const char *rival = proxy_files_find_rival(plan->layout, plan->proxy, name);
                if (rival)
                        report_warning(
                                "another site in %s has the name %s too.\n"
                                "On one port, %s serves only one of them, so take the name from the other.",
                                rival, name, plan->proxy->name);
                if (streq(plan->proxy->name, "nginx") && nginx_needs_pattern(name))
                        report_warning(
                                "%s is too long for nginx's usual server_names_hash_bucket_size,\n"
                                "so the snippet has a pattern for it. Another site's wildcard name would outrank that.",
                                name);
        }
}

/* An image will run on another host. */
static void check_paging(const Plan *plan) {
        if (!plan_flag(plan, FLAG_NAP) || plan->layout->root)
                return;
        PagingObstacle obstacle = paging_check_host(PAGING_USUAL_NEED);
        if (obstacle == PAGING_POSSIBLE)
                return;
        CLEANUP(buffer_release) Buffer advice = { 0 };
        paging_write_advice(obstacle, &advice);
        report_warning("the app will sleep instead of napping, because %s.\n%s",
                       paging_words(obstacle)->cause, buffer_data(&advice));
}

void advise_on_files(const Plan *plan, const char *selinux_warnings) {
        check_files(plan);
        check_account(plan);
        check_site_names(plan);
        check_paging(plan);
        if (selinux_warnings)
                report_warning("%s", selinux_warnings);

        const char *target = plan_flag(plan, FLAG_CONNECT);
        if (plan->selinux && (plan_flag(plan, FLAG_MAIL) || (target && target[0] == '/')))
                report_warning("SELinux keeps the service from %s until you add a rule; see lull_selinux(8).",
                               target ? target : "Postfix's queue");
}

void advise_on_network(const Plan *plan, bool was_tried) {
        const char *obstacle = plan_calls_out_directly(plan) && !plan->layout->root
                                       ? ports_find_obstacle(plan->layout->user)
                                       : NULL;

        /* Apache binds loopback, and answers nobody but lull. */
        if (obstacle && plan_needs_port(plan) && !plan->site.apache)
                report_warning(
                        "lull cannot close the app's port, because %s.\n"
                        "It is open to every local user, and to the whole network if the app binds more than loopback.\n"
                        "--network none closes it, and --app-listen fds or path needs no port.",
                        obstacle);
        else if (obstacle)
                report_warning(
                        "with --network outbound, lull cannot close a port that the app may open,\nbecause %s.",
                        obstacle);

        if (environment_get(&plan->flags.values[FLAG_ENV], "PORT") &&
            (plan_needs_port(plan) || plan_flag(plan, FLAG_IMAGE) || plan->app.listen == LISTEN_BY_PATH))
                report_warning(
                        "--env PORT has no effect, because lull sets that variable. --port chooses the number.");
        if (!was_tried && !plan->awaits_release && plan->app.runtime == RUNTIME_OTHER &&
            plan->app.listen == LISTEN_BY_FDS && !plan->app.app_listen && !plan->app.cgi_program)
                report_warning(
                        "%s is no server that lull knows, so it gets its listener as descriptor 3 (LISTEN_FDS).\n"
                        "If it binds the port in $PORT instead, add --app-listen port; if one of its own, --port.\n"
                        "With --now, lull finds out.",
                        filename_base(plan->app.program));
}

static void advise_on_image(Installation *installation) {
        const Plan *plan = installation->plan;
        const char *name = plan->layout->name;
        const Strings *given = &plan->flags.values[FLAG_VOLUME];
        CLEANUP(image_release) Image image = { 0 };
        Error ignored;
        installation_tell(installation, "The app is asked on port %s.", plan_flag(plan, FLAG_PORT));
        if (installation->dry_run || image_read(plan->pool, plan->release_link, &image, &ignored) < 0)
                return;

        for (size_t i = 0; i < given->count; i++)
                if (!strings_contain(&image.volumes, given->items[i]))
                        plan->pool->failed |= strings_add(&image.volumes, given->items[i]) < 0;
        if (image.volumes.count > 0)
                installation_tell(installation, "It keeps %s in %s/" VOLUMES_FOLDER ", and nothing else.",
                                  image_describe_list(plan->pool, &image.volumes),
                                  plan->layout->state_folder);
        else
                report_warning(
                        "the image has no VOLUME, so all that the app writes is gone after each sleep.\n"
                        "To keep a folder: lull set %s --volume PATH",
                        name);
        installation_tell(installation, "To update it: lull deploy %s --image REF", name);
}

void advise_on_release_link(Installation *installation) {
        const Plan *plan = installation->plan;
        if (plan_flag(plan, FLAG_IMAGE)) {
                advise_on_image(installation);
                return;
        }

        const Layout *layout = plan->layout;
        if (plan->awaits_release) {
                installation_tell(installation,
                                  "%s does not exist yet. The first deploy makes it:", plan->release_link);
                installation_tell(installation, "    git archive HEAD | %slull deploy%s %s -",
                                  layout->user ? "" : "sudo ", layout_scope_flag(layout), layout->name);
                installation_tell(installation, "Before that, put any ExecBuild=%s into [App %s] of %s.",
                                  plan->app.program ? " and ExecDeploy=" : "", plan->app_name,
                                  layout->files[FILE_CONFIG]);
                return;
        }
        installation_tell(installation,
                          "The config has ReleaseLink=%s, so `lull deploy%s %s DIR` switches that link.",
                          plan->release_link, layout_scope_flag(layout), layout->name);
}
