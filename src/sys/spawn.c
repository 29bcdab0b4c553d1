/* Starts a child. Between fork() and execve() only async-signal-safe calls are made: liblull has threads. */
#include "sys/spawn.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/filesystem.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define LISTEN_PID_TEMPLATE "LISTEN_PID=0000000000"

enum {
        CHILD_FDS = 4,
        SHEBANG_MAX = 256,
};

static struct rlimit original_limit;

void spawn_raise_descriptor_limit(void) {
        if (original_limit.rlim_max > 0 || getrlimit(RLIMIT_NOFILE, &original_limit) < 0)
                return;
        (void) setrlimit(RLIMIT_NOFILE, &(struct rlimit){ original_limit.rlim_max, original_limit.rlim_max });
}

static int check_program(const char *path) {
        struct stat status;
        if (stat(path, &status) < 0 || access(path, X_OK) < 0)
                return negative_errno();
        return S_ISDIR(status.st_mode) ? -EISDIR : 0;
}

static int find_program(const Spawn *plan, char path[PATH_MAX], Error *error) {
        const char *name = plan->command[0];
        if (strchr(name, '/')) {
                int r = snprintf(path, PATH_MAX, "%s", name) < PATH_MAX ? check_program(path) : -ENAMETOOLONG;
                return r < 0 ? error_set(error, r, "cannot run %s: %m", name) : 0;
        }

        const char *search = DEFAULT_PATH;
        for (char *const *variable = plan->environment; *variable; variable++)
                if (after_prefix(*variable, "PATH="))
                        search = after_prefix(*variable, "PATH=");
        for (const char *folder = search; *folder;) {
                int length = (int) strcspn(folder, ":");
                if (*folder == '/' && snprintf(path, PATH_MAX, "%.*s/%s", length, folder, name) < PATH_MAX &&
                    check_program(path) == 0)
                        return 0;
                folder += length + (folder[length] == ':');
        }
        return error_set(error, -ENOENT, "cannot run %s: it is in no folder of PATH=%s", name, search);
}

static int check_interpreter(const char *program, Error *error) {
        char line[SHEBANG_MAX + 1] = "";
        CLEANUP(closep) int fd = open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0 || read(fd, line, SHEBANG_MAX) < 0 || !after_prefix(line, "#!"))
                return 0;
        char *interpreter = line + strspn(line, "#! \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        if (strchr(interpreter, '\r'))
                return error_set(error, -ENOENT, "cannot run %s: its #! line ends in CRLF; save it with LF",
                                 program);
        int r = interpreter[0] == '/' ? check_program(interpreter) : 0;
        return r < 0 ? error_set(error, r, "cannot run %s: its #! line names %s: %m", program, interpreter)
                     : 0;
}

int spawn_check(const Spawn *plan, Error *error) {
        char program[PATH_MAX];
        int r = plan->directory ? folder_check(plan->directory) : 0;
        if (r < 0)
                return error_set(error, r, SPAWN_CANNOT_ENTER "%s: %m", plan->directory);
        if (!plan->command)
                return 0;
        r = find_program(plan, program, error);
        return r < 0 ? r : check_interpreter(program, error);
}

static _Noreturn void child_fail(const char *what, const char *object) {
        const char *cause = strerrordesc_np(errno);
        const char *words[] = { what, object, ": ", cause ? cause : "unknown error", "\n" };
        struct iovec line[ELEMENTS(words)];
        for (size_t i = 0; i < ELEMENTS(words); i++)
                line[i] = (struct iovec){ (void *) words[i], strlen(words[i]) };
        (void) !writev(STDERR_FILENO, line, ELEMENTS(line));
        _exit(SPAWN_EXIT_FAILED);
}

static void child_reset_signals(pid_t parent) {
        for (int number = 1; number < NSIG; number++)
                (void) signal(number, SIG_DFL);
        sigset_t none;
        sigemptyset(&none);
        (void) prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() != parent)
                _exit(SPAWN_EXIT_FAILED);
        (void) sigprocmask(SIG_SETMASK, &none, NULL);
}

