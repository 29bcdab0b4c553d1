/* Reads /proc/meminfo, and turns notices into locks and back. */
#include "sys/memory-board.h"

#include <fcntl.h>

#include "base/buffer.h"
#include "base/filesystem.h"

#define MEMINFO_MAX (16 * KIB)

/* Services of different versions read each other's notices, so these must never change. The times last for 17
 * years of uptime, and the sizes reach 256 GiB. */
#define TIME_UNIT 16
#define SIZE_UNIT (4 * MIB)
#define BYTES_PER_TIME ((off_t) 1 << 16)
#define BYTES_PER_KIND ((off_t) 1 << 61)

#define TALLY_MAX 256

static int meminfo_find(const char *text, const char *label, uint64_t *bytes) {
        const char *line = strstr(text, label);
        if (!line)
                return -ENODATA;
        *bytes = strtoull(line + strlen(label), NULL, 10) * KIB;
        return 0;
}

int host_memory_read(HostMemory *memory) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        HostMemory found = { 0 };
        Error unused;
        int r = file_read("/proc/meminfo", MEMINFO_MAX, &text, &unused);
        if (r >= 0)
                r = meminfo_find(buffer_data(&text), "MemTotal:", &found.total);
        if (r >= 0)
                r = meminfo_find(buffer_data(&text), "MemAvailable:", &found.available);
        if (r < 0)
                return r;
        (void) meminfo_find(buffer_data(&text), "SwapFree:", &found.free_swap);
        *memory = found;
        return 0;
}

int board_open(void) {
        int fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return fd < 0 ? negative_errno() : fd;
}

static off_t notice_offset(Notice kind, Usec time) {
        uint64_t units = MIN(time / TIME_UNIT, (uint64_t) (BYTES_PER_KIND / BYTES_PER_TIME) - 1);
        return (off_t) kind * BYTES_PER_KIND + (off_t) units * BYTES_PER_TIME;
}

static void board_set(int board, short lock, off_t start, off_t end) {
        struct flock range = { .l_type = lock, .l_whence = SEEK_SET, .l_start = start, .l_len = end - start };
        if (end > start)
                (void) fcntl(board, F_OFD_SETLK, &range);
}

/* The new one first, so that nobody finds neither. */
void board_post(int board, Notice kind, Usec time, uint64_t size) {
        off_t start = notice_offset(kind, time);
        off_t end = start + (off_t) MIN(size / SIZE_UNIT + 1, (uint64_t) BYTES_PER_TIME);
        board_set(board, F_RDLCK, start, end);
        board_set(board, F_UNLCK, notice_offset(kind, 0), start);
        board_set(board, F_UNLCK, end, notice_offset(kind + 1, 0));
}

void board_withdraw(int board, Notice kind) {
        board_set(board, F_UNLCK, notice_offset(kind, 0), notice_offset(kind + 1, 0));
}

/* The kernel names any one lock in a range, so the search goes on at both sides of it. */
static void tally_range(int board, off_t start, off_t end, Tally *tally) {
        struct flock found = {
                .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = end - start
        };
        if (end <= start || tally->count == TALLY_MAX || fcntl(board, F_OFD_GETLK, &found) < 0 ||
            found.l_type == F_UNLCK)
                return;
        bool is_notice =
                found.l_len > 0 && found.l_len <= BYTES_PER_TIME && found.l_start % BYTES_PER_TIME == 0;
        if (!is_notice)
                return;
        tally->count++;
        tally->size += (uint64_t) found.l_len * SIZE_UNIT;
        tally_range(board, start, found.l_start, tally);
        tally_range(board, found.l_start + BYTES_PER_TIME, end, tally);
}

Tally board_tally(int board, Notice kind, Usec before) {
        Tally tally = { 0 };
        tally_range(board, notice_offset(kind, 0), notice_offset(kind, before), &tally);
        return tally;
}
