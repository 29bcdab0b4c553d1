/* A queue of bytes that may outgrow memory: the newest are in a Buffer, the older in an unlinked file. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define SPOOL_MEMORY_MAX (128 * KIB)

/* Zeroed, it is empty. The owner appends to `memory` and limits the total. */
typedef struct Spool {
        Buffer memory;
        bool has_file;
        int fd;
        uint64_t file_start, file_end;
} Spool;

static inline uint64_t spool_size(const Spool *spool) {
        return spool->file_end - spool->file_start + buffer_size(&spool->memory);
}

/* $TMPDIR, or /var/tmp, which unlike /tmp is seldom memory. */
const char *spool_directory(void);

/* Moves the memory to the file if it holds more than SPOOL_MEMORY_MAX. */
int spool_spill(Spool *spool);

/* Takes the oldest bytes. Returns their number, which is 0 if there are none. */
ssize_t spool_read(Spool *spool, char *data, size_t size);

void spool_release(Spool *spool);
