/* Unpacks a tar archive from a stream that is not trusted.
 *
 * tar does the work, but it knows no limits, and takes a stream that is cut between two members for a whole
 * one. So each byte passes a check on its way there. */
#pragma once

#include "base/error.h"

typedef struct ArchiveLimits {
        uint64_t size; /* of the archive, with and without its compression */
        uint64_t entries;
} ArchiveLimits;

/* Unpacks into the working directory, as this account and with its umask. The stream is plain, or from gzip,
 * bzip2, xz or zstd. The tools complain on stderr. After a failure, the caller removes what is there. */
int archive_unpack(int input, const ArchiveLimits *limits, Error *error);
