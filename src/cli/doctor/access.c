/* Follows the way from the proxy to the service: its account, each folder, the socket, and one request. */
#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <systemd/sd-login.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/doctor/doctor.h"
#include "cli/host/procfs.h"
#include "cli/host/sandbox.h"
#include "cli/service/installed.h"
#include "cli/service/proxy-file.h"

static bool applies(Doctor *doctor) {
        if (!doctor_has_socket_file(doctor))
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "%s is not in the file system", doctor->socket);
        else if (doctor_first_failure(doctor))
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "waits for the fix above");
        return !doctor_has_reported(doctor);
}

void check_placement(Doctor *doctor) {
        CLEANUP(strings_release) Strings folders = { 0 };
        CLEANUP(freep) char *home = NULL;
        property_strings(doctor, SERVICE, "RuntimeDirectory", "as", &folders);
        if (service_runtime_home(doctor->user, &home, &doctor->error) < 0)
                return;
        for (size_t i = 0; i < folders.count; i++) {
                const char *folder = doctor_text(doctor, "%s/%s", home, folders.items[i]);
                if (!path_is_within(doctor->socket, folder))
                        continue;
                bool deletes = streq(property_text(doctor, SERVICE, "RuntimeDirectoryPreserve"), "no");
                doctor_report(
                        doctor, LEVEL_FAILURE,
                        doctor_text(
                                doctor,
                                "keep them apart, with RuntimeDirectory=lull/%s and ListenStream=%s/%s/%s.sock, then `%s`",
                                doctor->name, home, doctor->name, doctor->name,
                                doctor_suggest_restart(doctor, "socket")),
                        "the socket is inside RuntimeDirectory=%s, so systemd %s", folders.items[i],
                        deletes ? "deletes it whenever the service stops"
                                : "gives it to the service's account at each start");
                return;
        }
        doctor_report(doctor, LEVEL_OK, NULL, "the socket is outside RuntimeDirectory=");
}

/* Whether the file is closed only because the client is not in the group that the unit names. */
static bool report_membership(Doctor *doctor, const char *path, mode_t group_access) {
        const Account *client = &doctor->client;
        struct stat status;
        gid_t gid;
        if (stat(path, &status) < 0 || group_find(doctor->socket_group, &gid) < 0 || status.st_gid != gid ||
            !(status.st_mode & group_access))
                return false;

        const char *group = doctor->socket_group, *permissions = describe_permissions(&doctor->pool, path);
        if (account_in_group(client, gid)) {
                if (client->uid != geteuid() || group_member(gid) || getegid() == gid)
                        return false;
                doctor_report(doctor, LEVEL_FAILURE, "log in again",
                              "%s joined the group %s after this login began", client->name, group);
                return true;
        }

        /* The group of root, or of the socket's owner, opens much more than this socket. */
        const char *fix = doctor_text(doctor, "usermod -aG %s %s", doctor_quote(doctor, group),
                                      doctor_quote(doctor, client->name));
        if (gid == 0 || doctor->user)
                fix = doctor_text(
                        doctor,
                        "give the socket and its folder a group that %s is in: SocketGroup= in %s.socket, and its tmpfiles.d entry",
                        client->name, doctor->name);
        doctor_report(doctor, LEVEL_FAILURE, fix, "%s is not in the group %s, which %s (%s) is open to",
                      client->name, group, path, permissions);
        return true;
}

