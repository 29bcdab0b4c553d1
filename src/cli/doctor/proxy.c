/* Finds the proxy among the processes, and checks that it has what its account has been given. */
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <systemd/sd-login.h>

#include "cli/doctor/checks.h"
#include "cli/host/procfs.h"

static const char *const proxy_programs[] = {
        "nginx",   "openresty", "angie", "apache2", "httpd",    "caddy",
        "haproxy", "lighttpd",  "h2o",   "traefik", "varnishd",
};
static const char *const proxy_users[] = { "www-data", "nginx", "http", "apache", "caddy" };

static bool is_proxy(const ProcessInfo *process) {
        for (size_t i = 0; i < ELEMENTS(proxy_programs); i++)
                if (streq(process->name, proxy_programs[i]))
                        return true;
        return false;
}

/* What a login leaves running is no proxy, even for a user who has no other process. */
static bool serves_login(const ProcessInfo *process) {
        return streq(process->name, "systemd") || streq(process->name, "(sd-pam)") ||
               after_prefix(process->name, "dbus-");
}

static bool try_client(Exam *exam, const char *user) {
        Error ignored;
        return account_find(&exam->pool, user, &exam->client, &ignored) >= 0 && exam->client.uid != 0;
}

/* With `gid`, only one whose account is in that group. */
static bool try_running_proxy(Exam *exam, const Processes *processes, const gid_t *gid) {
        for (const ProcessInfo *process = processes->items; process < processes->items + processes->count;
             process++) {
                Account worker;
                if (is_proxy(process) && account_of_process(&exam->pool, process->pid, &worker) >= 0 &&
                    try_client(exam, worker.name) && (!gid || account_in_group(&exam->client, *gid)))
                        return true;
        }
        return false;
}

int exam_choose_client(Exam *exam, const char *user, Error *error) {
        if (user || exam->user)
                return account_find(&exam->pool, user ? user : exam_text(exam, "%u", geteuid()),
                                    &exam->client, error);

        CLEANUP(processes_release) Processes processes = { 0 };
        gid_t gid = 0;
        (void) processes_read(&processes);
        (void) group_find(exam->socket_group, &gid);
        if (try_running_proxy(exam, &processes, &gid) || try_running_proxy(exam, &processes, NULL) ||
            try_client(exam, exam->socket_group))
                return 0;

        const struct group *group = getgrgid(gid);
        if (gid != 0 && group && group->gr_mem[0] &&
            try_client(exam, exam_text(exam, "%s", group->gr_mem[0])))
                return 0;
        for (size_t i = 0; i < ELEMENTS(proxy_users); i++)
                if (try_client(exam, proxy_users[i]))
                        return 0;
        return error_set(error, -ESRCH, "cannot tell which user the proxy has; give it with --as");
}

static const char *suggest_restart(Exam *exam, const ProcessInfo *process) {
        CLEANUP(freep) char *unit = NULL;
        if (sd_pid_get_unit(process->pid, &unit) >= 0 && strstr(unit, ".service") &&
            !after_prefix(unit, "user@"))
                return exam_text(exam, "systemctl restart %s", exam_quote(exam, unit));
        return exam_text(exam, "restart %s", process->name);
}

/* Returns false after it has reported why the process is kept out. */
static bool check_process(Exam *exam, const ProcessInfo *process, const Account *worker) {
        const char *barrier = account_barrier(&exam->pool, worker, exam->socket);
        struct stat status;
        if ((barrier || !account_may(worker, exam->socket, W_OK)) &&
            stat(barrier ? barrier : exam->socket, &status) == 0) {
                exam_report(exam, LEVEL_FAILURE, suggest_restart(exam, process),
                            "the running %s (pid %d) lacks the group %s: it started before %s joined it",
                            process->name, process->pid, group_name(&exam->pool, status.st_gid),
                            worker->name);
                return false;
        }

        /* Links such as /var/run would lead out of the process's view, back into ours. */
        const char *root = exam_text(exam, "/proc/%d/root", process->pid);
        if (is_proxy(process) && access(root, F_OK) == 0 &&
            stat(exam_text(exam, "%s%s", root, pool_real_path(&exam->pool, exam->socket)), &status) < 0 &&
            access(root, F_OK) == 0) {
                exam_report(exam, LEVEL_FAILURE,
                            exam_text(exam, "mount %s into the proxy's sandbox or container, and %s",
                                      pool_parent(&exam->pool, exam->socket), suggest_restart(exam, process)),
                            "the running %s (pid %d) has its own view of the file system, without %s",
                            process->name, process->pid, exam->socket);
                return false;
        }
        return true;
}

/* Returns whether the client has any such process. */
static bool check_processes(Exam *exam, const Processes *processes, bool known_proxies) {
        const ProcessInfo *seen = NULL;
        for (const ProcessInfo *process = processes->items; process < processes->items + processes->count;
             process++) {
                Account worker;
                if (is_proxy(process) != known_proxies || process->pid == getpid() || serves_login(process) ||
                    account_of_process(&exam->pool, process->pid, &worker) < 0 ||
                    worker.uid != exam->client.uid)
                        continue;
                seen = process;
                if (known_proxies)
                        exam->proxy_pid = process->pid;
                if (!check_process(exam, process, &worker))
                        return true;
        }
        if (seen)
                exam_report(exam, LEVEL_OK, NULL, "the running %s (pid %d) may connect too", seen->name,
                            seen->pid);
        return seen != NULL;
}

void check_proxy(Exam *exam) {
        CLEANUP(processes_release) Processes processes = { 0 };
        if (exam_first_failure(exam))
                exam_report(exam, LEVEL_SKIPPED, NULL, "waits for the fix above");
        else if (!exam_has_socket_file(exam) || access(exam->socket, F_OK) < 0 ||
                 processes_read(&processes) < 0)
                exam_report(exam, LEVEL_SKIPPED, NULL,
                            "there is no socket file to try the proxy's groups on");
        else if (!check_processes(exam, &processes, true) &&
                 (exam->client.uid == geteuid() || !check_processes(exam, &processes, false)))
                exam_report(exam, LEVEL_SKIPPED, NULL, "no proxy runs as %s", exam->client.name);
}
