/* Writes several files so that all of them appear or none does. */
#pragma once

#include "cli/common/pool.h"

typedef struct BatchFile {
        const char *path;
        const char *text; /* NULL to delete the file */
        size_t size;      /* of a text that may hold NUL bytes, else 0 */
        const char *like; /* a file whose owner and mode it gets; by default the one that it replaces */
        bool keeps_time;  /* it gets that file's time too */

        /* Set by batch_write(). */
        bool changed; /* a file that already has the text is left alone, with its time */
        int folder;   /* held open while it is written, if another account can change the way to it */
        const char *pinned, *staged, *backup;
        const char *new_folder; /* the topmost that was made for it, or NULL */
} BatchFile;

/* Makes the folders too. Unless `replace` is set, a file that exists is an error. As root, it
 * follows no link of another account out of that account's folders. */
int batch_write(Pool *pool, BatchFile *files, size_t count, bool replace, Error *error);
