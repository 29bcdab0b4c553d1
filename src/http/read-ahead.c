/* Counts the bytes read from a socket by an offset that each read lowers. */
#include "http/read-ahead.h"

#include <limits.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* The offset stops at 0, so it is wound up again long before. */
#define REWIND_BELOW (INT_MAX / 2)

/* What has arrived, less what is unread, at a moment when nothing arrives. The client's FIN counts as a byte,
 * which errs on the safe side. */
static bool tcp_count_read(int fd, uint64_t *count) {
        struct tcp_info info = { 0 };
        socklen_t size = sizeof(info);
        int before = 0;
        int after = 0;
        do {
                if (ioctl(fd, FIONREAD, &before) < 0 ||
                    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 ||
                    ioctl(fd, FIONREAD, &after) < 0)
                        return false;
        } while (before != after);
        *count = info.tcpi_bytes_received - (uint64_t) after;
        return true;
}

static int offset_get(const ReadAhead *counter, int fd) {
        uint64_t count = 0;
        if (counter->tcp)
                return tcp_count_read(fd, &count) && count < counter->zero_at
                               ? (int) MIN(counter->zero_at - count, INT_MAX)
                               : 0;
        int offset = 0;
        socklen_t size = sizeof(offset);
        return getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, &size) < 0 ? 0 : offset;
}

static void wind_up(ReadAhead *counter, int fd, int ahead) {
        int offset = INT_MAX - ahead;
        uint64_t count = 0;
        bool wound = counter->tcp ? tcp_count_read(fd, &count)
                                  : setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof(offset)) == 0;
        counter->zero_at = count + (uint64_t) offset;
        counter->expected = wound ? INT_MAX : 0;
        counter->exact &= wound;
}

void read_ahead_start(ReadAhead *counter, int fd, bool tcp) {
        *counter = (ReadAhead){ .tcp = tcp, .exact = true };
        wind_up(counter, fd, 0);
}

void read_ahead_account(ReadAhead *counter, int fd, uint64_t size) {
        if (counter->expected == 0)
                return;
        counter->exact &= size < (uint64_t) counter->expected;
        if (counter->exact)
                counter->expected -= (int) size;
        if (counter->exact && counter->expected >= REWIND_BELOW)
                return;

        int offset = offset_get(counter, fd);
        counter->exact &= offset > 0 && offset <= counter->expected;
        wind_up(counter, fd, counter->exact ? counter->expected - offset : 0);
}

ReadAheadResult read_ahead_check(const ReadAhead *counter, int fd) {
        if (!counter->exact)
                return READ_AHEAD_UNKNOWN;
        return offset_get(counter, fd) == counter->expected ? READ_AHEAD_NONE : READ_AHEAD_SOME;
}

uint64_t read_ahead_size(const ReadAhead *counter, int fd) {
        int offset = counter->expected > 0 ? offset_get(counter, fd) : 0;
        return offset > 0 && offset < counter->expected ? (uint64_t) (counter->expected - offset) : 0;
}
