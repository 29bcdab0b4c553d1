/* lull wake: keeps a service's apps and their units awake, for a span or while a command runs. */
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/host/paths.h"
#include "cli/service/ask.h"
#include "cli/systemd/lease-client.h"
#include "cli/verbs.h"
#include "config/shell-syntax.h"

/* While a command runs, the server is asked again and again. So the hold passes to the next server after a
 * restart, and ends by itself if this process is killed. */
#define RENEW_SECONDS 1
#define RENEWED_SPAN "3s"

enum {
        OPTION_CONTROL = OPTION_LONG_ONLY,
        OPTION_FOR,
        OPTION_USER,

        /* As in a shell. */
        EXIT_CANNOT_EXECUTE = 126,
        EXIT_NOT_FOUND = 127,
};

static const struct option options[] = {
        { "control", required_argument, NULL, OPTION_CONTROL },
        { "for", required_argument, NULL, OPTION_FOR },
        { "help", no_argument, NULL, 'h' },
        { "user", no_argument, NULL, OPTION_USER },
        { 0 },
};

static const char help[] =
        "Usage: lull wake (NAME | --control PATH) [--for SPAN | -- COMMAND...]\n\n"
        "Starts a service's apps and their units, and waits until they answer. With a COMMAND,\n"
        "runs that as you, keeps them awake meanwhile, and exits with its status.\n\n"
        "  --for SPAN            Keep them awake this long, such as 2h; the command does not wait\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --user                NAME is a service of your own systemd\n";

static int ask_to_wake(const Target *target, const char *span, Buffer *answer, Error *error) {
        Conversation conversation = { CONTROL_WAKE, span, .repeatable = true };
        return ask_service(target, &conversation, answer, error);
}

/* A server that runs is asked directly: the way through its name would copy the secrets each time. */
static void renew(const Target *target) {
        CLEANUP(buffer_release) Buffer answer = { 0 };
        CLEANUP(freep) char *path = NULL;
        Error ignored;
        if (target->name && service_control_path(target->name, target->user, &path, &ignored) >= 0 &&
            ask_to_wake(&(Target){ .path = path }, RENEWED_SPAN, &answer, &ignored) >= 0)
                return;
        (void) ask_to_wake(target, RENEWED_SPAN, &answer, &ignored);
}

static int spawn_command(char **command, const sigset_t *mask, pid_t *pid) {
        posix_spawnattr_t attributes;
        int r = posix_spawnattr_init(&attributes);
        if (r != 0)
                return -r;
        (void) posix_spawnattr_setsigmask(&attributes, mask);
        (void) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
        r = posix_spawnp(pid, command[0], NULL, &attributes, command, environ);
        (void) posix_spawnattr_destroy(&attributes);
        return -r;
}

/* The units must outlast the command, so a signal is passed on to it. One from the terminal has reached it.
 */
static int run_command(const Target *target, char **command) {
        static const int caught[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
        sigset_t set, before;
        sigemptyset(&set);
        for (size_t i = 0; i < ELEMENTS(caught); i++)
                sigaddset(&set, caught[i]);
        (void) signal(SIGCHLD, SIG_DFL);
        (void) sigprocmask(SIG_BLOCK, &set, &before);

        pid_t pid = 0;
        int r = spawn_command(command, &before, &pid);
        if (r < 0) {
                report_failure("cannot run %s: %s", command[0], strerror(-r));
                return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
        }

        int status = 0;
        while ((r = waitpid(pid, &status, WNOHANG)) == 0) {
                siginfo_t received;
                int number = sigtimedwait(&set, &received, &(struct timespec){ .tv_sec = RENEW_SECONDS });
                if (number < 0)
                        renew(target);
                else if (number != SIGCHLD && received.si_code != SI_KERNEL)
                        (void) kill(pid, number);
        }
        if (r < 0)
                return report_failure("cannot wait for %s: %m", command[0]);
        return exit_status_of(status);
}

/* A dump needs only its database, and must not be missed because the app is broken or paused. */
static int wake_for_command(const Target *target, char **command) {
        CLEANUP(buffer_release) Buffer answer = { 0 };
        CLEANUP(closep) int lease = -1;
        Error error;
        if (target->name && lease_take_companions(target->name, target->user, &lease, &error) < 0)
                return report_failure("%s was not run: %s", command[0], error.text);

        int outcome = ask_to_wake(target, RENEWED_SPAN, &answer, &error);
        const char *problem = outcome < 0 ? error.text : buffer_data(&answer);
        if (outcome != CONTROL_OK && lease < 0)
                return report_failure("%s was not run: %s", command[0], problem);
        if (outcome != CONTROL_OK)
                report_warning("only the --with units are awake: %s", problem);
        return run_command(target, command);
}

static int wake_for_span(const Target *target, const char *text) {
        CLEANUP(buffer_release) Buffer answer = { 0 };
        Usec span = 0;
        Error error;
        if (text && parse_span(text, &span) < 0)
                return usage_error("wake", "--for takes a span of time, such as 90s or 2h, and not \"%s\"",
                                   text);
        int outcome = ask_to_wake(target, format_span(span).text, &answer, &error);
        if (outcome == CONTROL_STOPPING)
                return report_failure("nothing was woken, because the server is stopping");
        if (outcome == CONTROL_OK && span > 0)
                buffer_printf(&answer, " for %s", format_span(span).text);
        return report_answer(outcome, &answer, &error);
}

int verb_wake(int argc, char **argv) {
        int n_own = 1;
        while (n_own < argc && !streq(argv[n_own], "--"))
                n_own++;

        Target target = { 0 };
        const char *span = NULL;
        for (int option; (option = option_next(n_own, argv, options, help)) != OPTION_END;)
                switch (option) {
                case OPTION_CONTROL:
                        target.path = optarg;
                        break;
                case OPTION_FOR:
                        span = optarg;
                        break;
                case OPTION_USER:
                        target.user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }

        if (target_take_name(&target, n_own, argv, "--control") != 0)
                return EXIT_USAGE;
        if (!target.name && !target.path)
                return usage_error("wake", "give the name of a service");
        if (n_own == argc)
                return wake_for_span(&target, span);

        char **command = argv + n_own + 1;
        Error error;
        if (span)
                return usage_error("wake", "give --for or a command, and not both");
        if (!command[0])
                return usage_error("wake", "give a command after --, as in `lull wake shop -- pg_dumpall`");
        if (arguments_check_operators(command, &error) < 0)
                return usage_error("wake", "%s", error.text);
        return wake_for_command(&target, command);
}
