/* Divides a delegated cgroup, and reads the figures of its parts. */
#include "sys/cgroup.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"

#define SERVER_CGROUP "server"
#define KERNEL_FILE_MAX MIB
/* A process that forks while the others are being moved leaves its child behind. */
#define MOVE_ROUNDS_MAX 4

static char delegated[PATH_MAX];

static int join_path(char path[PATH_MAX], const char *folder, const char *file) {
        return snprintf(path, PATH_MAX, "%s/%s", folder, file) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int read_text(const char *folder, const char *file, Buffer *text) {
        char path[PATH_MAX];
        Error unused;
        int r = join_path(path, folder, file);
        return r < 0 ? r : file_read(path, KERNEL_FILE_MAX, text, &unused);
}

static int write_text(const char *folder, const char *file, const char *text, size_t length) {
        char path[PATH_MAX];
        int r = join_path(path, folder, file);
        if (r < 0)
                return r;
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
        return fd < 0 || write(fd, text, length) < 0 ? negative_errno() : 0;
}

static const char *next_line(const char *line) {
        const char *end = strchrnul(line, '\n');
        return *end ? end + 1 : end;
}

int kernel_read_number(const char *folder, const char *file, const char *label, uint64_t *number) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = read_text(folder, file, &text);
        if (r < 0)
                return r;
        for (const char *line = buffer_data(&text); *line; line = next_line(line)) {
                const char *rest = after_prefix(line, label);
                if (rest && isdigit((unsigned char) rest[strspn(rest, " \t")])) {
                        *number = strtoull(rest, NULL, 10);
                        return 0;
                }
        }
        return -ENODATA;
}

bool cgroup_has_memory_controller(const char *folder) {
        CLEANUP(buffer_release) Buffer names = { 0 };
        if (read_text(folder, "cgroup.controllers", &names) < 0)
                return false;
        CLEANUP(freep) char *list = buffer_steal(&names);
        for (char *rest = list; rest;)
                if (streq(strsep(&rest, " \n"), "memory"))
                        return true;
        return false;
}

static int find_own_folder(char folder[PATH_MAX]) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = read_text("/proc/self", "cgroup", &text);
        if (r < 0)
                return r;
        CLEANUP(freep) char *lines = buffer_steal(&text);
        for (char *rest = lines; rest;) {
                const char *path = after_prefix(strsep(&rest, "\n"), "0::/");
                if (!path)
                        continue;
                r = join_path(folder, CGROUP_TOP, path);

                /* Under `lull run`, an earlier server has moved this one's parent. */
                const char *suffix = strrchr(folder, '.');
                if (r >= 0 && suffix && streq(suffix, ".service/" SERVER_CGROUP))
                        *strrchr(folder, '/') = '\0';
                return r;
        }
        return -ENODATA;
}

/* systemd gives the folder to a service's account only for Delegate=, and never the slice above it. */
static bool is_delegated(const char *folder) {
        const char *mark = getenv(CGROUP_DELEGATED_VARIABLE);
        if (mark)
                return streq(mark, "1");
        char above[PATH_MAX];
        struct stat own, parent;
        return join_path(above, folder, "..") >= 0 && stat(folder, &own) == 0 && stat(above, &parent) == 0 &&
               own.st_uid == geteuid() && parent.st_uid != geteuid();
}

static int make_folder(const char *path) {
        return mkdir(path, 0755) < 0 && errno != EEXIST ? negative_errno() : 0;
}

/* Apps that were started before anyone asked for a nap go along. */
static int move_processes(const char *from, const char *to) {
        CLEANUP(buffer_release) Buffer pids = { 0 };
        int r = read_text(from, "cgroup.procs", &pids);
        for (const char *pid = buffer_data(&pids); *pid && r >= 0; pid = next_line(pid)) {
                r = write_text(to, "cgroup.procs", pid, strcspn(pid, "\n"));
                r = r == -ESRCH ? 0 : r;
        }
        return r;
}

/* A cgroup can pass a controller on only while it has no process of its own. */
static int divide(const char *folder) {
        static const char enable[] = "+memory";
        char server[PATH_MAX];
        int r = join_path(server, folder, SERVER_CGROUP);
        if (r >= 0)
                r = make_folder(server);
        if (r < 0)
                return r;
        r = -EBUSY;
        for (int round = 0; round < MOVE_ROUNDS_MAX && r == -EBUSY; round++) {
                r = move_processes(folder, server);
                if (r >= 0)
                        r = write_text(folder, "cgroup.subtree_control", enable, strlen(enable));
        }
        return r;
}

/* It is tried once: after a failure half way, this process would take its new cgroup for the delegated one.
 */
static int take_delegated(Error *error) {
        static int result = 1;
        if (result == 1 && (find_own_folder(delegated) < 0 || !is_delegated(delegated) ||
                            !cgroup_has_memory_controller(delegated)))
                result = -EUNATCH;
        if (result == 1)
                result = divide(delegated);
        return result < 0 ? error_set(error, result, "cannot divide %s: %m", delegated) : 0;
}

int cgroup_make_for_app(const char *name, char **folder, Error *error) {
        int r = take_delegated(error);
        if (r < 0)
                return r;
        CLEANUP(buffer_release) Buffer path = { 0 };
        buffer_printf(&path, "%s/app-%s", delegated, name);
        r = buffer_error(&path) < 0 ? -ENOMEM : make_folder(buffer_data(&path));
        if (r < 0)
                return error_set(error, r, "cannot make a folder in %s: %m", delegated);
        *folder = buffer_steal(&path);
        return 0;
}

const char *cgroup_find_top(void) {
        return access(CGROUP_TOP "/unified", F_OK) == 0 ? CGROUP_TOP "/unified" : CGROUP_TOP;
}
