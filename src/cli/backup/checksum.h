/* The checksums of an archive. They show damage and loss, and are no defence against a forger.
 *
 * They are part of the archive's format: a change to any of them needs a new version. */
#pragma once

#include <sys/stat.h>

#include "base/macro.h"

/* A file is summed in pieces of this size, and a piece of zeros counts for nothing. So holes need no reading.
 */
#define PIECE_SIZE (64 * KIB)

/* A file's checksum is the sum of those of its pieces. It is 0 only for a piece of zeros. */
uint64_t checksum_piece(const void *data, size_t size, uint64_t offset);

/* For any bytes, whose number counts too. */
uint64_t checksum_bytes(const void *data, size_t size);

/* What a folder holds, in whichever order it is listed. Starts zeroed. */
typedef struct Tally {
        uint64_t entries;
        uint64_t room; /* about what it takes on a disk */
        uint64_t checksum;
} Tally;

/* `path` starts at the top of the folder. `contents` is the checksum of a file or of a link's text, else 0.
 */
void tally_add(Tally *tally, const char *path, const struct stat *status, uint64_t contents);

/* What that adds to the checksum. */
uint64_t tally_checksum(const char *path, const struct stat *status, uint64_t contents);

static inline bool tally_equal(const Tally *a, const Tally *b) {
        return a->entries == b->entries && a->checksum == b->checksum;
}
