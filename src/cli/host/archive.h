/* Unpacks a tar archive from a stream that is not trusted.
 *
 * tar does the work, but it knows no limits, and takes a stream that is cut between two members for a whole
 * one. So each byte passes a check on its way there. */
#pragma once

#include "base/error.h"
#include "base/macro.h"

typedef struct ArchiveLimits {
        uint64_t size; /* of the archive, with and without its compression */
        uint64_t entries;
        Usec silence; /* of the input; 0 for five minutes */
} ArchiveLimits;

/* Unpacks into the working directory, as this account and with its umask. The stream is plain, or from gzip,
 * bzip2, xz or zstd. The tools complain on stderr. After a failure, the caller removes what is there. */
int archive_unpack(int input, const ArchiveLimits *limits, Error *error);

/* For a caller that does more than unpack. Each member may be NULL. */
typedef struct ArchiveWay {
        char *const *tar_arguments; /* they override those above; ends in NULL */

        /* Hears of each piece of the plain archive that tar has been given. An error ends the unpacking. */
        int (*watch)(void *userdata, size_t size, Error *error);
        void *userdata;
} ArchiveWay;

int archive_unpack_with(int input, const ArchiveLimits *limits, const ArchiveWay *way, Error *error);
