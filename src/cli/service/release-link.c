/* Switches a symbolic link by renaming a new one over it. */
#include "cli/service/release-link.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "config/config.h"

int release_link_lock(ReleaseLink *link, const char *path, Error *error) {
        const char *name = filename_base(path);
        CLEANUP(freep) char *folder = strndup(path, (size_t) (name - path));
        if (!folder || asprintf(&link->draft, ".%s.next", name) < 0)
                return error_set(error, -ENOMEM, "%m");
        link->path = path;

        folder[MAX(strlen(folder), 2U) - 1] = '\0';
        int r = place_find(&link->folder, folder, error);
        if (r < 0)
                return error_set(error, r, "cannot open the folder of ReleaseLink=: %s", error->text);
        r = folder_lock(&link->lock, folder, error);
        if (r < 0)
                return r;

        char target[PATH_MAX];
        ssize_t length = readlinkat(link->folder.fd, name, target, sizeof(target));
        if (length < 0 && errno == EINVAL)
                return error_set(error, -EINVAL,
                                 "ReleaseLink=%s is no link; move it aside, and deploy what it holds", path);
        if (length < 0)
                return errno == ENOENT ? 0 : error_set(error, negative_errno(), "cannot read %s: %m", path);
        link->former = strndup(target, (size_t) length);
        return link->former ? 0 : error_set(error, -ENOMEM, "%m");
}

typedef struct Draft {
        const ReleaseLink *link;
        const char *target;
} Draft;

static int make_draft(const void *userdata) {
        const Draft *draft = userdata;
        const ReleaseLink *link = draft->link;
        (void) unlinkat(link->folder.fd, link->draft, 0); /* of a command that was killed */
        return symlinkat(draft->target, link->folder.fd, link->draft) < 0 ? negative_errno() : 0;
}

static int move_draft(const void *userdata) {
        const ReleaseLink *link = userdata;
        if (renameat(link->folder.fd, link->draft, link->folder.fd, filename_base(link->path)) < 0)
                return negative_errno();
        CLEANUP(closep) int folder = openat(link->folder.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        (void) fsync(folder);
        return 0;
}

static int remove_link(const void *userdata) {
        const ReleaseLink *link = userdata;
        return unlinkat(link->folder.fd, filename_base(link->path), 0) < 0 ? negative_errno() : 0;
}

int release_link_prepare(ReleaseLink *link, const char *folder, Error *error) {
        int r = place_act_inside(&link->folder, make_draft, &(Draft){ link, folder });
        return r < 0 ? error_set(error, r, "cannot make a link beside %s: %m", link->path) : 0;
}

int release_link_switch(ReleaseLink *link, Error *error) {
        int r = place_act_inside(&link->folder, move_draft, link);
        return r < 0 ? error_set(error, r, "cannot switch %s: %m", link->path) : 0;
}

int release_link_restore(ReleaseLink *link, Error *error) {
        if (!link->former) {
                int r = place_act_inside(&link->folder, remove_link, link);
                return r < 0 ? error_set(error, r, "cannot remove %s: %m", link->path) : 0;
        }
        int r = release_link_prepare(link, link->former, error);
        return r < 0 ? r : release_link_switch(link, error);
}

void release_link_close(ReleaseLink *link) {
        if (link->lock.file >= 0)
                (void) unlinkat(link->folder.fd, link->draft, 0);
        folder_unlock(&link->lock);
        place_close(&link->folder);
        free(link->draft);
        free(link->former);
}

int release_link_check_made(const char *config_path, Error *error) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error ignored;
        if (config_load_without_roots(config_path, &config, &ignored) < 0)
                return 0;
        const char *link = config->server.release_link;
        struct stat status;
        if (!link || lstat(link, &status) == 0 || errno != ENOENT)
                return 0;
        return error_set(error, -ENOENT, "there is no release yet: ReleaseLink=%s does not exist", link);
}
