/* Walks a path one name at a time, with the rights of whoever can change it. */
#include "cli/host/untrusted.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/address.h"
#include "base/filesystem.h"

#define LINKS_MAX 40 /* as in the kernel */

DescriptorPath descriptor_path(int fd) {
        DescriptorPath path;
        (void) snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
        return path;
}

/* Inside the sandbox, even `--account root` has no rights that an app could borrow. */
static bool is_privileged(void) {
        return geteuid() == 0 && prctl(PR_CAPBSET_READ, CAP_SETUID) != 0;
}

int place_act(const Place *place, int (*action)(const void *userdata), const void *userdata) {
        if (place->account.uid == 0)
                return action(userdata);
        return account_act(&place->account, action, userdata);
}

int place_act_inside(const Place *place, int (*action)(const void *userdata), const void *userdata) {
        if (place->status.st_uid == 0 && !place->linked)
                return action(userdata);
        return place_act(place, action, userdata);
}

typedef struct Opening {
        int folder;
        const char *name;
        int flags;
} Opening;

static int open_now(const void *userdata) {
        const Opening *opening = userdata;
        int fd = openat(opening->folder, opening->name, opening->flags | O_CLOEXEC);
        return fd < 0 ? negative_errno() : fd;
}

/* Goes from the present folder to a name in it. */
static int place_step(Place *place, const char *name, int flags) {
        int fd = place_act(place, open_now, &(Opening){ place->fd, name, O_PATH | flags });
        if (fd < 0)
                return fd;
        closep(&place->folder);
        place->folder = place->fd;
        place->fd = fd;
        return fstat(fd, &place->status) < 0 ? negative_errno() : 0;
}

/* A dynamic account has no name while its service sleeps. */
static void place_become(Place *place, uid_t uid, gid_t gid) {
        Error ignored;
        const char *number = pool_printf(&place->pool, "%u", uid);
        if (uid == NOBODY_ID || account_find(&place->pool, number, &place->account, &ignored) < 0)
                place->account = (Account){ .name = user_name(&place->pool, uid), .uid = uid, .gid = gid };
}

/* Whether others than its owner can replace what is in a folder. With an ACL, the group's bits stand for
 * every user and group that it names. */
static bool is_shared(int fd, const struct stat *status) {
        if (status->st_mode & S_ISVTX)
                return false;
        if (status->st_mode & S_IWOTH)
                return true;
        if (!(status->st_mode & S_IWGRP))
                return false;
        return status->st_gid != 0 ||
               getxattr(descriptor_path(fd).text, "system.posix_acl_access", NULL, 0) > 0;
}

static bool place_is_accounts_own(const Place *place) {
        const struct stat *status = &place->status;
        if (status->st_uid == place->account.uid)
                return true;
        if (!S_ISDIR(status->st_mode) || !is_shared(place->fd, status))
                return false;

        /* Whom an ACL has let make the link is not known. */
        if (status->st_dev == place->link_folder.st_dev && status->st_ino == place->link_folder.st_ino)
                return true;
        return account_may(&place->account, descriptor_path(place->fd).text, W_OK);
}

/* Decides whose rights hold from the name that was just reached. `folder` is the status of the one above. */
static void place_choose_account(Place *place, const struct stat *folder) {
        const struct stat *found = &place->status;
        bool is_link = S_ISLNK(found->st_mode);

        /* The owner of a file with several names need not have given it this one. */
        bool tells_maker = found->st_uid != 0 && (S_ISDIR(found->st_mode) || found->st_nlink == 1);
        if (!tells_maker) {
                bool is_for_group = folder->st_gid != 0 && !(folder->st_mode & S_IWOTH);
                if (place->account.uid == 0 && is_shared(place->folder, folder))
                        place_become(place, NOBODY_ID, is_for_group ? folder->st_gid : NOBODY_ID);
        } else if (!place->linked)
                place_become(place, found->st_uid, NOBODY_ID);
        else if (is_link && found->st_uid != place->account.uid)
                place_become(place, NOBODY_ID,
                             NOBODY_ID); /* neither of the two may gain the other's rights */

        if (is_link && place->account.uid != 0 && !place->linked) {
                place->linked = true;
                place->link_folder = *folder;
        }
        if (!is_link && place->strays && place_is_accounts_own(place))
                place->strays = false;
}

/* Returns to the link's folder, and puts the link's text in front of what is left to walk. */
static int place_follow(Place *place, const char **rest) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(place->fd, "", target, sizeof(target));
        if (length < 0)
                return negative_errno();
        *rest = pool_printf(&place->pool, "%.*s%s", (int) length, target, *rest);

        closep(&place->fd);
        place->fd = take_fd(&place->folder);
        if (place->pool.failed)
                return -ENOMEM;
        bool is_absolute = target[0] == '/';
        int r = place_step(place, is_absolute ? "/" : ".", 0);

        /* In a folder such as /tmp, the link's neighbours are not its maker's. */
        if (is_absolute || ((place->status.st_mode & S_ISVTX) && !place_is_accounts_own(place)))
                place->strays = place->linked;
        return r;
}

