/* Runs one of the host's own programs. */
#include "cli/common/tool.h"

#include <spawn.h>
#include <sys/mman.h>

#include "config/environment.h"

#define OUTPUT_MAX (64 * KIB)

static int spawn_words(const Tool *tool, char *const *words, pid_t *pid) {
        posix_spawn_file_actions_t actions;
        posix_spawnattr_t attributes;
        posix_spawn_file_actions_init(&actions);
        posix_spawnattr_init(&attributes);

        int r = posix_spawnattr_setflags(&attributes, tool->leads_group ? POSIX_SPAWN_SETPGROUP : 0);
        if (r == 0 && tool->folder != AT_FDCWD)
                r = posix_spawn_file_actions_addfchdir_np(&actions, tool->folder);
        for (int i = 0; i < (int) ELEMENTS(tool->streams) && r == 0; i++)
                if (tool->streams[i] >= 0)
                        r = posix_spawn_file_actions_adddup2(&actions, tool->streams[i], i);
        char *no_variables[] = { NULL };
        if (r == 0)
                r = posix_spawnp(pid, words[0], &actions, &attributes, words,
                                 tool->lacks_variables ? no_variables : environ);

        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
        return -r;
}

int tool_start(const Tool *tool, pid_t *pid, Error *error) {
        CLEANUP(strings_release) Strings words = { 0 };
        int r = strings_add(&words, tool->command[0]);
        for (const char *const *word = tool->command + 1; *word && r >= 0; word++)
                r = strings_add(&words, *word);
        for (const char *const *word = tool->more; word && *word && r >= 0; word++)
                r = strings_add(&words, *word);
        if (r >= 0)
                r = spawn_words(tool, words.items, pid);
        return r < 0 ? error_set(error, r, "cannot run %s: %m", tool->command[0]) : 0;
}

static int run_with(const char *const *command, int output, int complaints, Error *error) {
        pid_t pid = 0;
        int r = tool_start(&(Tool){ command, { -1, output, complaints }, .folder = AT_FDCWD }, &pid, error);
        if (r < 0)
                return r;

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
