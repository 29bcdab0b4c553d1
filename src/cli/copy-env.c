/* lull copy-env: gives a service's account a copy of an environment file that root keeps. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/filesystem.h"
#include "cli/common/options.h"
#include "cli/common/pool.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/verbs.h"
#include "config/config.h"

static const char help[] =
        "Usage: lull copy-env ACCOUNT FILE COPY\n\n"
        "Copies an environment file to where only ACCOUNT can read it: what NAME.env.service starts.\n"
        "If FILE cannot be read, the last copy stays.\n";

/* install(1) makes the folders and sets the SELinux labels. It gets what has been read, and never the path.
 */
static int copy(const char *account, const char *path, const char *target, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = file_read(path, CONFIG_SIZE_MAX, &text, error);
        if (r < 0)
                return r;
        CLEANUP(closep) int memory = memfd_create("environment", 0);
        if (memory < 0 || write_buffer(memory, &text) < 0)
                return error_set(error, -EIO, "cannot keep %s in memory", path);

        const char *source = pool_printf(&pool, "/proc/self/fd/%d", memory);
        const char *staged = pool_printf(&pool, "%s~", target);
        const char *install[] = {
                "install", "-DTZ", "-m", "0400", "-o", account, "--", source, staged, NULL
        };
        r = pool_error(&pool, error);
        if (r >= 0)
                r = tool_run(install, NULL, error);
        if (r > 0)
                return error_set(error, -EIO, "cannot write %s", staged);
        if (r == 0 && rename(staged, target) < 0)
                return error_set(error, negative_errno(), "cannot replace %s: %m", target);
        return r;
}

int verb_copy_env(int argc, char **argv) {
        static const struct option options[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
        if (option_next(argc, argv, options, help) != OPTION_END)
                return EXIT_USAGE;
        if (argc - optind != 3)
                return usage_error(argv[0], "give an account, a file and the path of its copy");

        Error error;
        if (copy(argv[optind], argv[optind + 1], argv[optind + 2], &error) < 0)
                return report_failure("%s", error.text);
        return EXIT_SUCCESS;
}