void check_folders(Doctor *doctor) {
        if (!applies(doctor))
                return;
        const char *own = pool_parent(&doctor->pool, doctor->socket);
        const char *barrier = account_barrier(&doctor->pool, &doctor->client, doctor->socket);
        if (!barrier) {
                if (folder_check(own) < 0 && folder_check(own) != -EACCES)
                        doctor_report(doctor, LEVEL_FAILURE, doctor_suggest_restart(doctor, "socket"),
                                      "%s was deleted, and the socket with it", own);
                else
                        doctor_report(doctor, LEVEL_OK, NULL, "%s may enter every folder down to %s (%s)",
                                      doctor->client.name, own, describe_permissions(&doctor->pool, own));
                return;
        }
        if (report_membership(doctor, barrier, S_IXGRP))
                return;

        /* Only the socket's own folder is ours to reset. Any other gets one more entry, for one user. */
        struct stat status;
        const char *word = doctor_quote(doctor, barrier);
        const char *fix =
                doctor_text(doctor, "setfacl -m u:%s:x %s", doctor_quote(doctor, doctor->client.name), word);
        if (streq(barrier, own) && streq(filename_base(own), doctor->name) && stat(own, &status) == 0 &&
            !(streq(group_name(&doctor->pool, status.st_gid), doctor->socket_group) &&
              (status.st_mode & S_IXGRP)))
                fix = doctor_text(doctor, "chown %s:%s %s && chmod 0710 %s",
                                  doctor_quote(doctor, doctor->socket_user),
                                  doctor_quote(doctor, doctor->socket_group), word, word);
        doctor_report(doctor, LEVEL_FAILURE, fix, "%s may not enter the folder %s (%s)", doctor->client.name,
                      barrier, describe_permissions(&doctor->pool, barrier));
}

static void report_closed_socket(Doctor *doctor, const struct stat *status) {
        const char *word = doctor_quote(doctor, doctor->socket), *group = doctor->socket_group, *fix;
        gid_t gid = 0;
        (void) group_find(group, &gid);
        if (!(doctor->socket_mode & S_IWGRP))
                fix = doctor_suggest_edit(doctor, "socket", "Socket", "SocketMode=0660");
        else if (!account_in_group(&doctor->client, gid))
                fix = doctor_suggest_edit(
                        doctor, "socket", "Socket",
                        doctor_text(doctor, "SocketGroup=%s", group_name(&doctor->pool, doctor->client.gid)));
        else if (status->st_gid != gid)
                fix = doctor_text(doctor, "chgrp %s %s", doctor_quote(doctor, group), word);
        else if (status->st_uid == doctor->client.uid || !(status->st_mode & S_IWGRP))
                fix = doctor_text(doctor, "chmod 0660 %s", word);
        else
                fix = doctor_text(doctor, "setfacl -b %s", word);
        doctor_report(
                doctor, LEVEL_FAILURE, fix,
                "the owner and mode of the socket %s (%s) do not let %s write to it, which connecting takes",
                doctor->socket, describe_permissions(&doctor->pool, doctor->socket), doctor->client.name);
}

void check_socket(Doctor *doctor) {
        if (!applies(doctor))
                return;
        struct stat status;
        const char *restart = doctor_suggest_restart(doctor, "socket");
        if (stat(doctor->socket, &status) < 0) {
                if (errno == EACCES)
                        doctor_report(doctor, LEVEL_SKIPPED, NULL,
                                      "only root can look at %s for another user", doctor->socket);
                else
                        doctor_report(
                                doctor, LEVEL_FAILURE, restart,
                                "the socket %s is missing: it was deleted, or the unit has named it since its start",
                                doctor->socket);
        } else if (!S_ISSOCK(status.st_mode))
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "mv %s %s && %s", doctor_quote(doctor, doctor->socket),
                                          doctor_quote(doctor, doctor_text(doctor, "%s.old", doctor->socket)),
                                          restart),
                              "%s is %s, not a socket", doctor->socket,
                              S_ISDIR(status.st_mode) ? "a folder" : "a file");
        else if (account_may(&doctor->client, doctor->socket, W_OK))
                doctor_report(doctor, LEVEL_OK, NULL, "%s may connect to %s (%s)", doctor->client.name,
                              doctor->socket, describe_permissions(&doctor->pool, doctor->socket));
        else if (!report_membership(doctor, doctor->socket, S_IWGRP))
                report_closed_socket(doctor, &status);
}

static const char *const proxy_programs[] = {
        "nginx",   "openresty", "angie", "apache2", "httpd",    "caddy",
        "haproxy", "lighttpd",  "h2o",   "traefik", "varnishd",
};
static const char *const proxy_users[] = { "www-data", "nginx", "http", "apache", "caddy" };

/* Such as the Apache of a site, whose workers are lull's grandchildren. */
static bool is_an_app(const ProcessInfo *process) {
        ProcessInfo above = *process;
        for (int level = 0; level < 2 && process_read(above.parent, &above) >= 0; level++)
                if (streq(above.name, "lull"))
                        return true;
        return false;
}

