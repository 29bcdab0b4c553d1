/* Runs one of the host's own programs, and waits for it. */
#include "cli/common/tool.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define OUTPUT_MAX (64 * KIB)

/* Each of the two is a descriptor for that stream, or -1 for this process's own. */
static int run_with(const char *const *command, int output, int complaints, Error *error) {
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        int r = output >= 0 ? posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) : 0;
        if (r == 0 && complaints >= 0)
                r = posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
        pid_t pid = 0;
        if (r == 0)
                r = posix_spawnp(&pid, command[0], &actions, NULL, (char *const *) command, environ);
        posix_spawn_file_actions_destroy(&actions);
        if (r != 0)
                return error_set(error, -r, "cannot run %s: %m", command[0]);

        int status = 0;
        while (waitpid(pid, &status, 0) < 0)
                if (errno != EINTR)
                        return error_set(error, negative_errno(), "cannot wait for %s: %m", command[0]);
        if (!WIFEXITED(status))
                return error_set(error, -EIO, "%s was killed by signal %d", command[0], WTERMSIG(status));
        return WEXITSTATUS(status);
}

static void collect(int file, Buffer *text) {
        char *room = text ? buffer_reserve(text, OUTPUT_MAX) : NULL;
        ssize_t size = room ? pread(file, room, OUTPUT_MAX, 0) : 0;
        if (size > 0)
                buffer_commit(text, (size_t) size);
}

int tool_run(const char *const *command, Buffer *output, Error *error) {
        CLEANUP(closep) int file = output ? memfd_create("output", MFD_CLOEXEC) : -1;
        if (output && file < 0)
                return error_set(error, negative_errno(), "cannot run %s: %m", command[0]);
        int r = run_with(command, file, file, error);
        if (r >= 0)
                collect(file, output);
        return r;
}

int tool_run_apart(const char *const *command, Buffer *output, Buffer *complaints, Error *error) {
        CLEANUP(closep) int output_file = memfd_create("output", MFD_CLOEXEC);
        CLEANUP(closep) int complaints_file = complaints ? memfd_create("complaints", MFD_CLOEXEC) : -1;
        if (output_file < 0 || (complaints && complaints_file < 0))
                return error_set(error, negative_errno(), "cannot run %s: %m", command[0]);
        int r = run_with(command, output_file, complaints_file, error);
        if (r >= 0) {
                collect(output_file, output);
                collect(complaints_file, complaints);
        }
        return r;
}
