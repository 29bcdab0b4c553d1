/* Edits access control lists, in the form in which the kernel keeps them. */
#include "cli/host/readable.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

#include "base/filesystem.h"
#include "cli/common/stream.h"
#include "cli/host/sandbox.h"
#include "cli/host/untrusted.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"

enum {
        ACL_ENTRIES_MAX = 256,
        DEPTH_MAX = 32,
        FILES_MAX = 100000,
};

typedef struct posix_acl_xattr_entry AclEntry;

/* Its entries are in the order of their tags, and then of their ids. */
typedef struct Acl {
        struct posix_acl_xattr_header header;
        AclEntry entries[ACL_ENTRIES_MAX];
        size_t count;
} Acl;

typedef struct Job {
        uid_t uid;
        bool grants;
        const Strings *kept; /* for a revocation: the paths that stay readable */
        int inotify;         /* that is to watch each folder; or -1 */
        int watch_error;
        size_t n_files;
} Job;

bool file_is_web_accounts(const struct stat *status) {
        static uid_t uid;
        static gid_t gid;
        const struct passwd *web = uid == 0 ? getpwnam(WEB_ACCOUNT) : NULL;
        if (web) {
                uid = web->pw_uid;
                gid = web->pw_gid;
        }

        mode_t wanted = S_ISDIR(status->st_mode) ? S_IXOTH : S_IROTH;
        if (uid == 0 || (status->st_mode & wanted))
                return false;
        if (status->st_uid == uid)
                return status->st_mode & (wanted << 6);
        return status->st_gid == gid && (status->st_mode & (wanted << 3));
}

static size_t acl_size(const Acl *acl) {
        return sizeof(acl->header) + acl->count * sizeof(AclEntry);
}

static void acl_add(Acl *acl, unsigned tag, unsigned rights, uint32_t id) {
        size_t i = acl->count++;
        for (; i > 0; i--) {
                const AclEntry *before = &acl->entries[i - 1];
                if (le16toh(before->e_tag) < tag ||
                    (le16toh(before->e_tag) == tag && le32toh(before->e_id) < id))
                        break;
                acl->entries[i] = *before;
        }
        acl->entries[i] = (AclEntry){ htole16(tag), htole16(rights), htole32(id) };
}

/* It leaves room for two more entries. */
static int acl_read(Acl *acl, int fd, mode_t mode) {
        *acl = (Acl){ .header.a_version = htole32(POSIX_ACL_XATTR_VERSION) };
        ssize_t size = getxattr(descriptor_path(fd).text, ACL_ATTRIBUTE, acl,
                                offsetof(Acl, entries[ACL_ENTRIES_MAX - 2]));
        if (size < 0 && errno != ENODATA && errno != EOPNOTSUPP)
                return negative_errno();
        if (size > 0) {
                acl->count = ((size_t) size - sizeof(acl->header)) / sizeof(AclEntry);
                return 0;
        }
        acl_add(acl, ACL_USER_OBJ, (mode >> 6) & S_IRWXO, (uint32_t) ACL_UNDEFINED_ID);
        acl_add(acl, ACL_GROUP_OBJ, (mode >> 3) & S_IRWXO, (uint32_t) ACL_UNDEFINED_ID);
        acl_add(acl, ACL_OTHER, mode & S_IRWXO, (uint32_t) ACL_UNDEFINED_ID);
        return 0;
}

/* Everybody else keeps just the rights that the old mask, which shows as the mode's group, has left them. */
static void acl_with_user(const Acl *old, mode_t mode, uid_t uid, unsigned rights, Acl *acl) {
        *acl = (Acl){ .header = old->header };
        unsigned mask = rights;
        bool has_named = rights != 0;
        for (const AclEntry *entry = old->entries; entry < old->entries + old->count; entry++) {
                unsigned tag = le16toh(entry->e_tag), kept = le16toh(entry->e_perm);
                if (tag == ACL_MASK || (tag == ACL_USER && le32toh(entry->e_id) == uid))
                        continue;
                if (tag != ACL_USER_OBJ && tag != ACL_OTHER) {
                        kept &= (mode >> 3) & S_IRWXO;
                        mask |= kept;
                }
                has_named |= tag == ACL_USER || tag == ACL_GROUP;
                acl_add(acl, tag, kept, le32toh(entry->e_id));
        }
        if (rights != 0)
                acl_add(acl, ACL_USER, rights, uid);
        if (has_named)
                acl_add(acl, ACL_MASK, mask, (uint32_t) ACL_UNDEFINED_ID);
}

static unsigned acl_rights_of(const Acl *acl, uid_t uid) {
        for (const AclEntry *entry = acl->entries; entry < acl->entries + acl->count; entry++)
                if (le16toh(entry->e_tag) == ACL_USER && le32toh(entry->e_id) == uid)
                        return le16toh(entry->e_perm);
        return 0;
}

/* With a list, the mode's group shows its mask, which may be wider than what the file's group has. */
static bool acl_opens_to_web_account(const Acl *acl, const struct stat *status) {
        struct stat exact = *status;
        for (const AclEntry *entry = acl->entries; entry < acl->entries + acl->count; entry++)
                if (le16toh(entry->e_tag) == ACL_GROUP_OBJ)
                        exact.st_mode &= ~(mode_t) S_IRWXG | (mode_t) le16toh(entry->e_perm) << 3;
        return file_is_web_accounts(&exact);
}

