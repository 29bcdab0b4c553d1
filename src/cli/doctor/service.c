/* Checks what is behind the socket: the config, the files and data that it names, the release and the apps.
 */
#include <fnmatch.h>
#include <fts.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/doctor/doctor.h"
#include "cli/host/sandbox.h"
#include "cli/service/image.h"
#include "cli/service/inspect.h"
#include "cli/service/release-link.h"
#include "cli/service/state.h"
#include "cli/systemd/journal.h"
#include "config/environment-file.h"
#include "sys/cgroup.h"
#include "sys/paging.h"

enum {
        ENTRIES_MAX = 100000, /* in each folder's tree */
        NAMED_MAX = 5,
};

/* As the unit's command line gives it. */
static const char *find_config_path(Doctor *doctor) {
        CLEANUP(strings_release) Strings words = { 0 };
        property_strings(doctor, SERVICE, "ExecStart", "a(sasbttttuii)", &words);
        for (size_t i = 1; i < words.count; i++) {
                const char *word = words.items[i], *path = after_prefix(word, "--config=");
                if (streq(words.items[i - 1], "-c") || streq(words.items[i - 1], "--config"))
                        path = word;
                if (!path)
                        continue;
                Buffer plain = { 0 };
                for (; *path; path += after_prefix(path, "$$") ? 2 : 1)
                        buffer_append_char(&plain, *path);
                return pool_adopt(&doctor->pool, buffer_steal(&plain));
        }
        return NULL;
}

static void check_variables(Doctor *doctor) {
        CLEANUP(buffer_release) Buffer warnings = { 0 };
        environment_collect_warnings(doctor->config, &warnings);
        if (buffer_size(&warnings) > 0)
                doctor_report(doctor, LEVEL_WARNING, "correct those lines",
                              "an environment file may not mean what it says\n%.*s",
                              (int) buffer_size(&warnings) - 1, buffer_data(&warnings));
}

void check_config(Doctor *doctor) {
        const char *path = doctor->config_path = find_config_path(doctor);
        Error error;
        int r = path ? config_load(path, &doctor->config, &error) : 0;
        if (!path)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "%s.service names no config with -c",
                              doctor->name);
        else if (r == -EACCES && geteuid() != 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "%s", error.text);
        else if (release_link_check_made(path, &error) < 0)
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "`lull deploy%s %s DIR`, or pipe an archive with - for DIR",
                                          doctor->user ? " --user" : "", doctor->name),
                              "%s", error.text);
        else if (r < 0)
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "correct it until `lull check -c %s` passes",
                                          doctor_quote(doctor, path)),
                              "the config is not valid, so the service cannot wake with it\n%s", error.text);
        else
                check_variables(doctor);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "%s is valid", path);
}

static void read_sandbox(Doctor *doctor, Sandbox *sandbox, Strings *shown) {
        const char *homes = property_text(doctor, SERVICE, "ProtectHome");
        bool dynamic = property_number(doctor, SERVICE, "DynamicUser", 'b');
        doctor_read_account(doctor, &sandbox->account);
        sandbox->state_folder = doctor_text(doctor, "/var/lib/lull/%s", doctor->name);
        property_strings(doctor, SERVICE, "BindPaths", "a(ssbt)", shown);
        property_strings(doctor, SERVICE, "BindReadOnlyPaths", "a(ssbt)", shown);
        sandbox->shown = (const char *const *) shown->items;
        sandbox->hides_homes = streq(homes, "yes") || streq(homes, "tmpfs");
        sandbox->hides_tmp = dynamic || property_number(doctor, SERVICE, "PrivateTmp", 'b');
}

static const char *suggest_remedy(Doctor *doctor, const Obstacle *obstacle) {
        struct stat status;
        if (obstacle->kind != OBSTACLE_PERMISSION)
                return doctor_text(
                        doctor, "move it to /srv, or %s",
                        doctor_suggest_edit(
                                doctor, "service", "Service",
                                doctor_text(doctor, "%sBindReadOnlyPaths=%s",
                                            obstacle->kind == OBSTACLE_HOME ? "ProtectHome=tmpfs and " : "",
                                            doctor_quote(doctor, obstacle->path))));
        if (stat(obstacle->path, &status) == 0 && status.st_gid != 0 && (status.st_mode & S_IRWXG))
                return doctor_suggest_edit(doctor, "service", "Service",
                                           doctor_text(doctor, "SupplementaryGroups=%s",
                                                       group_name(&doctor->pool, status.st_gid)));
        return doctor_text(
                doctor, "let a group of its own read it, and %s",
                doctor_suggest_edit(doctor, "service", "Service", "SupplementaryGroups= to that group"));
}

