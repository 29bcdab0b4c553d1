/* Removes or seals a folder that another account has filled. */
#include "cli/host/tree.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/common/pool.h"
#include "cli/common/stream.h"
#include "cli/common/tool.h"

/* Each level keeps a descriptor open. */
#define DEPTH_MAX 200

int tree_remove(int folder, const char *name, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(buffer_release) Buffer complaints = { 0 };
        CLEANUP(closep) int inherited = dup(folder);
        if (inherited < 0)
                return error_set(error, negative_errno(), "cannot remove %s: %m", name);
        const char *path = pool_printf(&pool, "/proc/self/fd/%d/%s", inherited, name);

        /* A pool without memory gives an empty name, which would mean the whole folder. */
        if (pool.failed || name[0] == '\0')
                return error_set(error, -ENOMEM, "%m");

        /* Only root can empty a folder that is not writable. */
        const char *open_up[] = { "find",   path,    "-xdev", "-type", "d",  "!", "-perm",
                                  "-u=rwx", "-exec", "chmod", "u+rwx", "{}", ";", NULL };
        const char *remove[] = { "rm", "--recursive", "--force", "--one-file-system", path, NULL };
        if (geteuid() != 0)
                (void) tool_run(open_up, &complaints, error);
        buffer_clear(&complaints);
        int r = tool_run(remove, &complaints, error);
        if (r > 0)
                return error_set(error, -EIO, "cannot remove %s: %.*s", name,
                                 (int) strcspn(buffer_data(&complaints), "\n"), buffer_data(&complaints));
        return r;
}

static int seal_contents(int folder, uid_t account, int depth, Error *error);

static int seal_entry(int folder, const char *name, uid_t account, int depth, Error *error) {
        bool is_root = geteuid() == 0;
        struct stat status;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                return error_set(error, negative_errno(), "cannot look at %s: %m", name);

        /* With a second name, its owner would not tell root who has put it there. */
        if (S_ISLNK(status.st_mode) && status.st_nlink > 1)
                return error_set(error, -EMLINK, "the symbolic link %s has a hard link; make it two links",
                                 name);
        bool is_sealed = status.st_uid == 0 && status.st_nlink > 1 && !S_ISDIR(status.st_mode);
        if (S_ISLNK(status.st_mode) || (is_sealed && account != 0))
                return 0;
        if (status.st_uid != account)
                return error_set(error, -EPERM, "%s does not belong to the service's account", name);

        mode_t mode = S_ISDIR(status.st_mode) || (status.st_mode & S_IXUSR) ? 0555 : 0444;
        if (is_root && fchownat(folder, name, 0, 0, AT_SYMLINK_NOFOLLOW) < 0)
                return error_set(error, negative_errno(), "cannot give %s to root: %m", name);
        if (fchmodat(folder, name, is_root ? mode | S_IWUSR : mode, 0) < 0)
                return error_set(error, negative_errno(), "cannot make %s read-only: %m", name);
        if (!S_ISDIR(status.st_mode))
                return 0;

        CLEANUP(closep) int below = openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (below < 0)
                return error_set(error, negative_errno(), "cannot open %s: %m", name);
        return seal_contents(below, account, depth + 1, error);
}

/* The folder itself is sealed, so no name in it can be replaced between a look and a change. */
static int seal_contents(int folder, uid_t account, int depth, Error *error) {
        if (depth > DEPTH_MAX)
                return error_set(error, -ELOOP, "it has more than %d levels of folders", DEPTH_MAX);
        CLEANUP(closedirp) DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC));
        if (!listing)
                return error_set(error, negative_errno(), "cannot list a folder: %m");

        for (const char *name; (name = folder_next_name(listing));) {
                int r = seal_entry(folder, name, account, depth, error);
                if (r < 0)
                        return r;
        }
        return errno != 0 ? error_set(error, negative_errno(), "cannot list a folder: %m") : 0;
}

int tree_seal(int folder, uid_t account, gid_t group, Error *error) {
        bool is_root = geteuid() == 0;
        if (is_root && fchown(folder, 0, group) < 0)
                return error_set(error, negative_errno(), "cannot give it to root: %m");
        if (fchmod(folder, is_root ? 0750 : 0500) < 0)
                return error_set(error, negative_errno(), "cannot make it read-only: %m");
        return seal_contents(folder, account, 1, error);
}
