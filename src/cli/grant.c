/* lull grant: what runs as root beside a service with --readable, and for a socket that another one --uses.
 */
#include <poll.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/host/account.h"
#include "cli/host/readable.h"
#include "cli/verbs.h"
#include "sys/notify.h"

/* An app may be able to write below a path. It must not keep root busy that way. */
#define REST_FACTOR 10
#define REST_MIN (10 * MSEC)

enum {
        OPTION_SOCKET = OPTION_LONG_ONLY,
        OPTION_WATCH,
};

static const struct option options[] = {
        { "help", no_argument, NULL, 'h' },
        { "socket", no_argument, NULL, OPTION_SOCKET },
        { "watch", no_argument, NULL, OPTION_WATCH },
        { 0 },
};

static const char help[] =
        "Usage: lull grant [--socket | --watch] ACCOUNT PATH...\n\n"
        "Lets ACCOUNT read the files at or below each PATH that are open to " WEB_ACCOUNT ".\n"
        "A service with readable paths runs this by itself.\n\n"
        "  --socket              Let it connect to each PATH instead: a service that it uses\n"
        "  --watch               Go on with each file that is added or replaced\n";

typedef struct Grant {
        char **paths;
        uid_t uid;
        bool for_sockets;
        bool has_failed; /* the last time, so it has been reported */
} Grant;

/* A path that fails does not cost the others. */
static void grant_all(Grant *grant, int inotify) {
        bool has_failed = false;
        for (char **path = grant->paths; *path; path++) {
                Error error;
                int r = grant->for_sockets ? socket_set_access(*path, grant->uid, true, &error)
                                           : readable_grant(*path, grant->uid, inotify, &error);
                if (r < 0 && !grant->has_failed)
                        report_failure("%s", error.text);
                has_failed |= r < 0;
        }
        grant->has_failed = has_failed;
}

static int grant_forever(Grant *grant) {
        for (bool is_first = true;; is_first = false) {
                Usec began = clock_now(CLOCK_THREAD_CPUTIME_ID);
                CLEANUP(closep) int inotify = inotify_init1(IN_CLOEXEC);
                if (inotify < 0) {
                        report_failure("cannot watch for new files: %m; raise fs.inotify.max_user_instances");
                        grant_all(grant, -1);
                        return EXIT_FAILURE;
                }
                grant_all(grant, inotify);
                if (is_first)
                        (void) notify("READY=1");

                Usec took = clock_now(CLOCK_THREAD_CPUTIME_ID) - began;
                usleep((useconds_t) MAX(REST_MIN, REST_FACTOR * took));
                (void) poll(&(struct pollfd){ .fd = inotify, .events = POLLIN }, 1, -1);
        }
}

int verb_grant(int argc, char **argv) {
        int mode = option_next(argc, argv, options, help);
        if (mode != OPTION_END &&
            (mode == OPTION_WRONG || option_next(argc, argv, options, help) != OPTION_END))
                return EXIT_USAGE;
        if (argc - optind < 2)
                return usage_error("grant", "give an account and at least one path");

        CLEANUP(pool_release) Pool pool = { 0 };
        Account account;
        Error error;
        if (account_find(&pool, argv[optind], &account, &error) < 0)
                return report_failure("%s", error.text);
        Grant grant = { argv + optind + 1, account.uid, .for_sockets = mode == OPTION_SOCKET };
        for (char **path = grant.paths; *path; path++)
                if (**path != '/')
                        return usage_error("grant", "%s is not an absolute path", *path);
        if (mode == OPTION_WATCH)
                return grant_forever(&grant);
        grant_all(&grant, -1);
        return grant.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
