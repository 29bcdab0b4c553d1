/* Opens what lies beneath a folder.
 *
 * The kernel is only ever asked to open a path without following links. A path that has one is resolved in
 * user space and then opened in that same way, so a link that changes meanwhile cannot lead outside. Unlike
 * RESOLVE_BENEATH alone, this admits absolute links that stay inside, and tells the file's true name. */
#include "sys/beneath.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "base/filesystem.h"
#include "proto/target.h"

/* Without O_NONBLOCK, opening a FIFO waits for a writer. */
#define OPEN_TO_READ (O_RDONLY | O_NONBLOCK | O_NOCTTY)

int root_open(Root *root, const char *path, bool links_may_leave) {
        int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return negative_errno();
        *root = (Root){ .path = path, .links_may_leave = links_may_leave, .fd = fd };
        return 0;
}

void root_close(Root *root) {
        closep(&root->fd);
        free(TAKE(root->real_path));
}

int root_resolve(Root *root) {
        if (root->real_path)
                return 0;

        /* Only /proc knows which folder was opened; the path may lead to another by now. */
        char link[sizeof("/proc/self/fd/2147483647")], target[PATH_MAX];
        (void) snprintf(link, sizeof(link), "/proc/self/fd/%d", root->fd);
        ssize_t length = readlink(link, target, sizeof(target));
        if (length > 0 && (size_t) length < sizeof(target))
                root->real_path = strndup(target, (size_t) length);
        else
                root->real_path = realpath(root->path, NULL);
        return root->real_path ? 0 : negative_errno();
}

static int open_segment(int folder, const char *name, int flags) {
        int fd = openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0)
                return fd;

        int r = negative_errno();
        char byte;
        return r == -ENOTDIR && readlinkat(folder, name, &byte, 1) >= 0 ? -ELOOP : r;
}

static int open_by_segments(int start, const char *relative, int flags) {
        char copy[PATH_MAX];
        size_t length = strlen(relative);
        if (length >= sizeof(copy))
                return -ENAMETOOLONG;
        char *name = memcpy(copy, relative, length + 1);

        CLEANUP(closep) int folder = -1;
        for (char *slash; (slash = strchr(name, '/')); name = slash + 1) {
                *slash = '\0';
                int next = open_segment(folder >= 0 ? folder : start, name, O_PATH | O_DIRECTORY);
                if (next < 0)
                        return next;
                closep(&folder);
                folder = next;
        }
        return open_segment(folder >= 0 ? folder : start, name, flags);
}

/* Returns a descriptor, or -ELOOP if the path has a link in it. */
static int open_without_links(int folder, const char *path, int flags) {
        /* Linux has openat2() since 5.6, but RestrictSUIDSGID= and some containers filter it out. */
        static atomic_bool lacks_openat2;
        const char *relative = path[0] && path[1] ? path + 1 : ".";

        if (!lacks_openat2) {
                /* The C library adds O_LARGEFILE to open(), for 32-bit machines, but not to a bare call. */
                struct open_how how = {
                        .flags = (uint64_t) (flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_LARGEFILE)),
                        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
                };
                long fd = syscall(SYS_openat2, folder, relative, &how, sizeof(how));
                if (fd >= 0)
                        return (int) fd;
                if (errno != ENOSYS && errno != EPERM)
                        return negative_errno();
                lacks_openat2 = true;
        }
        return open_by_segments(folder, relative, flags);
}

static int node_open_without_links(Node *node, int folder, const char *path) {
        /* What cannot be read still matters: a folder may be searchable, and a script is read by its app. */
        int r = open_without_links(folder, path, OPEN_TO_READ);
        bool readable = r >= 0;
        if (r == -EACCES || r == -EPERM || r == -ENXIO || r == -ENODEV)
                r = open_without_links(folder, path, O_PATH);
        if (r < 0)
                return r;

        CLEANUP(closep) int fd = r;
        if (fstat(fd, &node->status) < 0)
                return negative_errno();
        if (S_ISLNK(node->status.st_mode))
                return -ELOOP;
        node->fd = readable ? take_fd(&fd) : -1;
        return 0;
}

/* Dot files stay out of reach there as they do in the root: a project keeps its secrets in .env. */
static bool root_admits_target(const Root *root, const char *target) {
        for (char *const *entry = root->link_folders; entry && *entry; entry++) {
                CLEANUP(freep) char *path = filename_absolute(root->real_path, *entry);
                CLEANUP(freep) char *folder = path ? realpath(path, NULL) : NULL;
                const char *inside = folder ? path_after_prefix(target, folder) : NULL;
                if (inside && !path_is_hidden(inside))
                        return true;
        }
        return false;
}

static int node_open_target(Node *node, const Root *root) {
        const char *inside = path_after_prefix(node->target, root->real_path);
        if (inside)
                return node_open_without_links(node, root->fd, inside);
        if (!root->links_may_leave && !root_admits_target(root, node->target))
                return -EXDEV;

        CLEANUP(closep) int top = open("/", O_PATH | O_CLOEXEC);
        return top < 0 ? negative_errno() : node_open_without_links(node, top, node->target);
}

static int node_open_through_links(Node *node, Root *root, const char *path) {
        int r = root_resolve(root);
        if (r < 0)
                return r;
        CLEANUP(buffer_release) Buffer absolute = { 0 };
        buffer_printf(&absolute, "%s%s", root->real_path, path);
        if (buffer_error(&absolute) < 0)
                return -ENOMEM;

        node->target = realpath(buffer_data(&absolute), NULL);
        return node->target ? node_open_target(node, root) : negative_errno();
}

int node_open(Node *node, Root *root, const char *path) {
        node_close(node);
        int r = node_open_without_links(node, root->fd, path);
        bool missing = r == -ENOENT || r == -ENOTDIR;
        if (r == -ELOOP)
                r = node_open_through_links(node, root, path);

        if (r >= 0) {
                trail_mark_found(root->trail, root->path, path, &node->status);
                trail_mark_between(root->trail, root->path, root->fd, path);
        } else if (missing) {
                trail_mark_above(root->trail, root->path, root->fd, path);
        } else {
                trail_spoil(root->trail); /* a link's target, for one, can appear anywhere */
        }
        return r;
}

void node_close(Node *node) {
        closep(&node->fd);
        free(TAKE(node->target));
}