static void child_arrange_descriptors(const Spawn *plan) {
        int sources[CHILD_FDS] = { plan->input, plan->output, plan->diagnostics, plan->listener };
        int count = plan->listener >= 0 ? CHILD_FDS : CHILD_FDS - 1;

        /* First out of each other's way, then into place. */
        for (int fd = 0; fd < count; fd++)
                if (sources[fd] < count)
                        sources[fd] = fcntl(sources[fd], F_DUPFD_CLOEXEC, count);
        for (int fd = 0; fd < count; fd++)
                if (dup2(sources[fd], fd) < 0)
                        child_fail("cannot pass descriptors to ", plan->command[0]);
        closefrom(count);

        struct rlimit limit;
        if (original_limit.rlim_max > 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
                limit.rlim_cur = MIN(original_limit.rlim_cur, limit.rlim_max);
                (void) setrlimit(RLIMIT_NOFILE, &limit);
        }
}

/* Both are aids, so the child runs without them where they are refused. */
static void child_mark(const Spawn *plan) {
        static const char highest_score[] = "1000";
        struct rlimit limit;
        if (plan->tag != 0 && getrlimit(RLIMIT_LOCKS, &limit) == 0)
                (void) setrlimit(RLIMIT_LOCKS, &(struct rlimit){ plan->tag, limit.rlim_max });

        CLEANUP(closep)
        int fd = plan->expendable ? open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC) : -1;
        if (fd >= 0)
                (void) !write(fd, highest_score, strlen(highest_score));
}

/* What the child allocates from now on counts there. */
static void child_enter_cgroup(const char *folder) {
        CLEANUP(closep) int cgroup = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        CLEANUP(closep) int fd = cgroup < 0 ? -1 : openat(cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC);
        if (fd >= 0)
                (void) !write(fd, "0", 1);
}

static void child_write_own_pid(char *assignment) {
        char *digits = strchr(assignment, '=') + 1;
        size_t length = 0;
        for (pid_t rest = getpid(); rest > 0; rest /= 10)
                length++;
        digits[length] = '\0';
        for (pid_t rest = getpid(); rest > 0; rest /= 10)
                digits[--length] = (char) ('0' + rest % 10);
}

static _Noreturn void child_run(const Spawn *plan, const char *program, char **environment, pid_t parent) {
        (void) setpgid(0, 0);
        child_reset_signals(parent);
        child_arrange_descriptors(plan);
        child_mark(plan);
        if (plan->cgroup)
                child_enter_cgroup(plan->cgroup);
        if (plan->directory && chdir(plan->directory) < 0)
                child_fail(SPAWN_CANNOT_ENTER, plan->directory);

        char listen_pid[] = LISTEN_PID_TEMPLATE;
        child_write_own_pid(listen_pid);
        environment[0] = listen_pid;
        execve(program, plan->command, plan->listener >= 0 ? environment : environment + 1);

        /* "No such file" would seem to be about the program, which is there. */
        int cause = errno;
        Error error;
        if (cause == ENOENT && check_interpreter(program, &error) < 0) {
                const struct iovec line[] = { { error.text, strlen(error.text) }, { (void *) "\n", 1 } };
                (void) !writev(STDERR_FILENO, line, ELEMENTS(line));
                _exit(SPAWN_EXIT_FAILED);
        }
        errno = cause;
        child_fail("cannot run ", program);
}

int spawn(const Spawn *plan, pid_t *pid, Error *error) {
        char program[PATH_MAX];
        int r = find_program(plan, program, error);
        if (r < 0)
                return r;

        /* The first slot is for LISTEN_PID, which only the child knows. */
        size_t count = 0;
        while (plan->environment[count])
                count++;
        CLEANUP(freep) char **environment = calloc(count + 2, sizeof(char *));
        if (!environment)
                return error_set(error, -ENOMEM, "cannot run %s: %m", program);
        memcpy(environment + 1, plan->environment, count * sizeof(char *));

        CLEANUP(closep) int nothing = plan->input < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
        Spawn complete = *plan;
        complete.input = MAX(plan->input, nothing);
        if (complete.input < 0)
                return error_set(error, negative_errno(), "cannot open /dev/null for %s: %m", program);

        pid_t parent = getpid();
        pid_t child = fork();
        if (child < 0)
                return error_set(error, negative_errno(), "cannot fork for %s: %m", program);
        if (child == 0)
                child_run(&complete, program, environment, parent);

        /* Here too, so that the group exists by the time anyone signals it. */
        (void) setpgid(child, child);
        *pid = child;
        return 0;
}
