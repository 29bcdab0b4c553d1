/* Stages files beside their places, then moves them in, and takes everything back after a failure. */
#include "cli/common/batch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"

/* The service's account reads its config, whatever the caller's umask. */
enum {
        FILE_MODE = 0644,
        FOLDER_MODE = 0755,
};

static int make_folders(Pool *pool, BatchFile *file) {
        for (const char *slash = strchr(file->path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
                const char *folder = pool_printf(pool, "%.*s", (int) (slash - file->path), file->path);
                if (folder_check(folder) == 0)
                        continue;
                if (mkdir(folder, FOLDER_MODE) < 0)
                        return errno == EEXIST ? -ENOTDIR : negative_errno();
                if (!file->new_folder)
                        file->new_folder = folder;
                if (chmod(folder, FOLDER_MODE) < 0)
                        return negative_errno();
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

static int write_all(int fd, const char *text, size_t size) {
        for (size_t left = size; left > 0;) {
                ssize_t written = write(fd, text, left);
                if (written < 0)
                        return negative_errno();
                text += written;
                left -= (size_t) written;
        }
        return fsync(fd) < 0 ? negative_errno() : 0;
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

static int stage(Pool *pool, BatchFile *file, bool replace) {
        if (!file->text) {
                const char *backup = hidden_name(pool, file->path, "old");
                if (link(file->path, backup) < 0)
                        return errno == ENOENT || errno == ENOTDIR ? 0 : negative_errno();
                file->backup = backup;
                return 0;
        }
        if (replace && has_text(file))
                return 0;
        if (folder_check(file->path) == 0)
                return -EISDIR;
        int r = make_folders(pool, file);
        const char *staged = hidden_name(pool, file->path, "new"),
                   *backup = hidden_name(pool, file->path, "old");
        if (r < 0 || pool->failed)
                return pool->failed ? -ENOMEM : r;

        CLEANUP(closep) int fd = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd < 0)
                return negative_errno();
        file->staged = staged;
        if (replace && link(file->path, backup) == 0)
                file->backup = backup;
        else if (replace && errno != ENOENT)
                return negative_errno();
        r = set_permissions(fd, file);
        if (r >= 0)
                r = write_all(fd, file->text, file->size > 0 ? file->size : strlen(file->text));

        struct stat like;
        if (r >= 0 && file->keeps_time && stat(file->like ? file->like : file->path, &like) == 0)
                (void) futimens(fd, (struct timespec[]){ like.st_atim, like.st_mtim });
        return r;
}

static int commit(BatchFile *file) {
        if (!file->text && file->backup) {
                file->changed = unlink(file->path) == 0;
                return file->changed ? 0 : negative_errno();
        }
        if (!file->staged)
                return 0;
        /* Unlike rename(), link() refuses a file that has appeared meanwhile. */
        if ((file->backup ? rename(file->staged, file->path) : link(file->staged, file->path)) < 0)
                return negative_errno();
        file->changed = true;
        return 0;
}

static void finish(Pool *pool, BatchFile *file, bool undo) {
        if (undo && file->changed)
                (void) (file->backup ? rename(file->backup, file->path) : unlink(file->path));
        if (file->staged)
                (void) unlink(file->staged);
        if (file->backup)
                (void) unlink(file->backup);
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
