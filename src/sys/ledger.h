/* Proves that every byte read from a connection belongs to a request that is over.
 *
 * libmicrohttpd reads ahead and cannot say whether it holds part of the next request. The kernel can: each
 * read lowers the socket's peek offset. TCP has that option from Linux 6.9. */
#pragma once

#include "base/macro.h"

typedef struct Ledger {
        int expected; /* the peek offset if nothing was read ahead; 0 once that cannot be known */
} Ledger;

typedef enum Balance {
        BALANCE_CLEAN,
        BALANCE_AHEAD,
        BALANCE_UNKNOWN,
} Balance;

/* Before the first read. */
void ledger_open(Ledger *ledger, int fd);

/* Accounts for a request that was read whole. UINT64_MAX stands for an unknown size. */
void ledger_enter(Ledger *ledger, int fd, uint64_t size);

Balance ledger_balance(const Ledger *ledger, int fd);
