/* Predicts whether a service will reach a file, from its account and what its unit hides. */
#pragma once

#include "cli/host/account.h"

typedef struct Sandbox {
        Account account;
        bool hides_homes, hides_tmp;
        const char *state_folder; /* which systemd gives to the account, with all in it; or NULL */
        const char *const *shown; /* mounted into it all the same; ends in NULL, or is NULL */
} Sandbox;

typedef struct Obstacle {
        enum {
                OBSTACLE_NONE,
                OBSTACLE_HOME,
                OBSTACLE_TMP,
                OBSTACLE_PERMISSION,
        } kind;
        const char *path; /* that is hidden or closed */
        const char *text; /* a sentence that says so */
} Obstacle;

/* `access` is as for account_may(). */
Obstacle sandbox_find_obstacle(Pool *pool, const Sandbox *sandbox, const char *path, int access);

/* Whether it is an empty folder of root's, in a place where none belongs to the system. */
bool folder_is_spare(Pool *pool, const char *path);

/* Makes such a folder the account's. No link can lead that to another folder between the look and the change.
 */
void folder_give_if_spare(Pool *pool, const char *path, const Account *account);

/* Whether the path is the folder or lies in it, judged by the text of two absolute paths. */
bool path_is_within(const char *path, const char *folder);