/* It writes only what differs, since these files are watched for changes. */
static int job_take_file(const Job *job, int fd, const struct stat *status, unsigned wanted) {
        if (job->grants && !file_is_web_accounts(status))
                return 0;
        Acl old, acl;
        int r = acl_read(&old, fd, status->st_mode);
        if (r < 0)
                return r;
        unsigned had = acl_rights_of(&old, job->uid);
        if (job->grants ? !acl_opens_to_web_account(&old, status) : had == 0)
                return 0;

        acl_with_user(&old, status->st_mode, job->uid, job->grants ? had | wanted : 0, &acl);
        if (acl.count == old.count && memcmp(&acl, &old, acl_size(&acl)) == 0)
                return 0;
        return fsetxattr(fd, ACL_ATTRIBUTE, &acl, acl_size(&acl), 0) < 0 ? negative_errno() : 0;
}

/* A package writes a file, renames it and gives it away, in any order. */
static void job_watch(Job *job, int folder) {
        if (job->inotify >= 0 && inotify_add_watch(job->inotify, descriptor_path(folder).text,
                                                   IN_CREATE | IN_MOVED_TO | IN_ATTRIB) < 0)
                job->watch_error = negative_errno();
}

/* Takes the descriptor over. */
static int job_take_tree(Job *job, int descriptor, unsigned depth) { /* NOLINT(misc-no-recursion) */
        CLEANUP(closep) int fd = descriptor;
        struct stat status;
        if (fstat(fd, &status) < 0)
                return negative_errno();
        if (++job->n_files > FILES_MAX || depth > DEPTH_MAX)
                return -E2BIG;
        if (!S_ISDIR(status.st_mode))
                return S_ISREG(status.st_mode) ? job_take_file(job, fd, &status, ACL_READ) : 0;

        job_watch(job, fd);
        int r = job_take_file(job, fd, &status, ACL_READ | ACL_EXECUTE);
        CLEANUP(closedirp) DIR *folder = fdopendir(fd);
        if (!folder)
                return negative_errno();
        (void) take_fd(&fd);
        for (const char *name; r >= 0 && (name = folder_next_name(folder));) {
                if (fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
                    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
                        continue;
                int inner = openat(dirfd(folder), name,
                                   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
                if (inner >= 0)
                        r = job_take_tree(job, inner, depth + 1);
        }
        return r;
}

static bool job_keeps_way_through(const Job *job, const char *folder) {
        for (size_t i = 0; job->kept && i < job->kept->count; i++)
                if (path_is_within(job->kept->items[i], folder))
                        return true;
        return false;
}

/* Root goes through the folder with its own rights, so a link must not choose it. */
static int open_top(const char *path, Error *error) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = place_find_strictly(&place, path, error);
        return r < 0 ? r : place_open(&place, path, error);
}

static int job_run(Job *job, const char *path, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        int r = 0;
        for (const char *end = strchr(path + 1, '/'); end && r >= 0; end = strchr(end + 1, '/')) {
                const char *above = pool_printf(&pool, "%.*s", (int) (end - path), path);
                struct stat status;
                CLEANUP(closep) int fd = open_top(above, error);
                if (fd >= 0)
                        job_watch(job, fd);
                if (fd >= 0 && fstat(fd, &status) == 0 && file_is_web_accounts(&status) &&
                    !job_keeps_way_through(job, above))
                        r = job_take_file(job, fd, &status, ACL_EXECUTE);
        }

        if (r >= 0) {
                int top = open_top(path, error);
                if (top < 0)
                        return top == -ENOENT ? 0 : top;
                r = job_take_tree(job, top, 0);
        }
        if (r == -E2BIG)
                return error_set(error, r, "%s holds more than %d files or %d levels; name a smaller folder",
                                 path, FILES_MAX, DEPTH_MAX);
        if (r < 0)
                return error_set(error, r, "cannot change the access control lists of %s: %m", path);
        if (job->watch_error < 0)
                return error_set(error, job->watch_error,
                                 "cannot watch all folders of %s: %m; raise fs.inotify.max_user_watches",
                                 path);
        return pool_error(&pool, error);
}

int readable_grant(const char *path, uid_t uid, int inotify, Error *error) {
        return job_run(&(Job){ uid, .grants = true, .inotify = inotify }, path, error);
}

int readable_revoke(const char *path, uid_t uid, const Strings *kept, Error *error) {
        for (size_t i = 0; i < kept->count; i++)
                if (path_is_within(path, kept->items[i]))
                        return 0;
        int r = job_run(&(Job){ uid, .grants = false, .kept = kept, .inotify = -1 }, path, error);
        for (size_t i = 0; r >= 0 && i < kept->count; i++)
                r = readable_grant(kept->items[i], uid, -1, error);
        return r;
}

static int acl_set_rights(const char *path, mode_t type, uid_t uid, unsigned rights) {
        struct stat status;
        CLEANUP(closep) int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) < 0)
                return negative_errno();
        if ((status.st_mode & S_IFMT) != type || (type == S_IFDIR && status.st_uid != 0))
                return -EPERM;

        Acl old, acl;
        int r = acl_read(&old, fd, status.st_mode);
        if (r < 0 || acl_rights_of(&old, uid) == rights)
                return r;
        acl_with_user(&old, status.st_mode, uid, rights, &acl);
        return setxattr(descriptor_path(fd).text, ACL_ATTRIBUTE, &acl, acl_size(&acl), 0) < 0
                       ? negative_errno()
                       : 0;
}

int socket_set_access(const char *path, uid_t uid, bool allowed, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        int r = acl_set_rights(pool_parent(&pool, path), S_IFDIR, uid, allowed ? ACL_EXECUTE : 0);
        if (r >= 0)
                r = acl_set_rights(path, S_IFSOCK, uid, allowed ? ACL_READ | ACL_WRITE : 0);
        if (r < 0 && r != -ENOENT)
                return error_set(error, r, "cannot change who may connect to %s: %m", path);
        return 0;
}
