/* Keeps the files and the locks of the holders. */
#include "cli/systemd/unit-claims.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/value.h"
#include "cli/common/pool.h"
#include "cli/host/paths.h"

/* No service can have a dot in its name, and no unit a suffix like those of the other files here. */
#define CLAIMS_FOLDER "lull/leases.d"

int claims_open(Claims *claims, bool user, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(freep) char *home = NULL;
        int r = service_runtime_home(user, &home, error);
        if (r < 0)
                return r;
        const char *path = pool_printf(&pool, "%s/" CLAIMS_FOLDER, home);
        if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
                return error_set(error, negative_errno(), "cannot create %s: %m", path);
        claims->folder = open(path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (claims->folder < 0)
                return error_set(error, negative_errno(), "cannot open %s: %m", path);
        return 0;
}

void claims_release(Claims *claims) {
        closep(&claims->folder);
}

static int claims_open_file(const Claims *claims, const char *name, Error *error) {
        int fd = openat(claims->folder, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd < 0)
                return error_set(error, negative_errno(), "cannot open " CLAIMS_FOLDER "/%s: %m", name);
        return fd;
}

static int claims_lock_file(const Claims *claims, const char *name, int kind, Error *error) {
        CLEANUP(closep) int fd = claims_open_file(claims, name, error);
        if (fd >= 0 && flock(fd, kind) < 0)
                return error_set(error, negative_errno(), "cannot lock " CLAIMS_FOLDER "/%s: %m", name);
        return take_fd(&fd);
}

int claims_lock(const Claims *claims, Error *error) {
        return claims_lock_file(claims, "lock", LOCK_EX, error);
}

int claims_hold(const Claims *claims, const char *unit, Error *error) {
        return claims_lock_file(claims, unit, LOCK_SH, error);
}

int claims_lock_app(const Claims *claims, const char *service, Error *error) {
        char name[UNIT_NAME_SIZE];
        (void) snprintf(name, sizeof(name), "%s.app", service);
        return claims_lock_file(claims, name, LOCK_EX, error);
}

bool claims_is_held(const Claims *claims, const char *unit) {
        CLEANUP(closep) int fd = openat(claims->folder, unit, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0;
}

/* The file is empty, or has "JOB INVOCATION". */
Claim claims_read(const Claims *claims, const char *unit) {
        CLEANUP(closep) int fd = openat(claims->folder, unit, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        char text[2 * UNIT_WORD_SIZE] = "";
        if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
                return (Claim){ 0 };

        char *invocation = text;
        uint64_t job = 0;
        if (parse_number(strsep(&invocation, " "), &job) < 0 || !invocation)
                return (Claim){ 0 };
        Claim claim = { .is_lulls = true, .job = (uint32_t) job };
        (void) snprintf(claim.invocation, sizeof(claim.invocation), "%.*s", UNIT_WORD_SIZE - 1, invocation);
        return claim;
}

int claims_write(const Claims *claims, const char *unit, const Claim *claim, Error *error) {
        char text[2 * UNIT_WORD_SIZE] = "";
        if (claim->is_lulls)
                (void) snprintf(text, sizeof(text), "%" PRIu32 " %s", claim->job, claim->invocation);
        CLEANUP(closep) int fd = claims_open_file(claims, unit, error);
        if (fd < 0)
                return fd;
        ssize_t length = (ssize_t) strlen(text);
        if (write(fd, text, (size_t) length) != length || ftruncate(fd, length) < 0)
                return error_set(error, negative_errno(), "cannot write " CLAIMS_FOLDER "/%s: %m", unit);
        return 0;
}
