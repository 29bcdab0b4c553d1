/* The lull command: finds the verb and runs it. */
#include <stdio.h>

#include "base/filesystem.h"
#include "base/suggest.h"
#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/host/untrusted.h"
#include "cli/verbs.h"

typedef struct Verb {
        const char *name;
        int (*run)(int argc, char **argv);
        const char *summary;
} Verb;

static int verb_help(int argc, char **argv);

/* In the order of the help text. */
static const Verb verbs[] = {
        { "new", verb_new, "Make a sandboxed service for an app" },
        { "set", verb_set, "Change some of its flags, and keep the rest" },
        { "proxy", verb_proxy, "Print the lines for its proxy again" },
        { "remove", verb_remove, "Take a service away, and keep the app's data" },
        { "serve", verb_serve, "Be the server: what a service unit starts" },
        { "copy-env", verb_copy_env, "Copy an --env-file for a service: what its other unit starts" },
        { "lease", verb_lease, "Hold a service's units: what its lease socket starts" },
        { "run", verb_run, "Serve on demand without systemd" },
        { "check", verb_check, "Check a configuration" },
        { "reload", verb_reload, "Switch to new code and configuration, or say why not" },
        { "deploy", verb_deploy, "Prove a release, from a folder or a pipe, then switch to it" },
        { "build", verb_build, "Unpack a release and run ExecBuild=: what a piped deploy starts" },
        { "rollback", verb_rollback, "Return to the release before" },
        { "pause", verb_pause, "Stop a service's apps, and let their requests wait" },
        { "resume", verb_resume, "End a pause" },
        { "wake", verb_wake, "Keep a service's apps and their units awake for a while" },
        { "exec", verb_exec, "Run a command as a service's app runs" },
        { "job", verb_job, "List a service's scheduled jobs, or run one" },
        { "grant", verb_grant, "Renew what --readable gives; a service runs this by itself" },
        { "backup", verb_backup, "Write services and their data into one archive" },
        { "restore", verb_restore, "Make them anew from such an archive, and prove them" },
        { "status", verb_status, "Show one service or all of them, waking none" },
        { "logs", verb_logs, "Show what a service, its app and its jobs have logged" },
        { "history", verb_history, "Show who has woken a service, and how to stop them" },
        { "doctor", verb_doctor, "Find out why a proxy gets no answer" },
        { "drill", verb_drill, "Count the requests that a restart or reload loses" },
        { "help", verb_help, "Show this text, or the flags of a verb" },
        { "close-ports", verb_close_ports, NULL },
        { "container", verb_container, NULL },
};

static void print_help(FILE *stream) {
        (void) fprintf(stream, "Usage: lull VERB [FLAG]...\n\n"
                               "Runs a web application on demand behind a systemd socket.\n\n");
        for (size_t i = 0; i < ELEMENTS(verbs) && verbs[i].summary; i++)
                (void) fprintf(stream, "  %s%-9s%s %s\n", style(stream, STYLE_BOLD), verbs[i].name,
                               style(stream, STYLE_PLAIN), verbs[i].summary);
        (void) fprintf(stream,
                       "\n`lull VERB --help` lists a verb's flags; `lull --version` prints the version.\n"
                       "The manuals are lull(1) and lull.conf(5).\n");
}

static int run_verb(int argc, char **argv) {
        Suggestion suggestion = { .typed = argv[0] };
        for (size_t i = 0; i < ELEMENTS(verbs); i++) {
                if (streq(argv[0], verbs[i].name))
                        return verbs[i].run(argc, argv);
                suggestion_offer(&suggestion, verbs[i].name);
        }
        if (argv[0][0] == '-')
                return usage_error(NULL, "unknown flag %s; the verb comes first", argv[0]);
        if (suggestion.best)
                return usage_error(NULL, "unknown verb %s; did you mean %s?", argv[0], suggestion.best);
        return usage_error(NULL, "unknown verb %s", argv[0]);
}

static int verb_help(int argc, char **argv) {
        if (argc > 1 && argv[1][0] != '-')
                return run_verb(2, (char *[]){ argv[1], "--help", NULL });
        print_help(stdout);
        return EXIT_SUCCESS;
}

static int run(int argc, char **argv) {
        if (argc < 2) {
                print_help(stderr);
                return EXIT_USAGE;
        }
        if (streq(argv[1], "--help") || streq(argv[1], "-h"))
                return verb_help(argc - 1, argv + 1);
        if (streq(argv[1], "--version")) {
                puts("lull " LULL_VERSION);
                return EXIT_SUCCESS;
        }
        return run_verb(argc - 1, argv + 1);
}

int main(int argc, char **argv) {
        /* A server and its apps share one account, so there is no boundary between them. */
        if (argc > 1 && !streq(argv[1], "serve") && !streq(argv[1], "run"))
                file_set_opener(untrusted_open);

        int status = run(argc, argv);
        if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS)
                return report_failure("cannot write to standard output");
        return status;
}
