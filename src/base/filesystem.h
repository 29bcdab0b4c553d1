/* Small jobs on file names and small files. A returned string is for free(), and NULL means no memory. */
#pragma once

#include <dirent.h>

#include "base/buffer.h"
#include "base/error.h"

static inline void closedirp(DIR **folder) {
        if (*folder)
                (void) closedir(*folder);
}

/* Starts a relative path at `folder`, or at the working directory if that is NULL, and drops "." segments and
 * needless slashes. Links and ".." stay, so that a `current` link is followed anew at each use. */
char *filename_absolute(const char *folder, const char *path);

/* What follows the last slash; borrowed from `path`. */
const char *filename_base(const char *path);

/* Appends a regular file. A FIFO, a device or a file over `limit` bytes is refused without waiting. */
int file_read(const char *path, size_t limit, Buffer *contents, Error *error);

/* The same for a file that was opened at `path`. */
int file_read_open(int fd, const char *path, size_t limit, Buffer *contents, Error *error);

/* Has file_read() get its descriptors from `opener`, which words its own errors. NULL is the default. */
void file_set_opener(int (*opener)(const char *path, Error *error));

/* 0 if the path leads to a folder, else a negative errno. */
int folder_check(const char *path);

/* Gives the absolute path of a program: a name with a slash starts at `folder`, as in filename_absolute(),
 * and a bare name is looked up on `search_path`, or on a default if that is NULL. */
int program_locate(const char *name, const char *folder, const char *search_path, char **path, Error *error);
