/* Lists folders, and reads and writes files, by descriptor. */
#include "cli/backup/files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>

#include "base/filesystem.h"
#include "cli/common/stream.h"

#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* The name is gone, or stands for something else by now. */
static int as_absence(int code) {
        return code == -ELOOP || code == -ENOTDIR || code == -ENXIO ? -ENOENT : code;
}

int listing_open(Listing *listing, int parent, const char *name, Buffer *path, Error *error) {
        *listing = (Listing){ .path = path, .path_length = buffer_size(path) };
        CLEANUP(closep) int fd = openat(parent, name, OPEN_FLAGS | O_DIRECTORY);
        if (fd < 0 || !(listing->stream = fdopendir(fd)))
                return error_set(error, as_absence(negative_errno()), "cannot list %s: %m",
                                 buffer_data(path));
        listing->fd = take_fd(&fd);
        return 0;
}

int listing_next(Listing *listing, Error *error) {
        Buffer *path = listing->path;
        for (;;) {
                buffer_truncate(path, listing->path_length);
                listing->name = folder_next_name(listing->stream);
                if (!listing->name && errno != 0)
                        return error_set(error, negative_errno(), "cannot list %s: %m", buffer_data(path));
                if (!listing->name)
                        return 0;

                buffer_append_char(path, '/');
                buffer_append_text(path, listing->name);
                if (buffer_error(path) < 0)
                        return error_set(error, -ENOMEM, "%m");
                if (buffer_size(path) > TREE_PATH_MAX)
                        return error_set(error, -ENAMETOOLONG, "a path is longer than %d bytes: %.200s...",
                                         TREE_PATH_MAX, buffer_data(path));
                if (fstatat(listing->fd, listing->name, &listing->status, AT_SYMLINK_NOFOLLOW) == 0)
                        return 1;
                if (errno != ENOENT)
                        return error_set(error, negative_errno(), "cannot read %s: %m", buffer_data(path));
        }
}

void listing_close(Listing *listing) {
        if (!listing->stream)
                return;
        buffer_truncate(listing->path, listing->path_length);
        (void) closedir(TAKE(listing->stream));
}

/* Goes along the first `length` bytes of the path. */
static int folder_walk(int base, const char *path, size_t length, bool makes) {
        CLEANUP(freep) char *names = strndup(path, length);
        if (!names)
                return -ENOMEM;
        CLEANUP(closep) int fd = -1;
        char *rest = NULL;
        for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
                int parent = fd < 0 ? base : fd;
                int next = openat(parent, name, OPEN_FLAGS | O_DIRECTORY);
                if (next < 0 && errno == ENOENT && makes &&
                    (mkdirat(parent, name, S_IRWXU) == 0 || errno == EEXIST))
                        next = openat(parent, name, OPEN_FLAGS | O_DIRECTORY);
                if (next < 0)
                        return negative_errno();
                closep(&fd);
                fd = next;
        }
        if (fd < 0)
                fd = openat(base, ".", OPEN_FLAGS);
        return fd < 0 ? negative_errno() : take_fd(&fd);
}

int folder_open(int base, const char *path) {
        return folder_walk(base, path, strlen(path), false);
}

int folder_provide(int base, const char *path) {
        return folder_walk(base, path, strlen(path), true);
}

int folder_provide_private(int base, const char *name) {
        CLEANUP(closep) int fd = folder_provide(base, name);
        struct stat status;
        if (fd < 0)
                return fd;
        if (fstat(fd, &status) < 0 || status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)))
                return -EPERM;

        /* What is made in it must not inherit the ACL or the group of the folder above. */
        (void) fremovexattr(fd, "system.posix_acl_default");
        return fchmod(fd, S_IRWXU) < 0 ? negative_errno() : take_fd(&fd);
}

bool folder_shares_mount(int fd, const char *path) {
        struct statx a, b;
        return statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &a) == 0 &&
               statx(AT_FDCWD, path, 0, STATX_MNT_ID, &b) == 0 && a.stx_mnt_id == b.stx_mnt_id &&
               a.stx_dev_major == b.stx_dev_major && a.stx_dev_minor == b.stx_dev_minor;
}

