/* Reads processes and their children from /proc. */
#include "sys/process-tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "base/filesystem.h"

enum {
        PATH_SIZE = 64,
        DEPTH_MAX = 64,
        FLAG_FORKED_WITHOUT_EXEC = 0x40, /* the kernel's PF_FORKNOEXEC */
};

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
        STAT_STATE = 3,
        STAT_GROUP = 5,
        STAT_FLAGS = 9,
        STAT_CHILDREN_USER_TIME = 16,
        STAT_CHILDREN_SYSTEM_TIME = 17,
        STAT_START_TIME = 22,
        STAT_CAUGHT_SIGNALS = 34,
};

static PRINTF(2, 3) int proc_read(Buffer *text, const char *format, ...) {
        char path[PATH_SIZE];
        Error unused;
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(path, sizeof(path), format, arguments);
        va_end(arguments);
        return file_read(path, MIB, text, &unused);
}

static DIR *proc_open_folder(pid_t pid, const char *name) {
        char path[PATH_SIZE];
        (void) snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
        return opendir(path);
}

static Usec ticks_to_usec(uint64_t ticks) {
        return ticks * SECOND / (Usec) sysconf(_SC_CLK_TCK);
}

int process_stat_read(pid_t pid, ProcessStat *process) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = proc_read(&text, "/proc/%d/stat", pid);
        if (r < 0)
                return r;

        /* The name may hold blanks and brackets itself. */
        const char *name = strchr(buffer_data(&text), '(');
        const char *name_end = strrchr(buffer_data(&text), ')');
        if (!name || !name_end || strlen(name_end) < strlen(") S"))
                return -EBADMSG;
        char state = name_end[strlen(") ")];
        uint64_t fields[STAT_CAUGHT_SIGNALS + 1] = { 0 };
        char *rest = (char *) name_end + strlen(") S");
        for (size_t i = STAT_STATE + 1; i < ELEMENTS(fields); i++)
                fields[i] = strtoull(rest, &rest, 10);

        *process = (ProcessStat){
                .pid = pid,
                .group = (pid_t) fields[STAT_GROUP],
                .frozen = state == 'T' || state == 't',
                .zombie = state == 'Z',
                .is_copy = fields[STAT_FLAGS] & FLAG_FORKED_WITHOUT_EXEC,
                .catches_sigterm = fields[STAT_CAUGHT_SIGNALS] & 1U << (SIGTERM - 1),
                .born_at = ticks_to_usec(fields[STAT_START_TIME]),
                .children_cpu =
                        ticks_to_usec(fields[STAT_CHILDREN_USER_TIME] + fields[STAT_CHILDREN_SYSTEM_TIME]),
        };
        (void) snprintf(process->name, sizeof(process->name), "%.*s", (int) (name_end - name - 1), name + 1);
        return 0;
}

/* Takes the next pid from a list of children. Returns 0 at its end. */
static pid_t take_pid(const char **list) {
        char *rest = NULL;
        pid_t pid = (pid_t) strtol(*list, &rest, 10);
        *list = rest;
        return pid;
}

/* The kernel lists children by the thread that forked them. */
static void read_children(pid_t pid, Buffer *list) {
        DIR *threads = proc_open_folder(pid, "task");
        if (!threads)
                return;
        for (const struct dirent *thread; (thread = readdir(threads));)
                if (thread->d_name[0] != '.')
                        (void) proc_read(list, "/proc/%d/task/%s/children", pid, thread->d_name);
        (void) closedir(threads);
}

static void walk(pid_t pid, const ProcessStat *parent, unsigned depth, ProcessVisitor visit, void *userdata) {
        ProcessStat process;
        if (depth == DEPTH_MAX || process_stat_read(pid, &process) < 0)
                return;
        visit(&process, parent, userdata);

        CLEANUP(buffer_release) Buffer children = { 0 };
        read_children(pid, &children);
        const char *list = buffer_data(&children);
        for (pid_t child; (child = take_pid(&list)) > 0;)
                walk(child, &process, depth + 1, visit, userdata);
}

void process_tree_walk(pid_t root, ProcessVisitor visit, void *userdata) {
        walk(root, NULL, 0, visit, userdata);
}

void own_children_walk(void (*visit)(pid_t pid, void *userdata), void *userdata) {
        CLEANUP(buffer_release) Buffer children = { 0 };
        (void) proc_read(&children, "/proc/thread-self/children");
        const char *list = buffer_data(&children);
        for (pid_t child; (child = take_pid(&list)) > 0;)
                visit(child, userdata);
}

uint64_t process_read_private_size(pid_t pid) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        if (proc_read(&text, "/proc/%d/statm", pid) < 0)
                return 0;
        char *rest = strchrnul(buffer_data(&text), ' ');
        uint64_t resident = strtoull(rest, &rest, 10);
        uint64_t shared = strtoull(rest, NULL, 10);
        return (resident - MIN(resident, shared)) * (uint64_t) sysconf(_SC_PAGESIZE);
}

uint64_t process_read_lock_limit(pid_t pid) {
        static const char label[] = "Max file locks";
        CLEANUP(buffer_release) Buffer limits = { 0 };
        (void) proc_read(&limits, "/proc/%d/limits", pid);
        const char *line = strstr(buffer_data(&limits), label);
        return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

int process_has_socket(pid_t pid, uint64_t inode) {
        DIR *descriptors = proc_open_folder(pid, "fd");
        if (!descriptors)
                return negative_errno();

        char wanted[PATH_SIZE];
        char target[PATH_SIZE];
        int length = snprintf(wanted, sizeof(wanted), "socket:[%" PRIu64 "]", inode);
        bool found = false;
        for (const struct dirent *entry; !found && (entry = readdir(descriptors));)
                found = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof(target)) == length &&
                        memcmp(target, wanted, (size_t) length) == 0;
        (void) closedir(descriptors);
        return found;
}

void process_read_link(pid_t pid, const char *name, char target[PATH_MAX]) {
        char path[PATH_SIZE];
        (void) snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
        ssize_t length = readlink(path, target, PATH_MAX - 1);
        target[MAX(length, 0)] = '\0';
}

void process_read_words(pid_t pid, const char *name, Buffer *words) {
        (void) proc_read(words, "/proc/%d/%s", pid, name);
}

int process_is_shell(pid_t pid) {
        static const char *const shells[] = { "sh", "dash", "bash", "zsh", "ksh", "busybox" };
        char program[PATH_MAX];
        process_read_link(pid, "exe", program);
        for (size_t i = 0; i < ELEMENTS(shells); i++)
                if (streq(filename_base(program), shells[i]))
                        return 1;
        return program[0] ? 0 : -ESRCH;
}
