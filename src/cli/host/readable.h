/* --readable: lets an account read what a package has given to www-data.
 *
 * Membership of that group would also open the socket of every other service. So each such file gets an entry
 * in its access control list, and gets it again after a package has replaced the file. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "config/environment.h"

#define WEB_ACCOUNT "www-data"

/* Whether the mode opens the file to www-data, and not to everybody. */
bool file_is_web_accounts(const struct stat *status);

/* These take root, and cover the file or folder, what lies below it, and the way to it. They follow no link
 * below it. A path that does not exist is no error. Unless `inotify` is -1, it then hears of each change that
 * calls for another grant. */
int readable_grant(const char *path, uid_t uid, int inotify, Error *error);

/* What the paths in `kept` cover stays readable. */
int readable_revoke(const char *path, uid_t uid, const Strings *kept, Error *error);

/* --uses: gives or takes the right to connect to a socket of root's, and to pass through its folder. Either
 * may be missing. */
int socket_set_access(const char *path, uid_t uid, bool allowed, Error *error);