int write_at(int fd, const void *data, size_t size, off_t offset) {
        for (size_t done = 0; done < size;) {
                ssize_t n = pwrite(fd, (const char *) data + done, size - done, offset + (off_t) done);
                if (n < 0)
                        return negative_errno();
                done += (size_t) n;
        }
        return 0;
}

int file_create(int base, const char *path, const Buffer *contents) {
        const char *name = filename_base(path);
        if (buffer_error(contents) < 0)
                return -ENOMEM;
        CLEANUP(closep) int folder = folder_walk(base, path, (size_t) (name - path), true);
        if (folder < 0)
                return folder;
        if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
                return negative_errno();
        CLEANUP(closep)
        int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd < 0)
                return negative_errno();
        int r = write_at(fd, buffer_data(contents), buffer_size(contents), 0);
        return r < 0 ? r : take_fd(&fd);
}

int file_load(int base, const char *path, size_t limit, Buffer *contents, struct stat *status) {
        const char *name = filename_base(path);
        CLEANUP(closep) int folder = folder_walk(base, path, (size_t) (name - path), false);
        struct stat found;
        CLEANUP(closep) int fd = folder < 0 ? folder : regular_open(folder, name, &found);
        if (fd < 0)
                return fd;
        if ((uint64_t) found.st_size > limit)
                return -EFBIG;
        char *room = buffer_reserve(contents, (size_t) found.st_size + 1);
        if (!room)
                return -ENOMEM;
        ssize_t size = read(fd, room, (size_t) found.st_size);
        if (size < 0)
                return negative_errno();
        buffer_commit(contents, (size_t) size);
        if (status)
                *status = found;
        return 0;
}

int regular_open(int folder, const char *name, struct stat *status) {
        CLEANUP(closep) int fd = openat(folder, name, OPEN_FLAGS);
        if (fd < 0 || fstat(fd, status) < 0)
                return as_absence(negative_errno());
        return S_ISREG(status->st_mode) ? take_fd(&fd) : -ENOENT;
}

int pieces_next(Pieces *pieces) {
        static char data[PIECE_SIZE];
        off_t end = pieces->status->st_size;
        pieces->offset += (off_t) pieces->size;
        pieces->size = 0;
        if (pieces->offset < end && file_has_holes(pieces->status)) {
                off_t next = lseek(pieces->fd, pieces->offset, SEEK_DATA);
                if (next < 0)
                        return errno == ENXIO ? 0 : negative_errno();
                pieces->offset = next - next % (off_t) PIECE_SIZE;
        }
        if (pieces->offset >= end)
                return 0;

        size_t size = (size_t) MIN(end - pieces->offset, (off_t) PIECE_SIZE);
        for (size_t done = 0; done < size;) {
                ssize_t n = pread(pieces->fd, data + done, size - done, pieces->offset + (off_t) done);
                if (n < 0)
                        return negative_errno();
                if (n == 0) {
                        memset(data + done, 0, size - done);
                        break;
                }
                done += (size_t) n;
        }

        uint64_t checksum = checksum_piece(data, size, (uint64_t) pieces->offset);
        pieces->data = data;
        pieces->size = size;
        pieces->is_blank = checksum == 0;
        pieces->checksum += checksum;
        return 1;
}

int contents_checksum(int folder, const char *name, mode_t mode, uint64_t *checksum) {
        if (S_ISLNK(mode)) {
                char target[PATH_MAX];
                ssize_t length = readlinkat(folder, name, target, sizeof(target));
                if (length < 0)
                        return negative_errno();
                *checksum = checksum_bytes(target, (size_t) length);
                return 0;
        }
        if (!S_ISREG(mode)) {
                *checksum = 0;
                return 0;
        }

        struct stat status;
        CLEANUP(closep) int fd = regular_open(folder, name, &status);
        if (fd < 0)
                return fd;
        Pieces pieces = { .fd = fd, .status = &status };
        int r;
        do
                r = pieces_next(&pieces);
        while (r > 0);
        if (r == 0)
                *checksum = pieces.checksum;
        return r;
}
