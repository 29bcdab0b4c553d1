/* lull grant: what a service with --readable runs as root, when it wakes and when those files change. */
#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/host/account.h"
#include "cli/host/readable.h"
#include "cli/verbs.h"

static const struct option options[] = {
        { "help", no_argument, NULL, 'h' },
        { "socket", no_argument, NULL, OPTION_LONG_ONLY },
        { 0 },
};

static const char help[] =
        "Usage: lull grant [--socket] ACCOUNT PATH...\n\n"
        "Lets ACCOUNT read the files at or below each PATH that are open to " WEB_ACCOUNT ".\n"
        "A service with readable paths runs this by itself.\n\n"
        "  --socket              Let it connect to each PATH instead: a service that it uses\n";

static int grant(const char *path, uid_t uid, bool for_socket, Error *error) {
        return for_socket ? socket_set_access(path, uid, true, error) : readable_grant(path, uid, error);
}

int verb_grant(int argc, char **argv) {
        int option = option_next(argc, argv, options, help);
        bool for_socket = option == OPTION_LONG_ONLY;
        if (for_socket)
                option = option_next(argc, argv, options, help);
        if (option != OPTION_END)
                return EXIT_USAGE;
        if (argc - optind < 2)
                return usage_error("grant", "give an account and at least one path");

        CLEANUP(pool_release) Pool pool = { 0 };
        Account account;
        Error error;
        if (account_find(&pool, argv[optind], &account, &error) < 0)
                return report_failure("%s", error.text);
        int status = EXIT_SUCCESS;
        for (int i = optind + 1; i < argc; i++)
                if (argv[i][0] != '/')
                        status = usage_error("grant", "%s is not an absolute path", argv[i]);
                else if (grant(argv[i], account.uid, for_socket, &error) < 0)
                        status = report_failure("%s", error.text);
        return status;
}
