/* Locks a folder through a file in it. */
#include "cli/host/lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "cli/common/terminal.h"
#include "cli/host/untrusted.h"

#define LOCK_NAME ".lull-lock"

/* -EAGAIN if its holder has deleted it between two steps. */
static int open_lock_file(const void *userdata) {
        const Place *folder = userdata;
        int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
        int fd = openat(folder->fd, LOCK_NAME, flags | O_CREAT | O_EXCL, S_IWUSR);
        if (fd >= 0) {
                if (fchown(fd, (uid_t) -1, folder->status.st_gid) == 0)
                        (void) fchmod(fd, S_IWUSR | (folder->status.st_mode & (S_IWGRP | S_IWOTH)));
                return fd;
        }
        if (errno != EEXIST)
                return negative_errno();
        fd = openat(folder->fd, LOCK_NAME, flags);
        if (fd < 0)
                return errno == ENOENT ? -EAGAIN : negative_errno();
        return fd;
}

/* Returns the locked file, or -EAGAIN if that has lost its name meanwhile. */
static int lock_once(const Place *place, const char *waiting) {
        CLEANUP(closep) int fd = place_act_inside(place, open_lock_file, place);
        if (fd < 0)
                return take_fd(&fd);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
                print_lines(stderr, 0, waiting);
                if (flock(fd, LOCK_EX) < 0)
                        return negative_errno();
        }
        struct stat status;
        if (fstat(fd, &status) < 0)
                return negative_errno();
        return status.st_nlink == 0 ? -EAGAIN : take_fd(&fd);
}

int folder_lock(FolderLock *lock, const char *folder, Error *error) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = place_find(&place, folder, error);
        if (r < 0)
                return r;
        const char *waiting = pool_printf(&place.pool, "waiting for another lull command in %s", folder);
        do
                r = lock_once(&place, waiting);
        while (r == -EAGAIN);
        if (r < 0)
                return error_set(error, r, "cannot lock %s with the file " LOCK_NAME " in it: %m%s", folder,
                                 r == -EACCES && geteuid() != 0 ? "; use sudo" : "");
        *lock = (FolderLock){ .folder = take_fd(&place.fd), .file = r };
        return 0;
}

void folder_unlock(FolderLock *lock) {
        if (lock->file >= 0)
                (void) unlinkat(lock->folder, LOCK_NAME, 0);
        closep(&lock->file);
        closep(&lock->folder);
}
