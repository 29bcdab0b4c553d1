/* Reads the files of /proc that show which processes make up a server. */
#include "cli/host/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "base/value.h"
#include "cli/common/stream.h"

enum {
        /* Numbered as in proc(5). */
        STAT_STATE = 3,
        STAT_PARENT = 4,
        STAT_STARTED = 22,
        STAT_STACK = 28,

        SOCKET_FLAG_LISTENING = 0x10000,
};

static FILE *process_open(pid_t pid, const char *name) {
        char path[64];
        snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
        return fopen(path, "re");
}

static uint64_t stat_number(const char *state, int field) {
        for (int i = STAT_STATE; i < field && state; i++)
                state = strchr(state + 1, ' ');
        return state ? strtoull(state, NULL, 10) : 0;
}

int process_read(pid_t pid, ProcessInfo *process) {
        CLEANUP(fclosep) FILE *file = process_open(pid, "stat");
        if (!file)
                return errno == ENOENT ? -ESRCH : negative_errno();
        char line[1024] = "";
        if (fread(line, 1, sizeof(line) - 1, file) == 0)
                return -ESRCH;

        /* The name stands in parentheses and may hold some itself. */
        const char *name = strchr(line, '('), *name_end = strrchr(line, ')');
        if (!name || !name_end || name_end[1] != ' ')
                return -EBADMSG;
        const char *state = name_end + 2;
        if (*state == 'Z' || *state == 'X')
                return -ESRCH;

        *process = (ProcessInfo){
                .pid = pid,
                .parent = (pid_t) stat_number(state, STAT_PARENT),
                .started = stat_number(state, STAT_STARTED),
                .stack = stat_number(state, STAT_STACK),
        };
        snprintf(process->name, sizeof(process->name), "%.*s", (int) (name_end - name - 1), name + 1);
        return 0;
}

uint64_t process_work(pid_t pid) {
        clockid_t clock;
        struct timespec time;
        if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
                return 0;
        return (uint64_t) time.tv_sec * SECOND * 1000 + (uint64_t) time.tv_nsec;
}

bool process_holds_socket(pid_t pid, uint64_t inode) {
        char path[64], wanted[64];
        snprintf(path, sizeof(path), "/proc/%d/fd", pid);
        snprintf(wanted, sizeof(wanted), "socket:[%" PRIu64 "]", inode);

        CLEANUP(closedirp) DIR *folder = opendir(path);
        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
                char target[sizeof(wanted)] = "";
                if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0 &&
                    streq(target, wanted))
                        return true;
        }
        return false;
}

bool process_maps_file(pid_t pid, const char *part_of_name) {
        CLEANUP(fclosep) FILE *file = process_open(pid, "maps");
        for (char line[PATH_MAX]; file && fgets(line, sizeof(line), file);)
                if (strstr(line, part_of_name))
                        return true;
        return false;
}

int processes_read(Processes *all) {
        CLEANUP(closedirp) DIR *folder = opendir("/proc");
        if (!folder)
                return negative_errno();

        CLEANUP(freep) ProcessInfo *items = NULL;
        size_t count = 0;
        for (const struct dirent *entry; (entry = readdir(folder));) {
                uint64_t pid;
                ProcessInfo process;
                if (parse_number(entry->d_name, &pid) < 0 || process_read((pid_t) pid, &process) < 0)
                        continue;
                ProcessInfo *grown = reallocarray(items, count + 1, sizeof(ProcessInfo));
                if (!grown)
                        return -ENOMEM;
                items = grown;
                items[count++] = process;
        }
        *all = (Processes){ .items = TAKE(items), .count = count };
        return 0;
}

ProcessInfo *processes_find(const Processes *processes, pid_t pid) {
        for (size_t i = 0; i < processes->count; i++)
                if (processes->items[i].pid == pid)
                        return &processes->items[i];
        return NULL;
}

void processes_keep_marked(Processes *processes) {
        size_t kept = 0;
        for (size_t i = 0; i < processes->count; i++)
                if (processes->items[i].marked)
                        processes->items[kept++] = processes->items[i];
        processes->count = kept;
}

void processes_release(Processes *processes) {
        free(processes->items);
        *processes = (Processes){ 0 };
}

/* A line is "Num: RefCount Protocol Flags Type State Inode Path". */
static bool unix_listener_parse(char *line, int type, UnixListener *listener) {
        enum {
                FLAGS = 3,
                TYPE,
                STATE,
                INODE,
                N_COLUMNS
        };
        char *columns[N_COLUMNS], *rest = NULL;
        for (int i = 0; i < N_COLUMNS; i++) {
                columns[i] = strtok_r(i == 0 ? line : NULL, " \n", &rest);
                if (!columns[i])
                        return false;
        }
        snprintf(listener->name, sizeof(listener->name), "%.*s", (int) strcspn(rest, "\n"), rest);
        return (strtol(columns[FLAGS], NULL, 16) & SOCKET_FLAG_LISTENING) &&
               strtol(columns[TYPE], NULL, 16) == type && listener->name[0] != '\0' &&
               parse_number(columns[INODE], &listener->inode) == 0;
}

bool unix_listener_find(pid_t pid, int type,
                        bool (*matches)(const UnixListener *listener, const void *userdata),
                        const void *userdata, UnixListener *found) {
        CLEANUP(fclosep) FILE *file = process_open(pid, "net/unix");
        for (char line[512]; file && fgets(line, sizeof(line), file);) {
                UnixListener listener;
                if (unix_listener_parse(line, type, &listener) && matches(&listener, userdata)) {
                        *found = listener;
                        return true;
                }
        }
        return false;
}
