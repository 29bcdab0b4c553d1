/* Lends a new release folder to the service's account, and takes it back when it is built. */
#include "cli/deploy/piped.h"

#include <limits.h>
#include <signal.h>
#include <sys/xattr.h>

#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/host/paths.h"
#include "cli/host/sandbox.h"
#include "cli/host/selinux.h"
#include "cli/host/tree.h"
#include "cli/systemd/bus.h"
#include "cli/systemd/transient.h"
#include "config/shell-syntax.h"

#define UNIT_ENDING "build"

typedef struct Piped {
        const Target *target;
        const Config *config;
        const Strings *needed;
        ReleaseStore *store;
        Pool *pool;
        sd_bus *bus;
        Account account;
        bool has_selinux;
} Piped;

static void piped_release(Piped *piped) {
        sd_bus_flush_close_unref(piped->bus);
}

static bool config_has_build(const Config *config) {
        for (size_t i = 0; i < config->n_apps + config->n_builders; i++)
                if (config->apps[i].exec_build)
                        return true;
        return false;
}

static int piped_find_account(const Piped *piped, const char *name, Account *account, Error *error) {
        if (piped->target->user) {
                *account = (Account){ .uid = geteuid(), .gid = getegid() };
                return 0;
        }

        CLEANUP(freep) char *user = NULL, *group = NULL;
        uint64_t is_dynamic = 0;
        int r = unit_get_number(piped->bus, name, "service", "Service", "DynamicUser", 'b', &is_dynamic,
                                error);
        if (r >= 0 && is_dynamic)
                return error_set(
                        error, -EOPNOTSUPP,
                        "%s has DynamicUser=, so no lasting account that a release could be made for. "
                        "`lull set %s` gives one to a service from `lull new`; or deploy a folder",
                        name, name);
        if (r >= 0)
                r = unit_get_text(piped->bus, name, "service", "Service", "User", &user, error);
        if (r >= 0)
                r = unit_get_text(piped->bus, name, "service", "Service", "Group", &group, error);
        if (r >= 0)
                r = account_find(piped->pool, user[0] ? user : "root", account, error);
        if (r >= 0 && group[0] && group_find(group, &account->gid) < 0)
                return error_set(error, -ESRCH, "there is no group %s", group);
        return r;
}

static bool service_follows_link(const char *name, const char *link) {
        CLEANUP(freep) char *path = NULL;
        CLEANUP(config_unrefp) Config *config = NULL;
        Error ignored;
        if (service_config_path(name, false, &path, &ignored) < 0 ||
            config_load_without_roots(path, &config, &ignored) < 0)
                return false;
        for (size_t i = 0; i < config->n_routes; i++)
                if (config->routes[i].root && path_is_within(config->routes[i].root, link))
                        return true;
        return config->server.release_link && streq(config->server.release_link, link);
}

/* The switch would take the files from any service that is not in the release's group. */
static int piped_check_others(const Piped *piped, Error *error) {
        const char *link = piped->config->server.release_link;
        CLEANUP(strings_release) Strings names = { 0 };
        int r = service_list(false, &names, error);
        for (size_t i = 0; r >= 0 && i < names.count; i++) {
                const char *name = names.items[i];
                Account other;
                if (streq(name, piped->target->name) || !service_follows_link(name, link))
                        continue;
                if (piped_find_account(piped, name, &other, error) < 0 ||
                    !(other.uid == 0 || other.gid == piped->account.gid ||
                      account_in_group(&other, piped->account.gid)))
                        return error_set(
                                error, -EACCES,
                                "%s serves from %s too, and could not read a piped release, which is open only to the group %s. "
                                "Deploy a folder, or give both one account: lull set %s --account %s",
                                name, link, group_name(piped->pool, piped->account.gid), name,
                                piped->account.name);
        }
        return r;
}

/* What the app wrote there would stay behind in the old release, and be pruned with it. */
static int piped_check_writable(const Piped *piped, Error *error) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *link = piped->config->server.release_link, *path = NULL;
        int r = unit_get_value(piped->bus, piped->target->name, "service", "Service", "ReadWritePaths", "as",
                               &reply, error);
        if (r < 0)
                return r;
        r = sd_bus_message_enter_container(reply, 'a', "s");
        while (r >= 0 && (r = sd_bus_message_read(reply, "s", &path)) > 0) {
                path += strspn(path, "-+");
                if (path_is_within(path, link))
                        return error_set(
                                error, -EROFS,
                                "--writable %s lies in the release, and a piped release is read-only. Move "
                                "the data to a --writable folder outside %s, and link to it in ExecBuild=",
                                path, link);
        }
        return r < 0 ? error_set(error, r, "cannot read ReadWritePaths from systemd: %m") : 0;
}

/* Returns a label of the build's own domain, such as for "object_r" and "_state_t". */
static const char *piped_label(const Piped *piped, const char *role, const char *ending) {
        return pool_printf(piped->pool, "system_u:%s:%s_build%s:s0", role,
                           selinux_module(piped->target->name).name, ending);
}

