/* Runs the command of an action, and keeps its output for the case that it fails. */
#include "cli/drill/command.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cli/host/paths.h"

enum {
        OUTPUT_SHOWN = 2000,
};

static int spawn(Command *command, const char *const *arguments) {
        posix_spawn_file_actions_t files;
        posix_spawnattr_t attributes;
        posix_spawn_file_actions_init(&files);
        posix_spawnattr_init(&attributes);

        /* In a group of its own it can be killed whole, but could not ask the terminal for a password. */
        command->leads_group = !isatty(STDIN_FILENO);
        int r = posix_spawnattr_setflags(&attributes, command->leads_group ? POSIX_SPAWN_SETPGROUP : 0);
        if (r == 0)
                r = posix_spawn_file_actions_adddup2(&files, command->output, STDOUT_FILENO);
        if (r == 0)
                r = posix_spawn_file_actions_adddup2(&files, command->output, STDERR_FILENO);
        if (r == 0)
                r = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        if (r == 0)
                r = posix_spawnp(&command->pid, arguments[0], &files, &attributes, (char *const *) arguments,
                                 environ);

        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&files);
        return -r;
}

static int spawn_systemctl(Command *command, const DrillOptions *options) {
        const char *verb = action_name(options->action);
        char unit[SERVICE_NAME_MAX + sizeof(".service")];
        snprintf(unit, sizeof(unit), "%s.service", options->name);
        snprintf(command->label, sizeof(command->label), "systemctl %s%s %s", options->user ? "--user " : "",
                 verb, unit);
        return spawn(command, (const char *[]){ "systemctl", options->user ? "--user" : "--system", verb,
                                                unit, NULL });
}

static int spawn_shell(Command *command, const char *line) {
        snprintf(command->label, sizeof(command->label), "%s", line);
        return spawn(command, (const char *[]){ "/bin/sh", "-c", line, NULL });
}

int command_start(Command *command, const DrillOptions *options, Error *error) {
        /* Not a pipe: a server that the command leaves running inherits this, and would die of SIGPIPE. */
        *command = (Command){ .output = memfd_create("drill-output", MFD_CLOEXEC) };
        if (command->output < 0)
                return error_set(error, negative_errno(), "cannot make a file for the command's output: %m");
        int r = options->command ? spawn_shell(command, options->command) : spawn_systemctl(command, options);
        return r < 0 ? error_set(error, r, "cannot run `%s`: %m", command->label) : 0;
}

static int describe_failure(const Command *command, int status, Error *error) {
        char output[OUTPUT_SHOWN + 1] = "";
        off_t size = lseek(command->output, 0, SEEK_END);
        ssize_t length = pread(command->output, output, OUTPUT_SHOWN, MAX(size - OUTPUT_SHOWN, 0));
        while (length > 0 && output[length - 1] == '\n')
                output[--length] = '\0';

        return error_set(error, -EIO, "the command `%s` %s %d%s%s", command->label,
                         WIFEXITED(status) ? "failed with exit status" : "was killed by signal",
                         WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), length > 0 ? ":\n" : "",
                         output);
}

int command_check(Command *command, Error *error) {
        int status;
        pid_t ended = waitpid(command->pid, &status, WNOHANG);
        if (ended == 0)
                return 0;
        command->pid = 0;
        if (ended < 0)
                return error_set(error, negative_errno(), "cannot wait for `%s`: %m", command->label);
        return status == 0 ? 1 : describe_failure(command, status, error);
}

void command_release(Command *command) {
        if (command->pid > 0 && kill(command->leads_group ? -command->pid : command->pid, SIGKILL) == 0)
                (void) waitpid(command->pid, NULL, 0);
        command->pid = 0;
        closep(&command->output);
}
