/* Small jobs on file names and small files. */
#include "base/filesystem.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/value.h"

#define DEFAULT_SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define READ_SIZE (4 * KIB)

static void append_segments(Buffer *out, const char *path) {
        while (*path) {
                size_t length = strcspn(path, "/");
                if (length > 1 || (length == 1 && path[0] != '.')) {
                        buffer_append_char(out, '/');
                        buffer_append(out, path, length);
                }
                path += length + (path[length] == '/');
        }
}

char *filename_absolute(const char *folder, const char *path) {
        CLEANUP(buffer_release) Buffer out = { 0 };
        if (path[0] != '/' && (!folder || folder[0] != '/')) {
                CLEANUP(freep) char *current = get_current_dir_name();
                if (!current)
                        return NULL;
                append_segments(&out, current);
        }
        if (path[0] != '/' && folder)
                append_segments(&out, folder);
        append_segments(&out, path);
        if (buffer_size(&out) == 0)
                buffer_append_char(&out, '/');
        return buffer_steal(&out);
}

const char *filename_base(const char *path) {
        const char *slash = strrchr(path, '/');
        return slash ? slash + 1 : path;
}

static int read_to_end(int fd, size_t limit, Buffer *contents) {
        for (size_t total = 0; total <= limit;) {
                char *room = buffer_reserve(contents, READ_SIZE);
                if (!room)
                        return -ENOMEM;
                ssize_t n = read(fd, room, READ_SIZE);
                if (n <= 0)
                        return n < 0 ? negative_errno() : 0;
                buffer_commit(contents, (size_t) n);
                total += (size_t) n;
        }
        return -EFBIG;
}

static int refuse_type(const char *path, const struct stat *status, Error *error) {
        return error_set(error, -EINVAL, "%s: it is %s, not a regular file", path,
                         S_ISDIR(status->st_mode) ? "a folder" : "a pipe, socket or device");
}

/* Merely to open a device can have an effect. */
static int open_regular(const char *path, Error *error) {
        struct stat status;
        if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
                return refuse_type(path, &status, error);
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        return fd < 0 ? error_set(error, negative_errno(), "%s: cannot read it: %m", path) : fd;
}

static int (*file_opener)(const char *path, Error *error);

void file_set_opener(int (*opener)(const char *path, Error *error)) {
        file_opener = opener;
}

int file_read(const char *path, size_t limit, Buffer *contents, Error *error) {
        CLEANUP(closep) int fd = file_opener ? file_opener(path, error) : open_regular(path, error);
        return fd < 0 ? fd : file_read_open(fd, path, limit, contents, error);
}

int file_read_open(int fd, const char *path, size_t limit, Buffer *contents, Error *error) {
        struct stat status;
        if (fstat(fd, &status) < 0)
                return error_set(error, negative_errno(), "%s: cannot read it: %m", path);
        if (!S_ISREG(status.st_mode))
                return refuse_type(path, &status, error);

        int r = (uint64_t) status.st_size > limit ? -EFBIG : read_to_end(fd, limit, contents);
        if (r == -EFBIG)
                return error_set(error, r, "%s: it is too large; the limit is %s", path,
                                 format_size(limit).text);
        if (r < 0)
                return error_set(error, r, "%s: cannot read it: %m", path);
        return 0;
}

int folder_check(const char *path) {
        struct stat status;
        if (stat(path, &status) < 0)
                return negative_errno();
        return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

static int program_try(const char *folder, const char *name, char **path) {
        CLEANUP(freep) char *candidate = filename_absolute(folder, name);
        if (!candidate)
                return -ENOMEM;
        if (folder_check(candidate) == 0)
                return -EISDIR;
        if (access(candidate, X_OK) < 0)
                return negative_errno();
        *path = TAKE(candidate);
        return 0;
}

int program_locate(const char *name, const char *folder, const char *search_path, char **path, Error *error) {
        if (strchr(name, '/')) {
                int r = program_try(folder, name, path);
                return r < 0 ? error_set(error, r, "cannot run %s: %m", name) : 0;
        }

        CLEANUP(freep) char *folders = strdup(search_path ? search_path : DEFAULT_SEARCH_PATH);
        if (!folders)
                return error_set(error, -ENOMEM, "%m");
        for (char *rest = folders; rest;)
                if (program_try(strsep(&rest, ":"), name, path) == 0)
                        return 0;
        return error_set(error, -ENOENT, "cannot find the program %s on PATH; install it, or give its path",
                         name);
}
