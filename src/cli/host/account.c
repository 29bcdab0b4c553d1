/* Looks accounts up, and acts as them. */
#include "cli/host/account.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/filesystem.h"
#include "base/value.h"

enum {
        OWNER_SHIFT = 6,
        GROUP_SHIFT = 3,
};

static bool parse_id(const char *text, uint32_t *id) {
        uint64_t number;
        if (parse_number(text, &number) < 0 || number >= UINT32_MAX)
                return false;
        *id = (uint32_t) number;
        return true;
}

int account_find(Pool *pool, const char *user, Account *account, Error *error) {
        uid_t uid;
        const struct passwd *entry = parse_id(user, &uid) ? getpwuid(uid) : getpwnam(user);
        if (!entry)
                return error_set(error, -ESRCH, "there is no user %s", user);

        *account = (Account){
                .name = pool_printf(pool, "%s", entry->pw_name),
                .home = pool_printf(pool, "%s", entry->pw_dir),
                .uid = entry->pw_uid,
                .gid = entry->pw_gid,
        };
        int count = ACCOUNT_GROUPS_MAX;
        (void) getgrouplist(account->name, account->gid, account->groups, &count);
        account->n_groups = (size_t) MIN(count, ACCOUNT_GROUPS_MAX);
        return 0;
}

/* Reads the numbers on one line of /proc/PID/status. */
static size_t status_ids(const Buffer *status, const char *key, uint32_t *ids, size_t limit) {
        const char *next = strstr(buffer_data(status), key);
        size_t count = 0;
        for (next = next ? next + strlen(key) : "\n"; count < limit; count++) {
                next += strspn(next, " \t");
                if (*next < '0' || *next > '9')
                        break;
                char *end;
                ids[count] = (uint32_t) strtoul(next, &end, 10);
                next = end;
        }
        return count;
}

int account_of_process(Pool *pool, pid_t pid, Account *account) {
        CLEANUP(buffer_release) Buffer status = { 0 };
        Error ignored;
        uint32_t uids[2], gids[2]; /* real, effective */
        if (file_read(pool_printf(pool, "/proc/%d/status", pid), MIB, &status, &ignored) < 0 ||
            status_ids(&status, "\nUid:", uids, 2) < 2 || status_ids(&status, "\nGid:", gids, 2) < 2)
                return -ESRCH;

        *account = (Account){ .name = user_name(pool, uids[1]), .home = "/", .uid = uids[1], .gid = gids[1] };
        account->n_groups = status_ids(&status, "\nGroups:", account->groups, ACCOUNT_GROUPS_MAX);
        return 0;
}

void account_stand_in(const char *name, Account *account) {
        *account = (Account){ .name = name, .home = "/", .uid = LAST_DYNAMIC_ID, .gid = LAST_DYNAMIC_ID };
}

bool account_in_group(const Account *account, gid_t gid) {
        for (size_t i = 0; i < account->n_groups; i++)
                if (account->groups[i] == gid)
                        return true;
        return account->gid == gid;
}

void account_add_group(Account *account, gid_t gid) {
        if (account->n_groups < ACCOUNT_GROUPS_MAX)
                account->groups[account->n_groups++] = gid;
}

/* The C library would change the ids of every thread, and the drill's clients would be refused meanwhile. */
#ifdef SYS_setresuid32
#define ID_CALL(name, ...) syscall(SYS_##name##32, __VA_ARGS__)
#else
#define ID_CALL(name, ...) syscall(SYS_##name, __VA_ARGS__)
#endif

int account_act(const Account *account, int (*action)(const void *userdata), const void *userdata) {
        if (geteuid() != 0)
                return account->uid == geteuid() ? action(userdata) : -EPERM;

        gid_t own_gid = getegid(), own_groups[ACCOUNT_GROUPS_MAX];
        int n_own_groups = getgroups(ACCOUNT_GROUPS_MAX, own_groups);
        if (n_own_groups < 0 || ID_CALL(setgroups, account->n_groups, account->groups) < 0)
                return -EPERM;
        bool has_become = ID_CALL(setresgid, -1, account->gid, -1) == 0 &&
                          ID_CALL(setresuid, -1, account->uid, -1) == 0;
        int r = has_become ? action(userdata) : -EPERM;

        /* To go on as someone else would give wrong answers. */
        if (ID_CALL(setresuid, -1, 0, -1) < 0 || ID_CALL(setresgid, -1, own_gid, -1) < 0 ||
            ID_CALL(setgroups, n_own_groups, own_groups) < 0)
                abort();
        return r;
}

typedef struct Question {
        const char *path;
        int access;
} Question;

static int ask_kernel(const void *userdata) {
        const Question *question = userdata;
        return faccessat(AT_FDCWD, question->path, question->access, AT_EACCESS) == 0;
}

bool account_may(const Account *account, const char *path, int access) {
        int r = account_act(account, ask_kernel, &(Question){ path, access });
        if (r >= 0)
                return r;

        struct stat status;
        if (stat(path, &status) < 0)
                return false;
        int shift = status.st_uid == account->uid              ? OWNER_SHIFT
                    : account_in_group(account, status.st_gid) ? GROUP_SHIFT
                                                               : 0;
        return account->uid == 0 || ((int) (status.st_mode >> shift) & access) == access;
}

static const char *barrier_along(Pool *pool, const Account *account, const char *path) {
        for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
                const char *folder = pool_printf(pool, "%.*s", (int) MAX(slash - path, 1), path);
                if (folder_check(folder) == 0 && !account_may(account, folder, X_OK))
                        return folder;
        }
        return NULL;
}

const char *account_barrier(Pool *pool, const Account *account, const char *path) {
        /* Where the links lead comes first, or a link would take the blame for a folder behind it. */
        const char *barrier = barrier_along(pool, account, pool_real_path(pool, path));
        return barrier ? barrier : barrier_along(pool, account, path);
}

int group_find(const char *group, gid_t *gid) {
        if (parse_id(group, gid))
                return 0;
        const struct group *entry = getgrnam(group);
        if (!entry)
                return -ESRCH;
        *gid = entry->gr_gid;
        return 0;
}

const char *group_name(Pool *pool, gid_t gid) {
        const struct group *entry = getgrgid(gid);
        return entry ? pool_printf(pool, "%s", entry->gr_name) : pool_printf(pool, "%u", gid);
}

const char *user_name(Pool *pool, uid_t uid) {
        const struct passwd *entry = getpwuid(uid);
        return entry ? pool_printf(pool, "%s", entry->pw_name) : pool_printf(pool, "%u", uid);
}

const char *describe_permissions(Pool *pool, const char *path) {
        struct stat status;
        if (stat(path, &status) < 0)
                return pool_printf(pool, "%m");
        return pool_printf(pool, "%s:%s %04o", user_name(pool, status.st_uid),
                           group_name(pool, status.st_gid), status.st_mode & ALLPERMS);
}