static int piped_check_module(const Piped *piped, Error *error) {
        const char *name = piped->target->name;
        if (!piped->has_selinux || selinux_knows_label(piped_label(piped, "object_r", "_state_t")))
                return 0;
        return error_set(error, -EOPNOTSUPP,
                         "the SELinux module of %s has no domain for builds; `lull set %s` renews it", name,
                         name);
}

static int piped_prepare(Piped *piped, Error *error) {
        int r = config_check_commands(piped->config, error);
        if (r >= 0)
                r = manager_connect(piped->target->user, &piped->bus, error);
        if (r >= 0)
                r = piped_find_account(piped, piped->target->name, &piped->account, error);
        if (r >= 0 && !piped->target->user)
                r = piped_check_others(piped, error);
        if (r >= 0)
                r = piped_check_writable(piped, error);
        if (r >= 0)
                r = piped_check_module(piped, error);
        if (r < 0)
                return r;

        /* This command holds the lock, so a build that still runs is that of one which was killed. */
        Error none_runs;
        (void) unit_run_job(piped->bus, "StopUnit", piped->target->name, UNIT_ENDING ".service", &none_runs);
        r = release_store_open(piped->store, piped->target->name, piped->config->server.release_link, error);
        if (r < 0)
                return r;

        /* Its folder may take the room that this one needs. */
        CLEANUP(buffer_release) Buffer removed = { 0 };
        if (release_store_prune(piped->store, UINT_MAX, piped->needed, &removed, error) < 0)
                report_warning("%s", error->text);
        (void) print_buffer(&removed);
        return release_store_begin(piped->store, error);
}

static int piped_lend_folder(Piped *piped, Error *error) {
        const ReleaseStore *store = piped->store;
        if (fchown(store->fd, piped->account.uid, piped->account.gid) < 0)
                return error_set(error, negative_errno(), "cannot give %s to the service: %m", store->path);
        if (!piped->has_selinux)
                return 0;
        const char *label = piped_label(piped, "object_r", "_state_t");
        if (fsetxattr(store->fd, "security.selinux", label, strlen(label) + 1, 0) < 0)
                return error_set(error, negative_errno(), "cannot give %s the label %s: %m", store->path,
                                 label);
        return 0;
}

static int piped_take_folder(Piped *piped, Error *error) {
        const ReleaseStore *store = piped->store;
        int r = tree_seal(store->fd, piped->account.uid, piped->account.gid, error);
        if (r < 0)
                return error_set(error, r, "cannot seal the release: %s", error->text);
        if (piped->has_selinux)
                r = tool_run((const char *[]){ "restorecon", "-RF", store->path, NULL }, NULL, error);
        if (r > 0)
                return error_set(error, -EIO, "cannot label %s", store->path);

        /* The link will outlast a power cut, so what it leads to must too. */
        if (r >= 0 && syncfs(store->fd) < 0)
                return error_set(error, negative_errno(), "cannot write %s to its disk: %m", store->path);
        return r;
}

static int piped_build(Piped *piped) {
        const Target *target = piped->target;
        bool has_build = config_has_build(piped->config);
        Error error;
        if (piped_prepare(piped, &error) < 0 || piped_lend_folder(piped, &error) < 0)
                return report_failure("%s", error.text);

        const char *context = piped->has_selinux ? piped_label(piped, "system_r", "_t") : NULL;
        const char *arguments[] = { piped->store->path, NULL };
        int status = transient_run(&(Transient){
                target->name, target->user, "build", arguments, .units = UNITS_WANTED, .ending = UNIT_ENDING,
                .writable = piped->store->path, .context = context, .is_builder = has_build });
        const char *signal_name = status > EXIT_SIGNAL_BASE ? sigabbrev_np(status - EXIT_SIGNAL_BASE) : NULL;
        if (signal_name)
                report_failure("the build was ended by SIG%s, so nothing was switched", signal_name);
        if (status != EXIT_SUCCESS)
                return status;
        return piped_take_folder(piped, &error) < 0 ? report_failure("%s", error.text) : EXIT_SUCCESS;
}

int piped_release_make(const Target *target, const Config *config, const Strings *needed,
                       ReleaseStore *store) {
        CLEANUP(piped_release)
        Piped piped = { target, config,       needed,
                        store,  &store->pool, .has_selinux = !target->user && selinux_enabled(NULL) };

        /* transient_run() leaves the signals blocked, so that none cuts the cleaning up short. */
        sigset_t mask;
        (void) sigprocmask(SIG_SETMASK, NULL, &mask);
        int status = piped_build(&piped);
        Error error;
        if (status != EXIT_SUCCESS && release_store_discard(store, &error) < 0)
                report_failure("%s", error.text);
        (void) sigprocmask(SIG_SETMASK, &mask, NULL);
        return status;
}
