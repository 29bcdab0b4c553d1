/* Starts `lull serve` with the descriptors and variables of socket activation. */
#include "cli/run/child.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>

#include "base/buffer.h"
#include "base/log.h"
#include "cli/host/procfs.h"

#define EXIT_CANNOT_EXECUTE 127

/* The listeners, the stored connections, two for control and one for the configuration. */
#define PASSED_MAX (LISTENERS_MAX + STORE_MAX + 3)

typedef struct Passed {
        int fds[PASSED_MAX];
        int count;
        Buffer names;
} Passed;

static void passed_add(Passed *passed, int fd, const char *name) {
        if (fd < 0)
                return;
        buffer_printf(&passed->names, "%s%s", passed->count > 0 ? ":" : "", name);
        passed->fds[passed->count++] = fd;
}

/* Numbers them from 3. Each first moves above that range, so that none overwrites another. */
static int passed_arrange(Passed *passed) {
        for (int i = 0; i < passed->count; i++) {
                passed->fds[i] = fcntl(passed->fds[i], F_DUPFD_CLOEXEC, SD_LISTEN_FDS_START + passed->count);
                if (passed->fds[i] < 0)
                        return negative_errno();
        }
        for (int i = 0; i < passed->count; i++)
                if (dup2(passed->fds[i], SD_LISTEN_FDS_START + i) < 0)
                        return negative_errno();
        return 0;
}

static int setenv_number(const char *name, int number) {
        char text[16];
        (void) snprintf(text, sizeof(text), "%d", number);
        return setenv(name, text, true);
}

static int child_detach(pid_t parent) {
        int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (null < 0 || dup2(null, STDIN_FILENO) < 0 || setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
                return negative_errno();
        return getppid() == parent ? 0 : -ESRCH;
}

/* Returns only if it fails. */
static int child_execute(const ServerLaunch *launch) {
        Passed passed = { 0 };
        for (size_t i = 0; i < launch->sockets->n_listeners; i++)
                passed_add(&passed, launch->sockets->listeners[i].fd, "listener");
        passed_add(&passed, launch->control, FDNAME_CONTROL);
        passed_add(&passed, launch->control_client, FDNAME_CONTROL_CLIENT);
        for (size_t i = 0; i < launch->store->count; i++)
                passed_add(&passed, launch->store->entries[i].fd, launch->store->entries[i].name);
        if (buffer_error(&passed.names) < 0 || setenv_number("LISTEN_PID", getpid()) < 0 ||
            setenv_number("LISTEN_FDS", passed.count) < 0 ||
            setenv("LISTEN_FDNAMES", buffer_data(&passed.names), true) < 0 ||
            setenv_number("FDSTORE", STORE_MAX) < 0 ||
            setenv("NOTIFY_SOCKET", launch->store->address.text, true) < 0)
                return -ENOMEM;

        char passed_config[32];
        (void) snprintf(passed_config, sizeof(passed_config), "/proc/self/fd/%d",
                        SD_LISTEN_FDS_START + passed.count);
        if (!launch->config_path)
                passed.fds[passed.count++] = launch->config_fd;
        int r = passed_arrange(&passed);
        if (r < 0)
                return r;

        const char *flags[][2] = {
                { "--control", launch->control_path },
                { "--state", launch->state },
                { "--log-level", launch->log_level },
                { "-c", launch->config_path ? launch->config_path : passed_config },
        };
        const char *command[2 * ELEMENTS(flags) + 3] = { launch->program, "serve" };
        for (size_t i = 0, count = 2; i < ELEMENTS(flags); i++)
                if (flags[i][1]) {
                        command[count++] = flags[i][0];
                        command[count++] = flags[i][1];
                }
        execv(launch->program, (char *const *) command);
        return negative_errno();
}

int child_start(const ServerLaunch *launch, pid_t *pid) {
        pid_t parent = getpid();
        pid_t child = fork();
        if (child < 0)
                return negative_errno();
        if (child > 0) {
                *pid = child;
                return 0;
        }

        int r = child_detach(parent);
        log_errno(r < 0 ? r : child_execute(launch), "cannot run %s: %m", launch->program);
        _exit(EXIT_CANNOT_EXECUTE);
}

/* The kernel gives the id to no other process while the session has a member. */
void child_kill_leftovers(pid_t pid) {
        CLEANUP(processes_release) Processes all = { 0 };
        (void) processes_read(&all);
        for (size_t i = 0; i < all.count; i++)
                if (getsid(all.items[i].pid) == pid)
                        kill(all.items[i].pid, SIGKILL);
}
