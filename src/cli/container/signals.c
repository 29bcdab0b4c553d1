/* Reads from /proc and the cgroup whom a signal would reach. */
#include "cli/container/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <systemd/sd-login.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/common/pool.h"
#include "cli/common/stream.h"
#include "cli/host/cgroups.h"

bool process_shares_unit(pid_t pid) {
        CLEANUP(freep) char *own = NULL;
        CLEANUP(freep) char *its = NULL;
        return sd_pid_get_unit(0, &own) >= 0 && sd_pid_get_unit(pid, &its) >= 0 && streq(own, its);
}

static const char *read_process_file(Pool *pool, pid_t pid, const char *name) {
        Buffer text = { 0 };
        Error ignored;
        (void) file_read(pool_printf(pool, "/proc/%d/%s", pid, name), 64 * KIB, &text, &ignored);
        return pool_adopt(pool, buffer_steal(&text));
}

static bool mask_has(const char *status, const char *label, int signal) {
        static const int hexadecimal = 16;
        const char *line = strstr(status, label);
        return line && (strtoull(line + strlen(label), NULL, hexadecimal) >> (signal - 1) & 1) != 0;
}

/* During sigtimedwait(), as in tini, the signals that are awaited do not show as blocked. */
bool process_heeds(pid_t pid, int signal) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *status = read_process_file(&pool, pid, "status");
        return mask_has(status, "\nSigCgt:", signal) || mask_has(status, "\nSigBlk:", signal) ||
               strstr(read_process_file(&pool, pid, "wchan"), "sigtimedwait");
}

size_t signal_others(pid_t first, int signal) {
        CLEANUP(closep) int cgroup = cgroup_open_of_process(first);
        CLEANUP(closep) int fd = cgroup < 0 ? -1 : openat(cgroup, "cgroup.procs", O_RDONLY | O_CLOEXEC);
        CLEANUP(fclosep) FILE *list = fd < 0 ? NULL : fdopen(fd, "r");
        if (!list)
                return 0;
        (void) take_fd(&fd);

        size_t count = 0;
        char line[32];
        while (fgets(line, sizeof(line), list)) {
                uint64_t pid = 0;
                line[strcspn(line, "\n")] = '\0';
                if (parse_number(line, &pid) >= 0 && pid > 1 && (pid_t) pid != first &&
                    (pid_t) pid != getpid())
                        count += kill((pid_t) pid, signal) == 0;
        }
        return count;
}
