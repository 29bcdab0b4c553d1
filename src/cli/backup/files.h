/* Work in a tree that someone else has made, and may be changing. No link is followed, and nothing waits. */
#pragma once

#include <dirent.h>

#include "base/buffer.h"
#include "base/error.h"
#include "cli/backup/checksum.h"

/* Below PATH_MAX by enough for the archive's own folders, since tar unpacks by path. */
#define TREE_PATH_MAX 3500

/* One folder. While it is at an entry, `path` ends in that entry's name. */
typedef struct Listing {
        DIR *stream;
        int fd;
        Buffer *path;
        size_t path_length; /* of the folder itself */

        const char *name;
        struct stat status;
} Listing;

/* `path` is the folder's, for messages. -ENOENT if it is no folder any more. It needs listing_close() after a
 * failure too. */
int listing_open(Listing *listing, int parent, const char *name, Buffer *path, Error *error);

/* Returns 1 at an entry, 0 at the end, or an error. */
int listing_next(Listing *listing, Error *error);
void listing_close(Listing *listing);

/* Each returns a descriptor for a folder at a relative path, or a negative errno. The second makes what is
 * missing, for this user alone. A leading slash is ignored. */
int folder_open(int base, const char *path);
int folder_provide(int base, const char *path);

/* Like the second for one name, in a folder that others may write to: -EPERM if it is not this user's alone.
 */
int folder_provide_private(int base, const char *name);

/* Whether a rename can take something from one to the other. */
bool folder_shares_mount(int fd, const char *path);

int write_at(int fd, const void *data, size_t size, off_t offset);

/* Makes a file for this user alone, with the folders on its way, and returns its descriptor. */
int file_create(int base, const char *path, const Buffer *contents);

/* Appends a regular file of at most `limit` bytes. `status` may be NULL. */
int file_load(int base, const char *path, size_t limit, Buffer *contents, struct stat *status);

/* Opens a regular file and gives its present status. -ENOENT if it is none any more. */
int regular_open(int folder, const char *name, struct stat *status);

/* A file in pieces. Set the first two, and leave the rest zeroed. */
typedef struct Pieces {
        int fd;
        const struct stat *status; /* it is read up to this size, with zeros for what has gone since */

        off_t offset;
        size_t size;
        const char *data; /* until the next call, for any file */
        bool is_blank;
        uint64_t checksum; /* of all so far */
} Pieces;

static inline bool file_has_holes(const struct stat *status) {
        return status->st_blocks * S_BLKSIZE < status->st_size;
}

/* Returns 1 at a piece, 0 at the end, or a negative errno. It passes over holes. */
int pieces_next(Pieces *pieces);

/* Of a file's bytes or a link's text, and 0 for anything else. */
int contents_checksum(int folder, const char *name, mode_t mode, uint64_t *checksum);
