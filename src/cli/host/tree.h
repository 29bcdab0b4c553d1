/* Work on a whole folder that another account has filled. Neither function follows a link. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Removes a name from an open folder, with all that is below it on the same file system. A name that does not
 * exist is no error. */
int tree_remove(int folder, const char *name, Error *error);

/* Takes an open folder from the account that has filled it. Afterwards `group` may read all of it, others may
 * not enter, and only root may write. Without root, its owner alone may read it, and nobody may write.
 *
 * Symbolic links stay the account's, so that root follows them only with its rights: see untrusted.h. */
int tree_seal(int folder, uid_t account, gid_t group, Error *error);