static bool is_proxy(const ProcessInfo *process) {
        for (size_t i = 0; i < ELEMENTS(proxy_programs); i++)
                if (streq(process->name, proxy_programs[i]))
                        return !is_an_app(process);
        return false;
}

/* What a login leaves running is no proxy, even for a user who has no other process. */
static bool serves_login(const ProcessInfo *process) {
        return streq(process->name, "systemd") || streq(process->name, "(sd-pam)") ||
               after_prefix(process->name, "dbus-");
}

static bool try_client(Doctor *doctor, const char *user) {
        Error ignored;
        return account_find(&doctor->pool, user, &doctor->client, &ignored) >= 0 && doctor->client.uid != 0;
}

/* With `gid`, only one whose account is in that group. */
static bool try_running_proxy(Doctor *doctor, const Processes *processes, const gid_t *gid) {
        for (const ProcessInfo *process = processes->items; process < processes->items + processes->count;
             process++) {
                Account worker;
                if (is_proxy(process) && account_of_process(&doctor->pool, process->pid, &worker) >= 0 &&
                    try_client(doctor, worker.name) && (!gid || account_in_group(&doctor->client, *gid)))
                        return true;
        }
        return false;
}

int doctor_choose_client(Doctor *doctor, const char *user, Error *error) {
        if (user || doctor->user)
                return account_find(&doctor->pool, user ? user : doctor_text(doctor, "%u", geteuid()),
                                    &doctor->client, error);

        CLEANUP(processes_release) Processes processes = { 0 };
        gid_t gid = 0;
        (void) processes_read(&processes);
        (void) group_find(doctor->socket_group, &gid);
        if (try_running_proxy(doctor, &processes, &gid) || try_running_proxy(doctor, &processes, NULL) ||
            try_client(doctor, doctor->socket_group))
                return 0;

        const struct group *group = getgrgid(gid);
        if (gid != 0 && group && group->gr_mem[0] &&
            try_client(doctor, doctor_text(doctor, "%s", group->gr_mem[0])))
                return 0;
        for (size_t i = 0; i < ELEMENTS(proxy_users); i++)
                if (try_client(doctor, proxy_users[i]))
                        return 0;
        return error_set(error, -ESRCH, "cannot tell which user the proxy has; give it with --as");
}

static const char *suggest_restart(Doctor *doctor, const ProcessInfo *process) {
        CLEANUP(freep) char *unit = NULL;
        if (sd_pid_get_unit(process->pid, &unit) >= 0 && strstr(unit, ".service") &&
            !after_prefix(unit, "user@"))
                return doctor_text(doctor, "systemctl restart %s", doctor_quote(doctor, unit));
        return doctor_text(doctor, "restart %s", process->name);
}

/* Returns false after it has reported why the process is kept out. */
static bool check_process(Doctor *doctor, const ProcessInfo *process, const Account *worker) {
        const char *barrier = account_barrier(&doctor->pool, worker, doctor->socket);
        struct stat status;
        if ((barrier || !account_may(worker, doctor->socket, W_OK)) &&
            stat(barrier ? barrier : doctor->socket, &status) == 0) {
                doctor_report(doctor, LEVEL_FAILURE, suggest_restart(doctor, process),
                              "the running %s (pid %d) lacks the group %s: it started before %s joined it",
                              process->name, process->pid, group_name(&doctor->pool, status.st_gid),
                              worker->name);
                return false;
        }

        /* Links such as /var/run would lead out of the process's view, back into ours. */
        const char *root = doctor_text(doctor, "/proc/%d/root", process->pid);
        if (is_proxy(process) && access(root, F_OK) == 0 &&
            stat(doctor_text(doctor, "%s%s", root, pool_real_path(&doctor->pool, doctor->socket)), &status) <
                    0 &&
            access(root, F_OK) == 0) {
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "mount %s into the proxy's sandbox or container, and %s",
                                          pool_parent(&doctor->pool, doctor->socket),
                                          suggest_restart(doctor, process)),
                              "the running %s (pid %d) has its own view of the file system, without %s",
                              process->name, process->pid, doctor->socket);
                return false;
        }
        return true;
}

