/* Counts the bytes read from a socket by its peek offset. */
#include "http/read-ahead.h"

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

void read_ahead_start(ReadAhead *counter, int fd) {
        bool supported = offset_set(fd, INT_MAX);
        *counter = (ReadAhead){ .expected = supported ? INT_MAX : 0, .exact = supported };
}

void read_ahead_account(ReadAhead *counter, int fd, uint64_t size) {
        if (counter->expected == 0)
                return;
        counter->exact &= size < (uint64_t) counter->expected;
        if (counter->exact)
                counter->expected -= (int) size;
        if (counter->exact && counter->expected >= REWIND_BELOW)
                return;

        int offset = offset_get(fd);
        counter->exact &= offset > 0 && offset <= counter->expected;
        int ahead = counter->exact ? counter->expected - offset : 0;
        *counter =
                offset_set(fd, INT_MAX - ahead) ? (ReadAhead){ INT_MAX, counter->exact } : (ReadAhead){ 0 };
}

ReadAheadResult read_ahead_check(const ReadAhead *counter, int fd) {
        if (!counter->exact)
                return READ_AHEAD_UNKNOWN;
        return offset_get(fd) == counter->expected ? READ_AHEAD_NONE : READ_AHEAD_SOME;
}

uint64_t read_ahead_size(const ReadAhead *counter, int fd) {
        int offset = counter->expected > 0 ? offset_get(fd) : 0;
        return offset > 0 && offset < counter->expected ? (uint64_t) (counter->expected - offset) : 0;
}