static void check_file(Doctor *doctor, const Sandbox *sandbox, const char *path, int wanted) {
        if (!path || path[0] != '/' || strchr(path, '$') || doctor_has_reported(doctor))
                return;
        /* A folder that is missing here may exist for the service, as its RuntimeDirectory= does. */
        if (access(path, F_OK) < 0)
                return;
        Obstacle obstacle = sandbox_find_obstacle(&doctor->pool, sandbox, path, wanted);

        /* systemd opens /var/lib/private and its like to the one dynamic account. */
        if (obstacle.kind != OBSTACLE_NONE && fnmatch("/var/*/private", obstacle.path, FNM_PATHNAME) != 0)
                doctor_report(doctor, LEVEL_FAILURE, suggest_remedy(doctor, &obstacle), "%s", obstacle.text);
}

void check_files(Doctor *doctor) {
        const Config *config = doctor->config;
        if (!config) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "needs the config");
                return;
        }

        CLEANUP(strings_release) Strings shown = { 0 };
        Sandbox sandbox;
        read_sandbox(doctor, &sandbox, &shown);
        check_file(doctor, &sandbox, doctor->config_path, R_OK);
        for (size_t i = 0; i < config->n_routes; i++)
                check_file(doctor, &sandbox, config->routes[i].root, X_OK);
        for (size_t i = 0; i < config->n_apps; i++) {
                check_file(doctor, &sandbox, config->apps[i].working_directory, X_OK);
                if (!config->apps[i].image)
                        check_file(doctor, &sandbox, config->apps[i].exec_start[0], X_OK);
        }
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "%s reaches the folders and programs that it names",
                              sandbox.account.name);
}

static bool is_allowed(const ServerConfig *server, const Account *client) {
        for (size_t i = 0; i < server->allow_users.count; i++)
                if (server->allow_users.ids[i] == client->uid)
                        return true;
        for (size_t i = 0; i < server->allow_groups.count; i++)
                if (account_in_group(client, server->allow_groups.ids[i]))
                        return true;
        return false;
}

void check_allowed(Doctor *doctor) {
        const ServerConfig *server = doctor->config ? &doctor->config->server : NULL;
        if (!server)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "needs the config");
        else if (!access_is_restricted(server))
                doctor_report(doctor, LEVEL_OK, NULL, "whoever can connect is served");
        else if (is_allowed(server, &doctor->client))
                doctor_report(doctor, LEVEL_OK, NULL, "AllowUsers= or AllowGroups= admits %s",
                              doctor->client.name);
        else
                doctor_report(
                        doctor, LEVEL_FAILURE,
                        doctor_text(doctor, "add AllowUsers=%s to [Server] in %s, then `lull reload%s %s`",
                                    doctor->client.name, doctor->config_path, doctor->user ? " --user" : "",
                                    doctor->name),
                        "neither AllowUsers= nor AllowGroups= admits %s, who gets 403", doctor->client.name);
}

/* A program is better off if the app cannot change it. */
static bool is_closed(const Account *account, uid_t owner, const FTSENT *entry) {
        int kind = entry->fts_info;
        bool is_data = kind == FTS_D || (kind == FTS_F && !(entry->fts_statp->st_mode & S_IXUSR));
        return is_data && entry->fts_statp->st_uid != owner &&
               !account_may(account, entry->fts_path, R_OK | W_OK);
}

/* What is in there belongs to the service's containers. */
static bool is_volumes_folder(const FTSENT *entry) {
        return entry->fts_level == 1 && streq(entry->fts_name, VOLUMES_FOLDER) &&
               volumes_folder_is_roots(entry->fts_statp);
}