/* Returns whether the client has any such process. */
static bool check_processes(Doctor *doctor, const Processes *processes, bool known_proxies) {
        const ProcessInfo *seen = NULL;
        for (const ProcessInfo *process = processes->items; process < processes->items + processes->count;
             process++) {
                Account worker;
                if (is_proxy(process) != known_proxies || process->pid == getpid() || serves_login(process) ||
                    account_of_process(&doctor->pool, process->pid, &worker) < 0 ||
                    worker.uid != doctor->client.uid)
                        continue;
                seen = process;
                if (known_proxies)
                        doctor->proxy_pid = process->pid;
                if (!check_process(doctor, process, &worker))
                        return true;
        }
        if (seen)
                doctor_report(doctor, LEVEL_OK, NULL, "the running %s (pid %d) may connect too", seen->name,
                              seen->pid);
        return seen != NULL;
}

void check_proxy(Doctor *doctor) {
        CLEANUP(processes_release) Processes processes = { 0 };
        if (doctor_first_failure(doctor))
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "waits for the fix above");
        else if (!doctor_has_socket_file(doctor) || access(doctor->socket, F_OK) < 0 ||
                 processes_read(&processes) < 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              "there is no socket file to try the proxy's groups on");
        else if (!check_processes(doctor, &processes, true) &&
                 (doctor->client.uid == geteuid() || !check_processes(doctor, &processes, false)))
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "no proxy runs as %s", doctor->client.name);
}

/* A listener carries the process that made it. */
static bool find_usurper(Doctor *doctor, ProcessInfo *process) {
        struct ucred maker;
        return doctor_has_socket_file(doctor) &&
               getsockopt(doctor->probe.fd, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){ sizeof(maker) }) ==
                       0 &&
               maker.pid > 1 && (uint64_t) maker.pid != property_number(doctor, SERVICE, "MainPID", 'u') &&
               process_read(maker.pid, process) >= 0 && !streq(process->name, "systemd");
}

static void report_refusal(Doctor *doctor, int code) {
        if (code == -ECONNREFUSED)
                doctor_report(doctor, LEVEL_FAILURE, doctor_suggest_restart(doctor, "socket"),
                              "the socket %s is stale: the file is there, but nothing listens behind it",
                              doctor->socket);
        else if (code == -EAGAIN)
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "see what holds the service up with `%s status %s.service`",
                                          doctor->systemctl, doctor->name),
                              "the socket's backlog is full, because nobody accepts");
        else
                doctor_report(doctor, LEVEL_FAILURE, NULL, "%s cannot connect to %s: %s", doctor->client.name,
                              doctor->socket, strerror(-code));
}

void check_listener(Doctor *doctor) {
        ServiceProbe *probe = &doctor->probe;
        ProcessInfo usurper;
        Error error;
        if (doctor_first_failure(doctor)) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "waits for the fix above");
                return;
        }
        if (address_parse(doctor->socket, &probe->address, &error) < 0) {
                doctor_report(doctor, LEVEL_FAILURE, NULL, "%s", error.text);
                return;
        }

        int r = probe_connect(probe, &doctor->client);
        if (r == -EPERM && geteuid() != 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "only root can connect as %s",
                              doctor->client.name);
        else if (r < 0)
                report_refusal(doctor, r);
        else if (find_usurper(doctor, &usurper))
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "stop that process, then `%s`",
                                          doctor_suggest_restart(doctor, "socket")),
                              "%s (pid %d) has replaced the socket %s with its own", usurper.name,
                              usurper.pid, doctor->socket);
        else {
                doctor_report(doctor, LEVEL_OK, NULL, "%s is connected to the listener of %s.socket",
                              doctor->client.name, doctor->name);
                return;
        }
        probe_release(probe);
}

static const RouteConfig *find_top_route(const Doctor *doctor) {
        return doctor->config ? config_find_route(doctor->config, "/") : NULL;
}

/* What a reload would ask for: the ReadyPath= of the app at the top, if there is one. */
static const char *choose_path(const Doctor *doctor) {
        const RouteConfig *route = find_top_route(doctor);
        return route && route->app && route->app->ready_path ? route->app->ready_path : "/";
}

