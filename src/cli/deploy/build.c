/* lull build: fills a new release folder from an archive and ExecBuild=. A deploy runs it in the sandbox. */
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <syslog.h>
#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "cli/common/options.h"
#include "cli/common/pool.h"
#include "cli/common/terminal.h"
#include "cli/host/archive.h"
#include "cli/verbs.h"
#include "config/pins.h"
#include "config/shell-syntax.h"

#define LINE_LENGTH_MAX (4 * KIB)
#define PIPE_CAPACITY (64 * KIB)

static const ArchiveLimits limits = { .size = (uint64_t) 2048 * MIB, .entries = 1000000 };

static const struct option options[] = {
        { "config", required_argument, NULL, 'c' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
};

static const char help[] = "Usage: lull build -c FILE DIR\n\n"
                           "Unpacks the tar archive on standard input into DIR, and runs ExecBuild= there.\n"
                           "`lull deploy NAME -` runs this by itself, in the service's sandbox.\n\n"
                           "  -c, --config FILE     The config, whose ReleaseLink= stands for DIR\n";

typedef struct Build {
        Pool pool;
        Config *config;
        const char *folder;
        Pins pins;   /* ReleaseLink= to the folder */
        int journal; /* or negative, outside a unit */
        int exits;   /* a signalfd for SIGCHLD */
} Build;

static void build_release(Build *build) {
        config_unref(build->config);
        pins_release(&build->pins);
        closep(&build->journal);
        closep(&build->exits);
        pool_release(&build->pool);
}

/* To whoever deploys, and for `lull logs`. Fails once the former has gone. */
static int build_say(const Build *build, const char *indent, const char *text, size_t size) {
        CLEANUP(buffer_release) Buffer line = { 0 };
        buffer_append_text(&line, indent);
        buffer_append_printable(&line, text, size);
        if (build->journal >= 0)
                (void) dprintf(build->journal, "%s\n", buffer_data(&line));
        return dprintf(STDOUT_FILENO, "%s\n", buffer_data(&line)) < 0 ? negative_errno() : 0;
}

static void build_announce(const Build *build, const char *step) {
        (void) build_say(build, "", step, strlen(step));
}

/* A progress bar ends its lines with a carriage return. With `all`, an unfinished line goes too. */
static int build_quote_lines(const Build *build, Buffer *text, bool all) {
        int r = 0;
        while (buffer_size(text) > 0 && r >= 0) {
                const char *data = buffer_data(text);
                size_t size = MIN(buffer_size(text), LINE_LENGTH_MAX), length = 0;
                while (length < size && data[length] != '\n' && data[length] != '\r')
                        length++;
                if (length == size && size < LINE_LENGTH_MAX && !all)
                        break;
                if (length > 0)
                        r = build_say(build, "  ", data, length);
                buffer_consume(text, MIN(length + 1, size));
        }
        return r;
}

/* Returns 0 at the end of the output. */
static int build_relay(const Build *build, int output, Buffer *text) {
        char data[PIPE_CAPACITY];
        ssize_t size = read(output, data, sizeof(data));
        if (size <= 0)
                return 0;
        buffer_append(text, data, (size_t) size);
        int r = build_quote_lines(build, text, false);
        return r < 0 ? r : 1;
}

/* Returns the wait status. What the command leaves in the background may keep the pipe open, so its exit is
 * the end. systemd stops the rest with the unit. */
static int build_await(const Build *build, pid_t pid, int output, Usec deadline) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        struct pollfd entries[] = { { output, POLLIN, 0 }, { build->exits, POLLIN, 0 } };
        int status = 0, r = 0;
        while (r >= 0 && waitpid(pid, &status, WNOHANG) == 0) {
                Usec now = clock_now(CLOCK_MONOTONIC);
                struct signalfd_siginfo unused;
                if (now >= deadline)
                        r = -ETIMEDOUT;
                else if (poll(entries, ELEMENTS(entries), (int) (MIN(deadline - now, SECOND) / MSEC) + 1) < 0)
                        r = negative_errno();
                else if (entries[1].revents != 0)
                        r = read(build->exits, &unused, sizeof(unused)) < 0 ? negative_errno() : 0;
                else if (entries[0].revents != 0 && (r = build_relay(build, output, &text)) == 0)
                        entries[0].fd = -1;
        }
        if (r < 0)
                (void) kill(pid, SIGKILL);
        (void) build_relay(build, output, &text);
        (void) build_quote_lines(build, &text, true);
        return r < 0 ? r : status;
}

