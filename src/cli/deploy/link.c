/* Switches a symbolic link by renaming a new one over it. */
#include "cli/deploy/link.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/filesystem.h"

int release_link_lock(ReleaseLink *link, const char *path, Error *error) {
        const char *name = filename_base(path);
        CLEANUP(freep) char *folder = strndup(path, (size_t) (name - path));
        if (!folder || asprintf(&link->draft, "%s.%s.next", folder, name) < 0)
                return error_set(error, -ENOMEM, "%m");
        link->path = path;

        CLEANUP(closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return error_set(error, negative_errno(), "cannot open %s, the folder of ReleaseLink=: %m",
                                 folder);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
                printf("waiting for another deploy in %s\n", folder);
                if (flock(fd, LOCK_EX) < 0)
                        return error_set(error, negative_errno(), "cannot lock %s: %m", folder);
        }
        link->folder = take_fd(&fd);

        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof(target));
        if (length < 0 && errno == EINVAL)
                return error_set(error, -EINVAL,
                                 "ReleaseLink=%s is no link; move it aside, and deploy what it holds", path);
        if (length < 0)
                return errno == ENOENT ? 0 : error_set(error, negative_errno(), "cannot read %s: %m", path);
        link->former = strndup(target, (size_t) length);
        return link->former ? 0 : error_set(error, -ENOMEM, "%m");
}

int release_link_prepare(ReleaseLink *link, const char *folder, Error *error) {
        (void) unlink(link->draft); /* of a command that was killed */
        if (symlink(folder, link->draft) < 0)
                return error_set(error, negative_errno(), "cannot make a link beside %s: %m", link->path);
        return 0;
}

int release_link_switch(ReleaseLink *link, Error *error) {
        if (rename(link->draft, link->path) < 0)
                return error_set(error, negative_errno(), "cannot switch %s: %m", link->path);
        (void) fsync(link->folder);
        return 0;
}

int release_link_restore(ReleaseLink *link, Error *error) {
        if (!link->former)
                return unlink(link->path) < 0
                               ? error_set(error, negative_errno(), "cannot remove %s: %m", link->path)
                               : 0;
        int r = release_link_prepare(link, link->former, error);
        return r < 0 ? r : release_link_switch(link, error);
}

void release_link_close(ReleaseLink *link) {
        if (link->folder >= 0)
                (void) unlink(link->draft);
        closep(&link->folder);
        free(link->draft);
        free(link->former);
}
