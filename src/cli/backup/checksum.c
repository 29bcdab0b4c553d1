/* Sums bytes about as fast as they can be read. */
#include "cli/backup/checksum.h"

#include <endian.h>

#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define BLOCK_SIZE (4 * KIB)

enum {
        N_LANES = 4,
        ROW_SIZE = N_LANES * sizeof(uint64_t),
};

/* It can be undone, so a change to one word always shows. */
static uint64_t stir(uint64_t state, uint64_t word) {
        state = (state ^ word) * MULTIPLIER;
        return state ^ (state >> 29);
}

static uint64_t word_at(const char *row, size_t index) {
        uint64_t word;
        memcpy(&word, row + index * sizeof(word), sizeof(word));
        return le64toh(word);
}

uint64_t checksum_bytes(const void *data, size_t size) {
        /* The processor works on the four at once. */
        uint64_t a = 1, b = 2, c = 3, d = 4;
        char last[ROW_SIZE] = { 0 };
        for (size_t done = 0; done < size; done += ROW_SIZE) {
                const char *row = (const char *) data + done;
                if (size - done < ROW_SIZE)
                        row = memcpy(last, row, size - done);
                a = stir(a, word_at(row, 0));
                b = stir(b, word_at(row, 1));
                c = stir(c, word_at(row, 2));
                d = stir(d, word_at(row, 3));
        }
        return stir(stir(stir(stir(stir(0, size), a), b), c), d);
}

uint64_t checksum_piece(const void *data, size_t size, uint64_t offset) {
        const char *bytes = data;
        if (size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0))
                return 0;
        uint64_t checksum = stir(checksum_bytes(data, size), offset);
        return MAX(checksum, 1);
}

uint64_t tally_checksum(const char *path, const struct stat *status, uint64_t contents) {
        uint64_t size = S_ISREG(status->st_mode) ? (uint64_t) status->st_size : 0;
        uint64_t checksum = stir(checksum_bytes(path, strlen(path)), status->st_mode & S_IFMT);
        return stir(stir(checksum, size), contents);
}

void tally_add(Tally *tally, const char *path, const struct stat *status, uint64_t contents) {
        uint64_t size = S_ISREG(status->st_mode) ? (uint64_t) status->st_size : 0;

        /* A file system that compresses gives fewer blocks than another will need, so only a file that is
         * mostly holes is taken by its blocks. */
        uint64_t allocated = (uint64_t) status->st_blocks * S_BLKSIZE;
        uint64_t stored = allocated < size / 8 ? allocated : size;
        tally->entries++;
        tally->room += (MAX(stored, 1) + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
        tally->checksum += tally_checksum(path, status, contents);
}