static void become_command(const char *program, const Strings *command, const Strings *environment,
                           int output) {
        sigset_t none;
        sigemptyset(&none);
        (void) sigprocmask(SIG_SETMASK, &none, NULL);
        (void) signal(SIGPIPE, SIG_DFL);
        int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
            dup2(nothing, STDIN_FILENO) >= 0)
                execve(program, command->items, environment->items);
        _exit(report_failure("cannot run %s: %m", program));
}

static int build_run(const Build *build, const AppConfig *app, char *const *words, const Strings *environment,
                     Usec deadline, Error *error) {
        CLEANUP(strings_release) Strings command = { 0 };
        CLEANUP(freep) char *program = NULL;
        int r = command_expand(words, environment, &command);
        if (r < 0)
                return error_set(error, r, "cannot expand ExecBuild=%s: %m", words[0]);
        if (command.count == 0)
                return error_set(error, -EINVAL, "ExecBuild=%s expands to nothing", words[0]);
        const char *name = command.items[0];
        r = program_locate(name, build->folder, environment_get(environment, "PATH"), &program, error);
        if (r < 0)
                return error_set(error, r, "ExecBuild=: %s", error->text);

        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
                return error_set(error, negative_errno(), "cannot make a pipe: %m");
        CLEANUP(closep) int output = ends[0];
        pid_t pid = fcntl(output, F_SETFL, O_NONBLOCK) < 0 ? -1 : fork();
        if (pid == 0)
                become_command(program, &command, environment, ends[1]);
        r = pid < 0 ? negative_errno() : 0;
        close(ends[1]);
        if (r >= 0)
                r = build_await(build, pid, output, deadline);

        if (r == -ETIMEDOUT)
                return error_set(error, r, "ExecBuild= took longer than DeployTimeoutSec=%s",
                                 format_span(app->deploy_timeout).text);
        if (r < 0)
                return error_set(error, r, "cannot go on with ExecBuild=%s: %m", name);
        if (WIFSIGNALED(r))
                return error_set(error, -EIO, "ExecBuild=%s was killed by SIG%s", name,
                                 sigabbrev_np(WTERMSIG(r)));
        if (r != 0)
                return error_set(error, -EIO, "ExecBuild=%s exited with status %d", name, WEXITSTATUS(r));
        return 0;
}

/* Package managers keep their downloads in the home. This one is the build's alone, so that an app which has
 * been taken over cannot leave anything there for the next release. */
static int build_add_cache(Build *build, Strings *environment) {
        const char *caches = getenv("CACHE_DIRECTORY");
        for (const char *rest = caches ? caches : ""; *rest; rest += *rest == ':') {
                int length = (int) strcspn(rest, ":");
                const char *cache = pool_printf(&build->pool, "%.*s", length, rest);
                if (fnmatch("*/lull/*.build", cache, 0) == 0)
                        return environment_set(environment, "HOME", cache);
                rest += length;
        }
        return 0;
}

/* No variable may lead through the link to the release before, as a $PATH with its virtual environment would.
 */
static int build_make_environment(Build *build, const AppConfig *app, Strings *environment, Error *error) {
        if (environment_put_all(environment, environ) < 0 ||
            environment_set(environment, "PWD", build->folder) < 0 || build_add_cache(build, environment) < 0)
                return error_set(error, -ENOMEM, "%m");
        int r = environment_add_app(environment, app, error);
        for (size_t i = 0; i < environment->count && r >= 0; i++)
                r = pins_apply_to_text(&build->pins, &environment->items[i], error);
        return r;
}

