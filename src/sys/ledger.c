/* Counts the bytes read from a socket by its peek offset. */
#include "sys/ledger.h"

#include <limits.h>
#include <sys/socket.h>

/* The offset stops at 0, so it is wound up again long before. */
#define REWIND_BELOW (INT_MAX / 2)

static int offset_get(int fd) {
        int offset = 0;
        socklen_t size = sizeof(offset);
        return getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, &size) < 0 ? 0 : offset;
}

static bool offset_set(int fd, int offset) {
        return setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof(offset)) == 0;
}

void ledger_open(Ledger *ledger, int fd) {
        ledger->expected = offset_set(fd, INT_MAX) ? INT_MAX : 0;
}

void ledger_enter(Ledger *ledger, int fd, uint64_t size) {
        ledger->expected = size < (uint64_t) ledger->expected ? ledger->expected - (int) size : 0;
        if (ledger->expected == 0 || ledger->expected >= REWIND_BELOW)
                return;
        int offset = offset_get(fd);
        bool known = offset > 0 && offset <= ledger->expected;
        ledger->expected = known && offset_set(fd, INT_MAX - (ledger->expected - offset)) ? INT_MAX : 0;
}

Balance ledger_balance(const Ledger *ledger, int fd) {
        if (ledger->expected == 0)
                return BALANCE_UNKNOWN;
        return offset_get(fd) == ledger->expected ? BALANCE_CLEAN : BALANCE_AHEAD;
}
