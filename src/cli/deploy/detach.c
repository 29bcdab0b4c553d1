/* Splits a command into the process that its caller knows, and the one that works. */
#include "cli/deploy/detach.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "cli/common/tool.h"

static void list_signals(sigset_t *set) {
        static const int passed[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
        sigemptyset(set);
        sigaddset(set, SIGCHLD);
        for (size_t i = 0; i < ELEMENTS(passed); i++)
                if (!signal_is_ignored(passed[i]))
                        sigaddset(set, passed[i]);
}

static _Noreturn void stand_in_for(pid_t child, const sigset_t *signals) {
        int status = 0;
        while (waitpid(child, &status, WNOHANG) == 0) {
                int number = sigwaitinfo(signals, NULL);
                if (number > 0 && number != SIGCHLD)
                        (void) kill(child, number);
        }
        _exit(exit_status_of(status));
}

/* Not PR_SET_PDEATHSIG, which ends as soon as root acts as another account. */
static int hang_up_with(int leash) {
        char byte;
        (void) signal(SIGHUP, SIG_DFL);
        if (setsid() < 0 || fcntl(leash, F_SETOWN, getpid()) < 0 || fcntl(leash, F_SETSIG, SIGHUP) < 0 ||
            fcntl(leash, F_SETFL, O_ASYNC | O_NONBLOCK) < 0)
                return negative_errno();
        return read(leash, &byte, 1) == 0 ? -EPIPE : 0;
}

int detach_from_caller(Error *error) {
        int leash[2];
        if (pipe2(leash, O_CLOEXEC) < 0)
                return error_set(error, negative_errno(), "cannot make a pipe: %m");

        sigset_t signals, before;
        list_signals(&signals);
        (void) signal(SIGCHLD, SIG_DFL);
        (void) sigprocmask(SIG_BLOCK, &signals, &before);
        (void) fflush(stdout);
        pid_t child = fork();
        if (child > 0)
                stand_in_for(child, &signals);

        int r = child < 0 ? negative_errno() : 0;
        close(leash[1]);
        if (r >= 0)
                r = hang_up_with(leash[0]);
        (void) sigprocmask(SIG_SETMASK, &before, NULL);
        return r < 0 ? error_set(error, r, "cannot start a process for the deploy: %m") : 0;
}
