/* Stages files beside their places, then moves them in, and takes everything back after a failure. */
#include "cli/host/batch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/common/stream.h"
#include "cli/host/untrusted.h"

/* The service's account reads its config, whatever the caller's umask. */
enum {
        FILE_MODE = 0644,
        FOLDER_MODE = 0755,
};

/* Gives a path that stays in the same folder whatever another account does to the way there. */
static int pin(Pool *pool, const char *path, int *folder, const char **pinned) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        Error ignored;
        int r = place_find_strictly(&place, pool_parent(pool, path), &ignored);
        if (r < 0)
                return r;
        *pinned = path;
        if (place.account.uid != 0) {
                *folder = take_fd(&place.fd);
                *pinned = pool_printf(pool, "%s/%s", descriptor_path(*folder).text, filename_base(path));
        }
        return 0;
}

static int make_folder(Pool *pool, const char *path) {
        CLEANUP(closep) int parent = -1;
        int r = pin(pool, path, &parent, &path);
        if (r < 0)
                return r;
        mode_t mask = umask(0);
        r = mkdir(path, FOLDER_MODE) < 0 ? negative_errno() : 0;
        umask(mask);
        return r == -EEXIST ? -ENOTDIR : r;
}

static int make_folders(Pool *pool, BatchFile *file) {
        for (const char *slash = strchr(file->path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
                const char *folder = pool_printf(pool, "%.*s", (int) (slash - file->path), file->path);
                if (folder_check(folder) == 0)
                        continue;
                int r = make_folder(pool, folder);
                if (r < 0)
                        return r;
                if (!file->new_folder)
                        file->new_folder = folder;
        }
        return 0;
}

/* Someone may have closed a file to others, because it holds a secret. */
static int set_permissions(int fd, const BatchFile *file) {
        struct stat like = { .st_mode = FILE_MODE };
        if (stat(file->like ? file->like : file->path, &like) == 0 && geteuid() == 0 &&
            fchown(fd, like.st_uid, like.st_gid) < 0)
                return negative_errno();
        return fchmod(fd, like.st_mode & ACCESSPERMS) < 0 ? negative_errno() : 0;
}

static bool has_text(const BatchFile *file) {
        CLEANUP(buffer_release) Buffer present = { 0 };
        Error ignored;
        return file_read(file->path, MIB, &present, &ignored) >= 0 &&
               streq(buffer_data(&present), file->text);
}

/* A name that systemd and lull pass over. */
static const char *hidden_name(Pool *pool, const char *path, const char *purpose) {
        return pool_printf(pool, "%s/.%s.%s-%d", pool_parent(pool, path), filename_base(path), purpose,
                           getpid());
}

static int stage_deletion(Pool *pool, BatchFile *file) {
        int r = pin(pool, file->path, &file->folder, &file->pinned);
        if (r >= 0) {
                const char *backup = hidden_name(pool, file->pinned, "old");
                if (link(file->pinned, backup) < 0)
                        r = negative_errno();
                else
                        file->backup = backup;
        }
        return r == -ENOENT || r == -ENOTDIR ? 0 : r;
}

static int stage(Pool *pool, BatchFile *file, bool replace) {
        if (!file->text)
                return stage_deletion(pool, file);
        if (replace && has_text(file))
                return 0;
        if (folder_check(file->path) == 0)
                return -EISDIR;
        int r = make_folders(pool, file);
        if (r >= 0)
                r = pin(pool, file->path, &file->folder, &file->pinned);
        if (r < 0)
                return r;
        const char *staged = hidden_name(pool, file->pinned, "new");
        const char *backup = hidden_name(pool, file->pinned, "old");
        if (pool->failed)
                return -ENOMEM;

        CLEANUP(closep) int fd = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd < 0)
                return negative_errno();
        file->staged = staged;
        if (replace && link(file->pinned, backup) == 0)
                file->backup = backup;
        else if (replace && errno != ENOENT)
                return negative_errno();
        r = set_permissions(fd, file);
        if (r >= 0)
                r = write_all(fd, file->text, file->size > 0 ? file->size : strlen(file->text));
        if (r >= 0 && fsync(fd) < 0)
                r = negative_errno();

        struct stat like;
        if (r >= 0 && file->keeps_time && stat(file->like ? file->like : file->path, &like) == 0)
                (void) futimens(fd, (struct timespec[]){ like.st_atim, like.st_mtim });
        return r;
}

static int commit(BatchFile *file) {
        if (!file->text && file->backup) {
                file->changed = unlink(file->pinned) == 0;
                return file->changed ? 0 : negative_errno();
        }
        if (!file->staged)
                return 0;
        /* Unlike rename(), link() refuses a file that has appeared meanwhile. */
        if ((file->backup ? rename(file->staged, file->pinned) : link(file->staged, file->pinned)) < 0)
                return negative_errno();
        file->changed = true;
        return 0;
}

static void finish(Pool *pool, BatchFile *file, bool undo) {
        if (undo && file->changed)
                (void) (file->backup ? rename(file->backup, file->pinned) : unlink(file->pinned));
        if (file->staged)
                (void) unlink(file->staged);
        if (file->backup)
                (void) unlink(file->backup);
        closep(&file->folder);
        if (!undo || !file->new_folder)
                return;
        for (const char *folder = pool_parent(pool, file->path); after_prefix(folder, file->new_folder);
             folder = pool_parent(pool, folder))
                (void) rmdir(folder);
}

int batch_write(Pool *pool, BatchFile *files, size_t count, bool replace, Error *error) {
        /* Ctrl-C waits until the files are one way or the other. */
        sigset_t all, before;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &before);

        for (size_t i = 0; i < count; i++)
                files[i].folder = -1;

        int r = 0;
        const char *path = NULL;
        for (size_t i = 0; i < count && r >= 0; i++) {
                path = files[i].path;
                r = stage(pool, &files[i], replace);
        }
        for (size_t i = 0; i < count && r >= 0; i++) {
                path = files[i].path;
                r = commit(&files[i]);
        }
        for (size_t i = count; i-- > 0;)
                finish(pool, &files[i], r < 0);

        sigprocmask(SIG_SETMASK, &before, NULL);
        return r < 0 ? error_set(error, r, "cannot write %s: %m; nothing was changed", path) : 0;
}