void check_request(Doctor *doctor) {
        ServiceProbe *probe = &doctor->probe;
        const char *path = choose_path(doctor);
        const RouteConfig *route = find_top_route(doctor);
        const char *journal = doctor_text(doctor, "journalctl%s -u %s.service", doctor->user ? " --user" : "",
                                          doctor->name);
        probe->host = installed_host(&doctor->pool, doctor->name, doctor->user);
        probe->folder = route && route->app ? route->app->working_directory : NULL;
        Error error;
        if (probe->fd < 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "needs a connection");
        else if (probe_ask(probe, path, &error) < 0) {
                doctor_blame_suspects(doctor);
                doctor_report(doctor, LEVEL_FAILURE,
                              doctor_text(doctor, "correct that; `%s` has the rest", journal), "%s",
                              error.text);
        } else if (probe->status == 403 && route && !route->app) /* an app may mean it */
                doctor_report(
                        doctor, LEVEL_WARNING,
                        doctor_text(doctor, "let the service read the page; `%s` names its Root=", journal),
                        "GET %s was answered 403", path);
        else
                doctor_report(doctor, LEVEL_OK, NULL, "GET %s was answered %d in %s", path, probe->status,
                              describe_span(probe->took).text);
}

static void check_mode(Doctor *doctor, const char *path, mode_t unwanted, const char *wanted,
                       const char *consequence) {
        struct stat status;
        if (stat(path, &status) == 0 && (status.st_mode & unwanted))
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_text(doctor, "chmod %s %s", wanted, doctor_quote(doctor, path)),
                              "%s (%s) is wider than needed: %s", path,
                              describe_permissions(&doctor->pool, path), consequence);
}

static void check_socket_file(Doctor *doctor) {
        const char *folder = pool_parent(&doctor->pool, doctor->socket),
                   *open_to_all = "whoever reaches it can connect";
        if (doctor->socket_mode & S_IWOTH)
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_suggest_edit(doctor, "socket", "Socket", "SocketMode=0660"),
                              "SocketMode=%04o is wider than needed: %s", doctor->socket_mode, open_to_all);
        else
                check_mode(doctor, doctor->socket, S_IWOTH, "0660", open_to_all);

        /* A shared folder, such as /run, is not ours to narrow. */
        if (!streq(filename_base(folder), doctor->name))
                return;
        size_t before = doctor->n_findings;
        check_mode(doctor, folder, S_IWGRP | S_IWOTH, "0710", "others can replace the socket");
        if (doctor->n_findings == before)
                check_mode(doctor, folder, S_IXOTH, "0710", "every user can enter it");
}

static void check_other_listeners(Doctor *doctor) {
        CLEANUP(strings_release) Strings listeners = { 0 };
        property_strings(doctor, SOCKET, "Listen", "a(ss)", &listeners);
        for (size_t i = 1; i < listeners.count; i += 2) {
                const char *address = listeners.items[i];
                bool local = after_prefix(address, "127.") || after_prefix(address, "[::1]");
                if (address[0] != '/' && address[0] != '@')
                        doctor_report(doctor, LEVEL_WARNING,
                                      "if only the proxy should connect, keep to a ListenStream= with a path",
                                      "the listener %s has no owner or mode: %s can connect", address,
                                      local ? "every local user" : "the whole network");
        }
}

void check_exposure(Doctor *doctor) {
        if (doctor_has_socket_file(doctor))
                check_socket_file(doctor);
        check_other_listeners(doctor);
        if (doctor->config_path)
                check_mode(doctor, doctor->config_path, S_IWOTH, "o-w",
                           "every user can choose what the service runs");

        if (doctor_has_reported(doctor))
                return;
        if (doctor_has_socket_file(doctor) && access(doctor->socket, F_OK) < 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "cannot look at %s: %m", doctor->socket);
        else
                doctor_report(doctor, LEVEL_OK, NULL, "no permission is wider than needed");
}

static bool site_answers_to(const Strings *hosts, const char *domain) {
        for (size_t i = 0; i < hosts->count; i++)
                if (fnmatch(hosts->items[i], domain, FNM_CASEFOLD) == 0)
                        return true;
        return false;
}

static const char *join_words(Doctor *doctor, const Strings *words) {
        const char *text = words->count > 0 ? words->items[0] : "no name";
        for (size_t i = 1; i < words->count; i++)
                text = doctor_text(doctor, "%s, %s", text, words->items[i]);
        return text;
}

