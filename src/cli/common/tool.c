/* Runs one of the host's own programs, and waits for it. */
#include "cli/common/tool.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define OUTPUT_MAX (64 * KIB)

int tool_run(const char *const *command, Buffer *output, Error *error) {
        CLEANUP(closep) int file = output ? memfd_create("output", MFD_CLOEXEC) : -1;
        if (output && file < 0)
                return error_set(error, negative_errno(), "cannot run %s: %m", command[0]);

        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        int r = 0;
        for (int fd = STDOUT_FILENO; output && fd <= STDERR_FILENO && r == 0; fd++)
                r = posix_spawn_file_actions_adddup2(&actions, file, fd);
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

        char *room = output ? buffer_reserve(output, OUTPUT_MAX) : NULL;
        ssize_t size = room ? pread(file, room, OUTPUT_MAX, 0) : 0;
        if (size > 0)
                buffer_commit(output, (size_t) size);
        return WEXITSTATUS(status);
}
