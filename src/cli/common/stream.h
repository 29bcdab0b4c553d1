/* What the C library lacks for streams, descriptors and the listings of folders. */
#pragma once

#include <fcntl.h>
#include <stdio.h>

#include "base/filesystem.h"

static inline void fclosep(FILE **file) {
        if (*file)
                (void) fclose(*file);
}

/* For a descriptor that blocks. Returns 0 or a negative errno. */
static inline int write_all(int fd, const char *data, size_t size) {
        for (size_t done = 0; done < size;) {
                ssize_t n = write(fd, data + done, size - done);
                if (n < 0)
                        return negative_errno();
                done += (size_t) n;
        }
        return 0;
}

static inline int write_buffer(int fd, const Buffer *buffer) {
        return buffer_error(buffer) < 0 ? -ENOMEM : write_all(fd, buffer_data(buffer), buffer_size(buffer));
}

/* The next name but for "." and "..". At the end it is NULL, with errno 0 unless the listing has failed. */
static inline const char *folder_next_name(DIR *folder) {
        for (;;) {
                errno = 0;
                const struct dirent *entry = readdir(folder);
                if (!entry)
                        return NULL;
                if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
                        return entry->d_name;
        }
}

/* False too if it cannot be listed. */
static inline bool folder_is_empty(int fd) {
        CLEANUP(closedirp) DIR *listing = fdopendir(openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        return listing && !folder_next_name(listing) && errno == 0;
}