/* nginx and Apache start new workers when they reload. 0 if none of them runs; Caddy keeps its process. */
static Usec find_last_reload(void) {
        CLEANUP(processes_release) Processes processes = { 0 };
        uint64_t ticks = 0;
        (void) processes_read(&processes);
        for (size_t i = 0; i < processes.count; i++) {
                const char *name = processes.items[i].name;
                if (streq(name, "nginx") || streq(name, "apache2") || streq(name, "httpd"))
                        ticks = MAX(ticks, processes.items[i].started + 1);
        }
        Usec boot = clock_now(CLOCK_REALTIME) - clock_now(CLOCK_BOOTTIME);
        return ticks > 0 ? boot + ticks * (SECOND / (Usec) sysconf(_SC_CLK_TCK)) : 0;
}

static void check_reloaded(Doctor *doctor, const Proxy *proxy, const Strings *paths) {
        Usec reloaded = proxy->kind == PROXY_CADDY ? 0 : find_last_reload();
        for (size_t i = 0; i < paths->count && reloaded > 0; i++) {
                struct stat status;
                if (stat(paths->items[i], &status) == 0 && usec_from_timespec(status.st_mtim) > reloaded)
                        doctor_report(doctor, LEVEL_WARNING, doctor_text(doctor, "reload %s", proxy->name),
                                      "%s has changed since %s read it", paths->items[i], proxy->name);
        }
}

static void compare_names(Doctor *doctor, const ProxySetup *setup, const Strings *paths,
                          const Strings *hosts) {
        const char *scope = doctor->user ? " --user" : "";
        const char *fix = doctor_text(doctor, "add the name there; `lull proxy%s %s` prints the lines", scope,
                                      doctor->name);
        if (setup->file) {
                fix = doctor_text(doctor, "lull set%s %s", scope, doctor->name);
                for (size_t i = 0; i < setup->domains.count; i++)
                        fix = doctor_text(doctor, "%s --domain %s", fix,
                                          doctor_quote(doctor, setup->domains.items[i]));
        }

        /* A pattern, or a site that takes every name, may cover it all the same. */
        Level level = hosts->count > 0 ? LEVEL_FAILURE : LEVEL_WARNING;
        for (size_t i = 0; i < hosts->count; i++)
                if (!domain_is_valid(hosts->items[i]))
                        level = LEVEL_WARNING;

        for (size_t i = 0; i < setup->domains.count; i++)
                if (!site_answers_to(hosts, setup->domains.items[i]))
                        doctor_report(doctor, level, fix,
                                      "the service has --domain %s, but its site in %s has %s",
                                      setup->domains.items[i], join_words(doctor, paths),
                                      join_words(doctor, hosts));
}

static void check_rivals(Doctor *doctor, const Layout *layout, const ProxySetup *setup) {
        const char *name;
        for (size_t i = 0; (name = proxy_site_name(layout, &setup->domains, i)); i++) {
                const char *rival = proxy_files_find_rival(layout, setup->proxy, name);
                if (rival)
                        doctor_report(doctor, LEVEL_WARNING, "take the name from one of the two sites",
                                      "another site in %s has the name %s too, and may get its requests",
                                      rival, name);
        }
}

void check_names(Doctor *doctor) {
        Layout layout = { .pool = &doctor->pool, .name = doctor->name, .user = doctor->user };
        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        Error ignored;
        if (layout_resolve(&layout, &ignored) < 0 || plan_load(&plan, &ignored) < 0) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "the service's flags are not known");
                return;
        }

        CLEANUP(strings_release) Strings paths = { 0 }, hosts = { 0 };
        const ProxySetup setup = plan_proxy_setup(&plan);
        proxy_files_find(&layout, &setup, &paths, &hosts);
        if (paths.count > 0) {
                compare_names(doctor, &setup, &paths, &hosts);
                check_rivals(doctor, &layout, &setup);
                check_reloaded(doctor, setup.proxy, &paths);
        } else if (setup.file && (access(setup.file, R_OK) == 0 || errno == ENOENT))
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_text(doctor, "`lull proxy%s %s` prints the lines for it",
                                          doctor->user ? " --user" : "", doctor->name),
                              "the --proxy-file %s has no site of the service", setup.file);
        else
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              "no site of the service is in the proxies' usual folders");
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "its site in %s has %s", join_words(doctor, &paths),
                              join_words(doctor, &hosts));
}
