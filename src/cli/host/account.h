/* Users with their groups, and what the kernel lets them do. */
#pragma once

#include <sys/types.h>

#include "cli/common/pool.h"

#define ACCOUNT_GROUPS_MAX 1024

/* What DynamicUser= chooses from. */
#define FIRST_DYNAMIC_ID 61184
#define LAST_DYNAMIC_ID 65519

#define NOBODY_ID 65534

/* The strings belong to a pool. */
typedef struct Account {
        const char *name, *home;
        uid_t uid;
        gid_t gid;
        gid_t groups[ACCOUNT_GROUPS_MAX];
        size_t n_groups;
} Account;

/* Takes a name or a number, and gives the groups that a new login would have. -ESRCH if there is none. */
int account_find(Pool *pool, const char *user, Account *account, Error *error);

/* The groups of a process are those that it had when it started. */
int account_of_process(Pool *pool, pid_t pid, Account *account);

/* For an account that does not exist yet, or only while its service runs: it owns nothing and is in no group.
 */
void account_stand_in(const char *name, Account *account);

bool account_in_group(const Account *account, gid_t gid);
void account_add_group(Account *account, gid_t gid);

/* Runs the action with the account's effective ids, in this thread alone. Returns its result, or -EPERM if
 * that takes root. */
int account_act(const Account *account, int (*action)(const void *userdata), const void *userdata);

/* `access` is made of R_OK, W_OK and X_OK. The kernel is asked where this process may act as the account;
 * otherwise the answer comes from the mode of that one file. */
bool account_may(const Account *account, const char *path, int access);

/* The first folder on the way to an absolute path that the account may not enter, or NULL. */
const char *account_barrier(Pool *pool, const Account *account, const char *path);

/* Takes a name or a number. -ESRCH if there is none. */
int group_find(const char *group, gid_t *gid);

/* The number, if it has no name. */
const char *group_name(Pool *pool, gid_t gid);
const char *user_name(Pool *pool, uid_t uid);

/* "root:www-data 0710" */
const char *describe_permissions(Pool *pool, const char *path);