/* Root leaves such files when it restores a backup, or runs one of the app's own commands. */
static void check_owners(Doctor *doctor, const Account *account, uid_t owner, const char *folder,
                         const char *fix) {
        const char *named = "";
        size_t n_closed = 0, n_seen = 0;
        FTS *tree =
                fts_open((char *[]){ (char *) folder, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
        for (FTSENT *entry; tree && n_seen++ < ENTRIES_MAX && (entry = fts_read(tree));)
                if (is_volumes_folder(entry))
                        (void) fts_set(tree, entry, FTS_SKIP);
                else if (is_closed(account, owner, entry) && n_closed++ < NAMED_MAX)
                        named = doctor_text(doctor, "%s\n%s (%s)", named, entry->fts_path,
                                            describe_permissions(&doctor->pool, entry->fts_path));
        if (tree)
                fts_close(tree);
        if (n_closed > 0)
                doctor_suspect(doctor, fix, "%s may not change %zu of the files in %s%s%s", account->name,
                               n_closed, folder, named, n_closed > NAMED_MAX ? "\n..." : "");
}

static const char *suggest_chown(Doctor *doctor, const Account *account, const char *folder) {
        return doctor_text(doctor, "chown -R %s: %s", doctor_quote(doctor, account->name),
                           doctor_quote(doctor, folder));
}

static const char *check_state_folder(Doctor *doctor, const Account *account, const char *name) {
        const char *folder = doctor_text(doctor, "/var/lib/%s", name);
        if (!property_number(doctor, SERVICE, "DynamicUser", 'b')) {
                check_owners(doctor, account, account->uid, folder, suggest_chown(doctor, account, folder));
                return folder;
        }

        /* Such an account has no name while the service sleeps, but the folder keeps its number. */
        const char *real = doctor_text(doctor, "/var/lib/private/%s", name);
        struct stat status;
        if (stat(real, &status) == 0)
                check_owners(doctor, account, status.st_uid, real,
                             doctor_text(doctor, "chown -R --reference %s %s", doctor_quote(doctor, real),
                                         doctor_quote(doctor, real)));
        doctor_report(
                doctor, LEVEL_WARNING,
                doctor_text(doctor,
                            "back that folder up, or let `lull set %s` move the service to a real account",
                            doctor->name),
                "the data lies in %s, because of DynamicUser=; a backup of %s holds only a link", real,
                folder);
        return real;
}

static void check_writable(Doctor *doctor, const Account *account, const char *entry) {
        bool optional = entry[0] == '-';
        const char *folder = entry + strspn(entry, "-+"), *word = doctor_quote(doctor, folder);
        if (access(folder, F_OK) == 0 || errno != ENOENT) {
                /* A queue such as Postfix's may be written to and not listed, and holds the files of others.
                 */
                if (!account_may(account, folder, W_OK) || account_may(account, folder, R_OK))
                        check_owners(doctor, account, account->uid, folder,
                                     suggest_chown(doctor, account, folder));
                return;
        }

        const char *fix =
                doctor_text(doctor, "install -d -o %s %s && %s", doctor_quote(doctor, account->name), word,
                            doctor_suggest_restart(doctor, "service"));
        if (optional)
                doctor_suspect(doctor, fix, "the --writable folder %s is gone", folder);
        else
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "make it again, or `lull set %s --unset writable=%s`",
                                          doctor->name, word),
                              "the --writable folder %s is gone, so the service cannot start", folder);
}

void check_data(Doctor *doctor) {
        if (doctor->user || geteuid() != 0) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              doctor->user ? "the data is the user's own" : "only root can look at the data");
                return;
        }

        CLEANUP(strings_release) Strings names = { 0 }, writable = { 0 };
        Account account;
        doctor_read_account(doctor, &account);
        property_strings(doctor, SERVICE, "StateDirectory", "as", &names);
        property_strings(doctor, SERVICE, "ReadWritePaths", "as", &writable);

        const char *folder = NULL;
        for (size_t i = 0; i < names.count; i++)
                folder = check_state_folder(doctor, &account, names.items[i]);
        for (size_t i = 0; i < writable.count; i++)
                if (!path_is_within(writable.items[i] + strspn(writable.items[i], "-+"), CGROUP_TOP))
                        check_writable(doctor, &account, writable.items[i]);
        if (!doctor_has_reported(doctor) && folder)
                doctor_report(doctor, LEVEL_OK, NULL, "the data lies in %s, and is %s's", folder,
                              account.name);
        else if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "the service has no state folder");
}

void check_release(Doctor *doctor) {
        CLEANUP(survey_release) Survey survey = { 0 };
        const char *scope = doctor->user ? " --user" : "";
        Error error;
        if (survey_service(&survey, doctor->bus, doctor->name, doctor->user, &error) < 0 || survey.barred) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              "only root and the service's own user can see its releases");
                return;
        }

        const Status *status = &survey.status;

        /* After a failure above, this is only its consequence. */
        if (status->degraded)
                doctor_report(doctor, doctor_first_failure(doctor) ? LEVEL_WARNING : LEVEL_FAILURE,
                              doctor_text(doctor, "mend or undo the change, then `lull reload%s %s`", scope,
                                          doctor->name),
                              "the service is degraded: not all that is on disk is in effect\n%s",
                              status->degraded);
        if (streq(status->state, "paused"))
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "`lull resume%s %s`", scope, doctor->name),
                              "the service is paused, so requests for its apps wait and then get 503");
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "%s%s",
                              status->release ? "it serves " : "nothing has been refused",
                              status->release ? status->release : "");
}

