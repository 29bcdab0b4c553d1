/* Lets one command at a time change a folder.
 *
 * Whoever can read a folder can flock() it, and so hold up root. This lock is a file that only those can open
 * who may write to the folder. It exists while it is held. */
#pragma once

#include "base/error.h"

/* Starts as FOLDER_UNLOCKED. */
typedef struct FolderLock {
        int folder, file;
} FolderLock;

#define FOLDER_UNLOCKED ((FolderLock){ .folder = -1, .file = -1 })

/* Waits for the command that holds it, and says so on stderr. */
int folder_lock(FolderLock *lock, const char *folder, Error *error);
void folder_unlock(FolderLock *lock);
