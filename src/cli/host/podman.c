/* Runs Podman, and words its failures. */
#include "cli/host/podman.h"

#include <assert.h>

#include "cli/common/tool.h"

enum {
        WORDS_MAX = 24,
        OLDEST_VERSION = 5,
};

static const char *trim(Pool *pool, Buffer *text) {
        while (buffer_size(text) > 0 && buffer_data(text)[buffer_size(text) - 1] == '\n')
                buffer_truncate(text, buffer_size(text) - 1);
        return pool_printf(pool, "%s", buffer_data(text));
}

static int podman_call(Pool *pool, const char *const *words, bool is_shown, const char **answer,
                       Error *error) {
        const char *command[WORDS_MAX + 2] = { "podman" };
        for (size_t i = 0; words[i]; i++) {
                assert(i < WORDS_MAX);
                command[i + 1] = words[i];
        }

        CLEANUP(buffer_release) Buffer output = { 0 };
        CLEANUP(buffer_release) Buffer complaints = { 0 };
        int r = tool_run_apart(command, &output, is_shown ? NULL : &complaints, error);
        if (r < 0)
                return r;
        if (r > 0 && buffer_size(&complaints) == 0)
                return error_set(error, -EIO, "`podman %s` exited with status %d", words[0], r);
        if (r > 0)
                return error_set(error, -EIO, "`podman %s` failed: %s", words[0], trim(pool, &complaints));
        *answer = trim(pool, &output);
        return pool_error(pool, error);
}

int podman_ask(Pool *pool, const char *const *words, const char **answer, Error *error) {
        return podman_call(pool, words, false, answer, error);
}

int podman_show(Pool *pool, const char *const *words, const char **answer, Error *error) {
        return podman_call(pool, words, true, answer, error);
}

int podman_do(const char *const *words, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *unused = NULL;
        return podman_ask(&pool, words, &unused, error);
}

int podman_check(Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *version = NULL;
        int r = podman_ask(&pool, (const char *[]){ "--version", NULL }, &version, error);
        if (r == -ENOENT)
                return error_set(
                        error, r,
                        "--image needs Podman %d or later, as in Debian 13; install the package podman",
                        OLDEST_VERSION);
        if (r < 0)
                return r;
        if (strtol(version + strcspn(version, "0123456789"), NULL, 10) < OLDEST_VERSION)
                return error_set(error, -EOPNOTSUPP,
                                 "--image needs Podman %d or later, as in Debian 13, and this is %s.\n"
                                 "Give the container a unit of its own, and use --unit.",
                                 OLDEST_VERSION, version);
        return 0;
}