static int build_app(Build *build, const AppConfig *app, Error *error) {
        build_announce(build, pool_printf(&build->pool, "running ExecBuild= of app %s", app->name));
        CLEANUP(strings_release) Strings environment = { 0 };
        Usec now = clock_now(CLOCK_MONOTONIC);
        Usec deadline = now + MIN(app->deploy_timeout, FOREVER - now);
        int r = build_make_environment(build, app, &environment, error);
        for (char ***words = app->exec_build; *words && r >= 0; words++)
                r = build_run(build, app, *words, &environment, deadline, error);
        return r;
}

/* Archives of a download page, and `tar -c dist`, have all in one folder. */
static void build_notice_wrapping(Build *build) {
        glob_t found;
        if (glob("*", GLOB_MARK, NULL, &found) != 0)
                return;
        const char *name = found.gl_pathv[0];
        int length = (int) strcspn(name, "/");
        CLEANUP(buffer_release) Buffer config = { 0 };
        config_print(build->config, &config);
        if (found.gl_pathc == 1 && name[length] == '/' &&
            !strstr(buffer_data(&config), pool_printf(&build->pool, "%s/%.*s", build->folder, length, name)))
                build_announce(build,
                               pool_printf(&build->pool,
                                           "warning: all files lie in %s, which the config does not name; "
                                           "`tar -c -C FOLDER .` puts them at the top",
                                           name));
        globfree(&found);
}

static int build_open(Build *build, const char *config_path, Error *error) {
        int r = config_load_without_roots(config_path, &build->config, error);
        if (r >= 0)
                r = config_check_commands(build->config, error);
        if (r >= 0 && build->config->server.release_link)
                r = pins_add(&build->pins, build->config->server.release_link, build->folder, error);
        if (r >= 0)
                r = pins_apply(&build->pins, build->config, error);
        if (r < 0)
                return r;
        if (chdir(build->folder) < 0)
                return error_set(error, negative_errno(), "the service cannot enter %s: %m", build->folder);

        sigset_t exits;
        sigemptyset(&exits);
        sigaddset(&exits, SIGCHLD);
        if (sigprocmask(SIG_BLOCK, &exits, NULL) < 0 ||
            (build->exits = signalfd(-1, &exits, SFD_CLOEXEC)) < 0)
                return error_set(error, negative_errno(), "cannot watch for the end of a command: %m");
        return 0;
}

static int build_folder(const char *config_path, const char *folder) {
        CLEANUP(build_release) Build build = { .journal = -1, .exits = -1 };
        if (getenv("INVOCATION_ID"))
                build.journal = sd_journal_stream_fd("build", LOG_INFO, false);
        build.folder = pool_real_path(&build.pool, folder);

        Error error;
        int r = build_open(&build, config_path, &error);
        if (r >= 0) {
                build_announce(&build, pool_printf(&build.pool, "unpacking into %s", build.folder));
                r = archive_unpack(STDIN_FILENO, &limits, &error);
        }
        if (r >= 0)
                build_notice_wrapping(&build);
        for (size_t i = 0; r >= 0 && i < build.config->n_apps + build.config->n_builders; i++)
                if (build.config->apps[i].exec_build)
                        r = build_app(&build, &build.config->apps[i], &error);
        if (r >= 0)
                return EXIT_SUCCESS;
        if (build.journal >= 0)
                (void) dprintf(build.journal, "%s\n", error.text);
        return report_failure("%s", error.text);
}

int verb_build(int argc, char **argv) {
        const char *config_path = NULL;
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;) {
                if (option == OPTION_WRONG)
                        return EXIT_USAGE;
                config_path = optarg;
        }
        if (!config_path || optind != argc - 1)
                return usage_error("build", "give -c FILE and one DIR");
        return build_folder(config_path, argv[optind]);
}
