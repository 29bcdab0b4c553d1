/* Proves that every byte read from a connection belongs to a request that is over.
 *
 * Undocumented: libmicrohttpd reads ahead, and cannot say whether it holds part of the next request. The
 * kernel can: each read lowers a Unix socket's peek offset. TCP has that only from Linux 6.9, so there
 * the offset is made from the connection's statistics. */
#pragma once

#include "base/macro.h"

typedef struct ReadAhead {
        int expected; /* the offset if nothing was read ahead; 0 if the socket has none */
        bool exact;   /* false after a request of unknown size: what was read with it is not counted */
        bool tcp;
        uint64_t zero_at; /* TCP: the offset is 0 once so many bytes were read */
} ReadAhead;

typedef enum ReadAheadResult {
        READ_AHEAD_NONE,
        READ_AHEAD_SOME,
        READ_AHEAD_UNKNOWN,
} ReadAheadResult;

/* Before the first read. */
void read_ahead_start(ReadAhead *counter, int fd, bool tcp);

/* Accounts for a request that was read whole. UINT64_MAX stands for an unknown size. */
void read_ahead_account(ReadAhead *counter, int fd, uint64_t size);

/* At least so many bytes were read beyond the requests that are accounted for. */
uint64_t read_ahead_size(const ReadAhead *counter, int fd);

ReadAheadResult read_ahead_check(const ReadAhead *counter, int fd);
