/* Joins a file to a command that runs as `lull exec` would run it. */
#include "cli/backup/dump.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/value.h"
#include "cli/backup/files.h"
#include "cli/backup/work.h"
#include "cli/common/progress.h"
#include "cli/systemd/transient.h"

#define DUMP_TIMEOUT (12 * 3600 * SECOND)
#define DUMP_POLL (10 * MSEC)
#define KILL_PERIOD SECOND

typedef struct Dump {
        const Layout *layout;
        const char *app;
        bool restores;
        int file;
} Dump;

/* It keeps no other descriptor, so that the pause and the locks end with the command. */
static _Noreturn void dump_stand_in(const Dump *dump) {
        int nothing = open("/dev/null", O_RDWR);
        int input = dump->restores ? dump->file : nothing;
        int output = dump->restores ? nothing : dump->file;
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || dup2(input, STDIN_FILENO) < 0 ||
            dup2(output, STDOUT_FILENO) < 0)
                _exit(EXIT_FAILURE);
        closefrom(STDERR_FILENO + 1);
        _exit(transient_run(&(Transient){
                .name = dump->layout->name,
                .user = dump->layout->user,
                .verb = dump->restores ? "restore" : "backup",
                .arguments = (const char *[]){ dump->app, NULL },
                .label = dump->restores ? RESTORE_LABEL : NULL,
        }));
}

/* The second signal has systemd stop the unit. */
static void dump_stop(pid_t pid) {
        for (Usec waited = 0; waitpid(pid, NULL, WNOHANG) == 0; waited += DUMP_POLL) {
                if (waited % KILL_PERIOD == 0)
                        (void) kill(pid, SIGTERM);
                usleep(DUMP_POLL);
        }
}

static int dump_wait(const Dump *dump, pid_t pid, Error *error) {
        Usec deadline = clock_now(CLOCK_MONOTONIC) + DUMP_TIMEOUT;
        int status = 0;
        pid_t ended;
        for (off_t shown = 0; (ended = waitpid(pid, &status, WNOHANG)) == 0; usleep(DUMP_POLL)) {
                off_t position = lseek(dump->file, 0, SEEK_CUR);
                progress_add((uint64_t) (position - shown));
                shown = position;

                int r = 0;
                if (!dump->restores && room_is_used_up(dump->file))
                        r = error_set(error, -ENOSPC,
                                      "was stopped, as there is not enough room for its dump");
                if (clock_now(CLOCK_MONOTONIC) > deadline)
                        r = error_set(error, -ETIMEDOUT, "was stopped after %s",
                                      format_span(DUMP_TIMEOUT).text);
                if (r < 0) {
                        dump_stop(pid);
                        return r;
                }
        }
        if (ended < 0)
                return error_set(error, negative_errno(), "was lost sight of: %m");
        if (!WIFEXITED(status))
                return error_set(error, -EIO, "was killed by signal %d", WTERMSIG(status));
        if (WEXITSTATUS(status) != 0)
                return error_set(error, -EIO, "failed with status %d", WEXITSTATUS(status));
        return 0;
}

static int dump_run(const Dump *dump, uint64_t size, Error *error) {
        const char *key = dump->restores ? "ExecRestore=" : "ExecBackup=";
        if (dump->file < 0)
                return error_set(error, dump->file, "cannot open the file for %s of app %s: %m", key,
                                 dump->app);
        (void) fflush(stdout);
        pid_t pid = fork();
        if (pid < 0)
                return error_set(error, negative_errno(), "cannot run %s of app %s: %m", key, dump->app);
        if (pid == 0)
                dump_stand_in(dump);

        progress_begin(size, "%s: running %s", dump->layout->name, key);
        int r = dump_wait(dump, pid, error);
        progress_end();
        return r < 0 ? error_set(error, r, "%s of app %s %s", key, dump->app, error->text) : 0;
}

int dump_make(const Layout *layout, const char *app, int folder, Error *error) {
        CLEANUP(closep) int file = file_create(folder, app, &(Buffer){ 0 });
        int r = dump_run(&(Dump){ layout, app, .file = file }, 0, error);
        if (r < 0)
                (void) unlinkat(folder, app, 0);
        return r;
}

int dump_load(const Layout *layout, const char *app, int folder, Error *error) {
        struct stat status = { 0 };
        CLEANUP(closep) int file = regular_open(folder, app, &status);
        return dump_run(&(Dump){ layout, app, .restores = true, .file = file }, (uint64_t) status.st_size,
                        error);
}
