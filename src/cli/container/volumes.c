/* Makes volumes, fills them from the image, and gives them to the container's ids. */
#include "cli/container/volumes.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cli/common/stream.h"
#include "cli/common/tool.h"
#include "cli/host/paths.h"
#include "cli/host/podman.h"
#include "cli/host/tree.h"

#define UNFINISHED "%new"

enum {
        DEPTH_MAX = 256,
};

int volumes_open(const char *service, Error *error) {
        CLEANUP(freep) char *path = NULL;
        int r = service_state_folder(service, false, &path, error);
        if (r < 0)
                return r;
        CLEANUP(closep) int state = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (state < 0 || (mkdirat(state, VOLUMES_FOLDER, S_IRWXU) < 0 && errno != EEXIST))
                return error_set(error, negative_errno(), "cannot make %s/" VOLUMES_FOLDER ": %m", path);

        struct stat status;
        CLEANUP(closep)
        int volumes = openat(state, VOLUMES_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (volumes < 0 || fstat(volumes, &status) < 0 || !volumes_folder_is_roots(&status))
                return error_set(
                        error, -EPERM,
                        "%s/" VOLUMES_FOLDER " must be a folder of root's with mode 0700, and no link", path);

        /* An app and its workers start together. Only root can open the folder, and so hold this lock. */
        if (flock(volumes, LOCK_EX) < 0)
                return error_set(error, negative_errno(), "cannot lock the volumes: %m");
        return take_fd(&volumes);
}

int volumes_show(Pool *pool, int volumes, const char *service, Error *error) {
        const char *path = image_volumes_path(pool, service);
        struct stat wanted;
        struct stat shown;
        if (fstat(volumes, &wanted) == 0 && stat(path, &shown) == 0 && wanted.st_dev == shown.st_dev &&
            wanted.st_ino == shown.st_ino)
                return 0;

        /* A restore has put another folder in its place. */
        (void) umount2(path, MNT_DETACH);
        if ((mkdir(path, S_IRWXU) < 0 && errno != EEXIST) ||
            mount(pool_printf(pool, "/proc/self/fd/%d", volumes), path, NULL, MS_BIND | MS_REC, NULL) < 0)
                return error_set(error, negative_errno(), "cannot mount the volumes at %s: %m", path);
        return 0;
}

/* Flat, since a container could put a link on the way to a volume that lay inside another. */
static const char *name_folder(Pool *pool, const char *path) {
        Buffer name = { 0 };
        for (path++; *path; path++)
                if (*path == '/')
                        buffer_append_char(&name, '-');
                else if (*path == '-' || *path == '%')
                        buffer_printf(&name, "%%%02x", *path);
                else
                        buffer_append_char(&name, *path);
        return pool_adopt(pool, buffer_steal(&name));
}

static int shift_tree(int parent, const char *name, uid_t first_id, unsigned depth);

static int shift_contents(int parent, const char *name, uid_t first_id, unsigned depth) {
        if (depth > DEPTH_MAX)
                return -ELOOP;
        CLEANUP(closep) int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        CLEANUP(closedirp) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
        if (!folder)
                return negative_errno();
        (void) take_fd(&fd);

        int r = 0;
        for (const char *inner; r >= 0 && (inner = folder_next_name(folder));)
                r = shift_tree(dirfd(folder), inner, first_id, depth + 1);
        return r;
}

/* A folder comes after its contents, so one that is done vouches for them. */
static int shift_tree(int parent, const char *name, uid_t first_id, unsigned depth) {
        struct stat status;
        if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                return negative_errno();
        int r = S_ISDIR(status.st_mode) ? shift_contents(parent, name, first_id, depth) : 0;
        if (r < 0)
                return r;
        if (fchownat(parent, name, first_id + status.st_uid % CONTAINER_IDS,
                     first_id + status.st_gid % CONTAINER_IDS, AT_SYMLINK_NOFOLLOW) < 0)
                return negative_errno();
        return 0;
}

/* Returns 0 if the image has no folder at that path. Its links lead nowhere outside it. */
static int copy_from_root(Pool *pool, const char *root_path, const char *path, int volumes, Error *error) {
        struct open_how how = { O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
        CLEANUP(closep) int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (root < 0)
                return error_set(error, negative_errno(), "cannot open the image at %s: %m", root_path);
        CLEANUP(closep) int source = (int) syscall(SYS_openat2, root, path, &how, sizeof(how));
        if (source < 0 && errno == ENOENT)
                return 0;
        if (source < 0)
                return error_set(error, negative_errno(), "cannot open %s in the image: %m", path);

        CLEANUP(buffer_release) Buffer output = { 0 };
        const char *from = pool_printf(pool, "/proc/%d/fd/%d/.", getpid(), source);
        const char *to = pool_printf(pool, "/proc/%d/fd/%d/%s", getpid(), volumes, UNFINISHED);
        int r = tool_run((const char *[]){ "cp", "--archive", "--no-target-directory", from, to, NULL },
                         &output, error);
        if (r > 0)
                return error_set(error, -EIO, "cannot copy %s from the image: %s", path,
                                 buffer_data(&output));
        return r < 0 ? r : 1;
}

static int copy_from_image(Pool *pool, const Image *image, const char *path, int volumes, Error *error) {
        const char *root = NULL;
        int r = podman_ask(pool, (const char *[]){ "image", "mount", PODMAN_NO_EVENTS, image->id, NULL },
                           &root, error);
        if (r < 0)
                return r;
        r = copy_from_root(pool, root, path, volumes, error);
        Error ignored;
        (void) podman_do((const char *[]){ "image", "unmount", PODMAN_NO_EVENTS, image->id, NULL }, &ignored);
        return r;
}

/* It appears whole or not at all, also after a power cut. */
static int volume_make(Pool *pool, int volumes, const Image *image, Volume *volume, Error *error) {
        int r = tree_remove(volumes, UNFINISHED, error);
        if (r >= 0)
                r = copy_from_image(pool, image, volume->path, volumes, error);
        if (r < 0)
                return r;
        volume->wants_owner = r == 0;
        if ((volume->wants_owner && mkdirat(volumes, UNFINISHED, 0755) < 0) ||
            (!volume->wants_owner && syncfs(volumes) < 0) ||
            renameat(volumes, UNFINISHED, volumes, volume->name) < 0)
                return error_set(error, negative_errno(), "cannot make the volume %s: %m", volume->path);
        return 0;
}

int volume_prepare(Pool *pool, int volumes, const Image *image, uid_t first_id, Volume *volume,
                   Error *error) {
        volume->name = name_folder(pool, volume->path);
        int r = pool_error(pool, error);
        if (r >= 0 && faccessat(volumes, volume->name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
                r = volume_make(pool, volumes, image, volume, error);
        if (r < 0)
                return r;

        struct stat status;
        if (fstatat(volumes, volume->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                return error_set(error, negative_errno(), "cannot look at the volume %s: %m", volume->path);
        if (!S_ISDIR(status.st_mode))
                return error_set(error, -ENOTDIR, VOLUMES_FOLDER "/%s must be a folder, and no link",
                                 volume->name);
        if (status.st_uid - first_id < CONTAINER_IDS)
                return 0;
        r = shift_tree(volumes, volume->name, first_id, 0);
        return r < 0 ? error_set(error, r, "cannot give the volume %s to the container: %m", volume->path)
                     : 0;
}