static void check_wanted_units(Doctor *doctor) {
        CLEANUP(strings_release) Strings units = { 0 };
        property_strings(doctor, SERVICE_UNIT, "Wants", "as", &units);
        for (size_t i = 0; i < units.count; i++) {
                const char *unit = units.items[i], *suffix = strrchr(unit, '.');
                UnitState state;
                Error ignored;
                if (!suffix || !streq(suffix, ".service") ||
                    unit_get_state(doctor->bus, unit, NULL, &state, &ignored) < 0)
                        continue;
                const char *fix =
                        doctor_text(doctor, "%s status %s", doctor->systemctl, doctor_quote(doctor, unit));
                if (streq(state.active, "failed") || after_prefix(state.sub, "auto-restart"))
                        doctor_report(
                                doctor, LEVEL_WARNING, fix,
                                "%s, which wakes with the service, has failed (%s)%s", unit, state.result,
                                journal_tail(&doctor->pool, unit, doctor->user, journal_ago(JOURNAL_SPAN)));
                else if (!streq(state.load, "loaded") && !after_prefix(unit, "systemd-"))
                        doctor_report(doctor, LEVEL_WARNING, fix,
                                      "%s should wake with the service, but is %s", unit, state.load);
        }
}

/* With several apps there is no telling whose lock it is. */
static void check_locks(Doctor *doctor) {
        const Config *config = doctor->config;
        if (!config || config->n_apps != 1 || config->apps[0].replace != REPLACE_OVERLAP ||
            config->apps[0].protocol != PROTOCOL_HTTP)
                return;
        const char *file = service_find_locked_file(&doctor->pool, doctor->bus, doctor->name);
        if (file)
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_text(doctor, "lull set%s %s --replace stop-first",
                                          doctor->user ? " --user" : "", doctor->name),
                              "the app locks %s, so the second copy that a reload starts would fail", file);
}

void check_app(Doctor *doctor) {
        check_wanted_units(doctor);
        check_held_units(doctor);
        check_used_services(doctor);
        check_locks(doctor);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL,
                              "no unit that it wants has failed, and no lock was seen that stops a reload");
}

static const AppConfig *find_napping_app(const Config *config) {
        for (size_t i = 0; config && i < config->n_apps; i++)
                if (config->apps[i].nap > 0 && !config->apps[i].always_on)
                        return &config->apps[i];
        return NULL;
}

static void report_obstacle(Doctor *doctor, const char *app, PagingObstacle obstacle) {
        Buffer fix = { 0 };
        paging_write_advice(obstacle, &fix);
        doctor_report(doctor, LEVEL_WARNING, pool_adopt(&doctor->pool, buffer_steal(&fix)),
                      "app %s sleeps instead of napping, because %s", app, paging_words(obstacle)->cause);
}

/* Some obstacles show only from inside the sandbox, or only once the server has tried. */
static void ask_server(Doctor *doctor) {
        CLEANUP(survey_release) Survey survey = { 0 };
        Error ignored;
        if (survey_service(&survey, doctor->bus, doctor->name, doctor->user, &ignored) < 0)
                return;
        for (size_t i = 0; i < survey.status.n_apps; i++) {
                const AppStatus *app = &survey.status.apps[i];
                for (PagingObstacle obstacle = PAGING_NOT_DELEGATED; obstacle < PAGING_OBSTACLES; obstacle++)
                        if (app->nap_obstacle && streq(app->nap_obstacle, paging_words(obstacle)->name))
                                report_obstacle(doctor, app->name, obstacle);
        }
}

void check_nap(Doctor *doctor) {
        const AppConfig *app = find_napping_app(doctor->config);
        if (!app) {
                doctor_report(doctor, doctor->config ? LEVEL_OK : LEVEL_SKIPPED, NULL,
                              doctor->config ? "no app is set to nap" : "the config could not be read");
                return;
        }

        PagingObstacle obstacle = paging_check_host(PAGING_USUAL_NEED);
        if (obstacle != PAGING_POSSIBLE)
                report_obstacle(doctor, app->name, obstacle);
        if (!property_number(doctor, SERVICE, "Delegate", 'b'))
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_text(doctor, "lull set%s %s --nap %s", doctor->user ? " --user" : "",
                                          doctor->name, doctor_quote(doctor, format_span(app->nap).text)),
                              "app %s has NapSec=, but the unit gives lull no cgroup to page out", app->name);
        else if (property_number(doctor, SERVICE, "MemorySwapMax", 't') == 0)
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_suggest_edit(doctor, "service", "Service", "MemorySwapMax=infinity"),
                              "app %s sleeps instead of napping, because the unit has MemorySwapMax=0",
                              app->name);
        if (!doctor_has_reported(doctor))
                ask_server(doctor);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL,
                              "app %s can nap; its memory, secrets too, then goes to %s", app->name,
                              paging_is_in_memory() ? "zram" : "the swap device");
}
