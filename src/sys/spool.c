/* A queue of bytes that may outgrow memory. */
#include "sys/spool.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

const char *spool_directory(void) {
        const char *directory = getenv("TMPDIR");
        return directory && *directory ? directory : "/var/tmp";
}

static int spool_create_file(Spool *spool) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof(path), "%s/lull-spool-XXXXXX", spool_directory()) >= (int) sizeof(path))
                return -ENAMETOOLONG;
        spool->fd = mkostemp(path, O_CLOEXEC);
        if (spool->fd < 0)
                return negative_errno();
        spool->has_file = true;
        return unlink(path) < 0 ? negative_errno() : 0;
}

int spool_spill(Spool *spool) {
        Buffer *memory = &spool->memory;
        int r = buffer_error(memory);
        if (r < 0 || buffer_size(memory) <= SPOOL_MEMORY_MAX)
                return r;
        r = spool->has_file ? 0 : spool_create_file(spool);
        if (r < 0)
                return r;

        while (buffer_size(memory) > 0) {
                ssize_t n =
                        pwrite(spool->fd, buffer_data(memory), buffer_size(memory), (off_t) spool->file_end);
                if (n <= 0)
                        return n < 0 ? negative_errno() : -ENOSPC;
                spool->file_end += (uint64_t) n;
                buffer_consume(memory, (size_t) n);
        }
        return 0;
}

ssize_t spool_read(Spool *spool, char *data, size_t size) {
        if (spool->file_start == spool->file_end) {
                size = MIN(size, buffer_size(&spool->memory));
                memcpy(data, buffer_data(&spool->memory), size);
                buffer_consume(&spool->memory, size);
                return (ssize_t) size;
        }

        size = (size_t) MIN(size, spool->file_end - spool->file_start);
        ssize_t n = pread(spool->fd, data, size, (off_t) spool->file_start);
        if (n <= 0)
                return n < 0 ? negative_errno() : -EIO;
        spool->file_start += (uint64_t) n;
        return n;
}

void spool_release(Spool *spool) {
        if (spool->has_file)
                close(spool->fd);
        buffer_release(&spool->memory);
        *spool = (Spool){ 0 };
}