static bool is_in_proc(const Place *place) {
        struct statfs system;
        return fstatfs(place->fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static int place_walk(Place *place, const char *rest) {
        int r = place_step(place, "/", 0);
        for (int n_links = 0; r >= 0 && rest[strspn(rest, "/")] != '\0';) {
                rest += strspn(rest, "/");

                /* Only the kernel can follow the links in there, and "self" would be this process. */
                if (is_in_proc(place))
                        return place->account.uid == 0 ? place_step(place, rest, 0) : -EACCES;

                int length = (int) strcspn(rest, "/");
                const char *name = pool_printf(&place->pool, "%.*s", length, rest);
                rest += length;

                struct stat folder = place->status;
                r = place_step(place, name, O_NOFOLLOW);
                if (r < 0)
                        return r;
                if (streq(name, ".."))
                        place->strays = place->linked;
                place_choose_account(place, &folder);
                if (S_ISLNK(place->status.st_mode))
                        r = ++n_links > LINKS_MAX ? -ELOOP : place_follow(place, &rest);
        }
        return r;
}

static int place_refuse(const Place *place, int code, const char *path, Error *error) {
        if (code != -EACCES || place->account.uid == 0)
                return error_set(error, code, "%s: cannot read it: %m", path);
        if (place->account.uid == NOBODY_ID)
                return error_set(
                        error, code,
                        "%s: several accounts can change the way to it, so root reads it only if they "
                        "all may. Keep it in a folder that only root can change, such as /etc",
                        path);
        return error_set(error, code,
                         "%s: %s can change the way to it, so root reads it as that account, which may not. "
                         "Keep it in a folder that only root can change, such as /etc",
                         path, place->account.name);
}

int place_find(Place *place, const char *path, Error *error) {
        place->account = (Account){ .name = "root" };
        int r = 0;
        if (is_privileged() && path[0] != '\0') {
                const char *absolute = pool_adopt(&place->pool, filename_absolute(NULL, path));
                r = place->pool.failed ? -ENOMEM : place_walk(place, absolute);
        } else {
                place->fd = AT_FDCWD;
                r = place_step(place, path, 0);
        }
        return r < 0 ? place_refuse(place, r, path, error) : 0;
}

static int refuse_stray(const char *path, const char *account, Error *error) {
        return error_set(error, -EPERM,
                         "%s leads through a link that %s can change, out of that account's folders, so root "
                         "does not follow it; name the place that it leads to",
                         path, account);
}

int place_find_strictly(Place *place, const char *path, Error *error) {
        int r = place_find(place, path, error);
        return place->strays ? refuse_stray(path, place->account.name, error) : r;
}

const char *place_real_path(const Place *place, Pool *pool, const char *path) {
        if (place->account.uid == 0)
                return pool_real_path(pool, path);
        char real[PATH_MAX];
        ssize_t length = readlink(descriptor_path(place->fd).text, real, sizeof(real));
        return pool_adopt(pool, length > 0 ? strndup(real, (size_t) length) : NULL);
}

bool place_is_roots(const Place *place) {
        return place->status.st_uid == 0 && place->status.st_nlink == 1 && !place->linked;
}

void place_close(Place *place) {
        closep(&place->fd);
        closep(&place->folder);
        pool_release(&place->pool);
}

int place_open(const Place *place, const char *path, Error *error) {
        if (!S_ISREG(place->status.st_mode) && !S_ISDIR(place->status.st_mode))
                return error_set(error, -EINVAL, "%s: it is a pipe, socket or device, not a regular file",
                                 path);

        /* Another account may have replaced the name by now. Root's own files also open without /proc. */
        DescriptorPath found = descriptor_path(place->fd);
        const Opening opening = { AT_FDCWD, place->account.uid == 0 ? path : found.text,
                                  O_RDONLY | O_NONBLOCK };
        int fd = place_act(place, open_now, &opening);
        return fd < 0 ? place_refuse(place, fd, path, error) : fd;
}

int untrusted_open(const char *path, Error *error) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = place_find(&place, path, error);
        return r < 0 ? r : place_open(&place, path, error);
}

typedef struct Connecting {
        int socket_fd;
        const char *path;
} Connecting;

static int connect_now(const void *userdata) {
        const Connecting *connecting = userdata;
        Address address;
        Error ignored;
        int r = address_parse(connecting->path, &address, &ignored);
        if (r < 0)
                return r;
        return connect(connecting->socket_fd, &address.any, address.length) < 0 ? negative_errno() : 0;
}

/* A server of root's answers nobody else, also if its socket lies in a user's folder. */
static bool is_roots_socket(const Place *place) {
        return S_ISSOCK(place->status.st_mode) && place_is_roots(place);
}

int untrusted_act_for_server(const char *path, int (*action)(const void *userdata), const void *userdata) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        Error ignored;
        (void) place_find(&place, path, &ignored);
        return is_roots_socket(&place) ? action(userdata) : place_act(&place, action, userdata);
}

int untrusted_connect(int socket_fd, const char *path) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        Error ignored;
        if (path[0] == '@' || !is_privileged())
                return connect_now(&(Connecting){ socket_fd, path });

        /* Two services may share an account, and then its rights do not keep them apart. */
        struct stat name;
        int r = place_find(&place, path, &ignored);
        if (place.linked && lstat(path, &name) == 0 && S_ISLNK(name.st_mode))
                return -ELOOP;
        if (r < 0)
                return r;

        DescriptorPath found = descriptor_path(place.fd);
        const Connecting connecting = { socket_fd, found.text };
        if (is_roots_socket(&place))
                return connect_now(&connecting);
        return place_act(&place, connect_now, &connecting);
}

const char *untrusted_real_path(Pool *pool, const char *path) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        Error ignored;
        int r = place_find(&place, path, &ignored);
        if (place.strays || (r == -EACCES && place.account.uid != 0))
                return NULL;
        return r < 0 ? path : place_real_path(&place, pool, path);
}

int untrusted_resolve(Pool *pool, const char **path, Error *error) {
        const char *real = untrusted_real_path(pool, *path);
        if (!real)
                return refuse_stray(*path, "another account", error);
        *path = real;
        return 0;
}
