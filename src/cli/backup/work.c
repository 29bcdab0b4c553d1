/* Makes work folders, and sees to it that they go. */
#include "cli/backup/work.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "base/filesystem.h"
#include "cli/backup/files.h"
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/host/tree.h"
#include "cli/service/release-store.h"

#define WORK_FOLDERS ".lull-work"
#define ADOPTED_LINK "adopted"
#define RESERVE_MAX (256 * MIB)

enum {
        RESERVE_SHARE = 20,
};

int state_home_provide(Pool *pool, bool user, const char **path, Error *error) {
        char *folder = NULL;
        int r = service_state_folder(SERVICE_DEFAULT, user, &folder, error);
        if (r < 0)
                return r;
        *path = pool_parent(pool, pool_adopt(pool, folder));
        r = pool_error(pool, error);
        return r < 0 ? r : folder_make(*path, error);
}

static void remove_work(int parent, const char *name, int fd) {
        char adopted[PATH_MAX] = "";
        Error ignored;
        if (readlinkat(fd, ADOPTED_LINK, adopted, sizeof(adopted) - 1) > 0)
                (void) unlink(adopted);
        (void) tree_remove(parent, name, &ignored);
}

/* A folder that is in use is locked. */
static void remove_abandoned(int parent) {
        CLEANUP(buffer_release) Buffer path = { 0 };
        CLEANUP(listing_close) Listing listing;
        Error ignored;
        int r = listing_open(&listing, parent, ".", &path, &ignored);
        while (r >= 0 && (r = listing_next(&listing, &ignored)) > 0) {
                CLEANUP(closep) int fd = folder_open(parent, listing.name);
                if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
                        remove_work(parent, listing.name, fd);
        }
}

static _Noreturn void be_janitor(const Work *work, int parent, int leash) {
        sigset_t all;
        sigfillset(&all);
        (void) sigprocmask(SIG_BLOCK, &all, NULL);
        (void) setsid();

        /* Whoever reads the command's output must not wait for this process. */
        int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
        for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
                (void) dup2(nothing, stream);
        close(work->leash);

        char byte;
        (void) !read(leash, &byte, 1);
        remove_work(parent, filename_base(work->path), work->fd);
        _exit(EXIT_SUCCESS);
}

/* tar inherits the leash, so that the janitor does not begin while that still writes. */
static int start_janitor(Work *work, int parent) {
        int ends[2];
        if (pipe(ends) < 0)
                return negative_errno();
        CLEANUP(closep) int reading = ends[0];
        work->leash = ends[1];
        work->janitor = fork();
        if (work->janitor == 0)
                be_janitor(work, parent, reading);
        return work->janitor < 0 ? negative_errno() : 0;
}

static int make_work(Work *work, Pool *pool, const char *home, const char *folders) {
        CLEANUP(closep) int base = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
        CLEANUP(closep) int parent = base < 0 ? negative_errno() : folder_provide_private(base, folders);
        if (parent < 0)
                return parent;
        if (flock(parent, LOCK_EX) < 0)
                return negative_errno();
        remove_abandoned(parent);

        char *name = (char *) pool_printf(pool, "/proc/self/fd/%d/XXXXXX", parent);
        if (pool->failed)
                return -ENOMEM;
        if (!mkdtemp(name))
                return negative_errno();
        work->path = pool_printf(pool, "%s/%s/%s", home, folders, filename_base(name));
        work->fd = folder_open(parent, filename_base(name));
        if (work->fd < 0)
                return work->fd;
        if (flock(work->fd, LOCK_EX) < 0 || flock(parent, LOCK_UN) < 0)
                return negative_errno();
        return pool->failed ? -ENOMEM : start_janitor(work, parent);
}

int work_open(Work *work, Pool *pool, const char *home, Error *error) {
        /* Users may share a $TMPDIR. */
        const char *folders =
                geteuid() == 0 ? WORK_FOLDERS : pool_printf(pool, WORK_FOLDERS "-%u", geteuid());
        int r = make_work(work, pool, home, folders);
        if (r == -EPERM)
                return error_set(error, r, "%s/%s is open to another account; remove it", home, folders);
        return r < 0 ? error_set(error, r, "cannot make a folder in %s/%s: %m", home, folders) : 0;
}

int work_adopt_file(const Work *work, const char *path, Error *error) {
        if (symlinkat(path, work->fd, ADOPTED_LINK) < 0)
                return error_set(error, negative_errno(), "cannot write in %s: %m", work->path);
        return 0;
}

void work_close(Work *work) {
        closep(&work->fd);
        closep(&work->leash);
        if (work->janitor > 0)
                (void) waitpid(work->janitor, NULL, 0);
        work->janitor = 0;
}

/* What is free, less a part for the services: they would fail on a disk that a backup has filled. */
static uint64_t usable_bytes(const struct statvfs *disk) {
        uint64_t available = (uint64_t) disk->f_bavail * disk->f_frsize;
        uint64_t reserve = MIN((uint64_t) disk->f_blocks * disk->f_frsize / RESERVE_SHARE, RESERVE_MAX);
        return available - MIN(available, reserve);
}

int room_claim(Room *room, int fd, const char *path, const Tally *tally, Error *error) {
        struct stat status;
        struct statvfs disk;
        if (fstat(fd, &status) < 0 || fstatvfs(fd, &disk) < 0)
                return error_set(error, negative_errno(), "cannot tell the room in %s: %m", path);

        size_t i = 0;
        while (i < room->count && room->disks[i].device != status.st_dev)
                i++;
        if (i == ROOM_DISKS_MAX)
                return error_set(error, -E2BIG, "the data lies on more than %d disks", ROOM_DISKS_MAX);
        room->count = MAX(room->count, i + 1);
        room->disks[i].device = status.st_dev;
        room->disks[i].bytes += tally->room;
        room->disks[i].entries += tally->entries;

        /* A file system that knows no such limit gives its total as 0. */
        if (disk.f_blocks > 0 && room->disks[i].bytes > usable_bytes(&disk))
                return error_set(
                        error, -ENOSPC,
                        "there is not enough room on the disk of %s: %s is needed, and %s can be spared",
                        path, describe_size(room->disks[i].bytes).text,
                        describe_size(usable_bytes(&disk)).text);
        if (disk.f_files > 0 && room->disks[i].entries > disk.f_favail)
                return error_set(error, -ENOSPC,
                                 "there is not enough room on the disk of %s: %" PRIu64
                                 " inodes are needed, and %" PRIu64 " are free",
                                 path, room->disks[i].entries, (uint64_t) disk.f_favail);
        return 0;
}

bool room_is_used_up(int fd) {
        struct statvfs disk;
        return fstatvfs(fd, &disk) == 0 && disk.f_blocks > 0 && usable_bytes(&disk) == 0;
}
