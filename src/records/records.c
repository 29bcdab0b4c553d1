/* Reads and writes records. The first line of each is "lull NAME VERSION". */
#include "records/records.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"

#define RECORD_SIZE_MAX (4 * MIB)

enum {
        HEADER_SIZE = 64,
};

const RecordKind record_failures = { "failures", 1 };
const RecordKind record_hosts = { "hosts", 1 };
const RecordKind record_release = { "release", 1 };
const RecordKind record_refusal = { "refusal", 1 };
const RecordKind record_pause = { "pause", 1 };

static const RecordKind *const record_types[] = { &record_failures, &record_hosts, &record_release,
                                                  &record_refusal, &record_pause };

static bool has_unflushed;

int records_default_folder(char **folder) {
        const char *state = getenv("STATE_DIRECTORY");
        char *path = NULL;
        if (state && state[0] == '/' && !getenv("LULL_HOLD") &&
            asprintf(&path, "%.*s/" RECORDS_SUBFOLDER, (int) strcspn(state, ":"), state) < 0)
                return -ENOMEM;
        *folder = path;
        return 0;
}

char *records_beside_control(const char *control_path) {
        char *path = NULL;
        return asprintf(&path, "%s.state", control_path) < 0 ? NULL : path;
}

static int record_path(const char *folder, const RecordKind *type, const char *suffix, char path[PATH_MAX]) {
        return snprintf(path, PATH_MAX, "%s/%s%s", folder, type->name, suffix) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static void record_header(const RecordKind *type, char header[HEADER_SIZE]) {
        (void) snprintf(header, HEADER_SIZE, "lull %s %u\n", type->name, type->version);
}

static int write_draft(const char *path, const RecordKind *type, const char *text, bool flush) {
        char header[HEADER_SIZE];
        record_header(type, header);
        CLEANUP(closep)
        int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                      S_IRUSR | S_IWUSR);
        return fd < 0 || dprintf(fd, "%s%s", header, text) < 0 || (flush && fsync(fd) < 0) ? negative_errno()
                                                                                           : 0;
}

static int replace_record(const char *folder, const RecordKind *type, const char *text, bool flush,
                          Error *error) {
        CLEANUP(buffer_release) Buffer former = { 0 };
        if (record_read(folder, type, &former, error) >= 0 && streq(buffer_data(&former), text))
                return 0;

        char draft[PATH_MAX];
        char path[PATH_MAX];
        if (record_path(folder, type, ".new", draft) < 0 || record_path(folder, type, "", path) < 0)
                return error_set(error, -ENAMETOOLONG, "cannot write in %s: %m", folder);
        if (mkdir(folder, S_IRWXU) < 0 && errno != EEXIST)
                return error_set(error, negative_errno(), "cannot make the folder %s: %m", folder);

        has_unflushed |= !flush;
        int r = write_draft(draft, type, text, flush);
        if (r >= 0 && rename(draft, path) < 0)
                r = negative_errno();
        if (r >= 0)
                return 0;
        (void) unlink(draft);
        return error_set(error, r, "cannot write %s: %m", path);
}

int record_write(const char *folder, const RecordKind *type, const char *text, Error *error) {
        return replace_record(folder, type, text, true, error);
}

int record_write_lazily(const char *folder, const RecordKind *type, const char *text, Error *error) {
        return replace_record(folder, type, text, false, error);
}

void records_flush(const char *folder) {
        CLEANUP(closep) int directory = has_unflushed ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        if (directory < 0)
                return;
        for (size_t i = 0; i < ELEMENTS(record_types); i++) {
                CLEANUP(closep)
                int fd = openat(directory, record_types[i]->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
                if (fd >= 0)
                        (void) fsync(fd);
        }
        (void) fsync(directory);
        has_unflushed = false;
}

bool record_exists(const char *folder, const RecordKind *type) {
        char path[PATH_MAX];
        return record_path(folder, type, "", path) >= 0 && access(path, F_OK) == 0;
}

int record_read(const char *folder, const RecordKind *type, Buffer *text, Error *error) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        char path[PATH_MAX];
        char header[HEADER_SIZE];
        if (record_path(folder, type, "", path) < 0)
                return error_set(error, -ENAMETOOLONG, "cannot read in %s: %m", folder);
        int r = file_read(path, RECORD_SIZE_MAX, &contents, error);
        if (r < 0)
                return r;

        record_header(type, header);
        const char *body = after_prefix(buffer_data(&contents), header);
        if (!body)
                return error_set(error, -EPROTONOSUPPORT, "%s is not in format %u, which this lull reads",
                                 path, type->version);
        buffer_append_text(text, body);
        return buffer_error(text) < 0 ? error_set(error, -ENOMEM, "%m") : 0;
}

void record_remove(const char *folder, const RecordKind *type) {
        char path[PATH_MAX];
        if (record_path(folder, type, "", path) >= 0)
                (void) unlink(path);
}

void records_remove_all(const char *folder) {
        CLEANUP(closep) int directory = open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        for (size_t i = 0; i < ELEMENTS(record_types) && directory >= 0; i++)
                (void) unlinkat(directory, record_types[i]->name, 0);
        (void) rmdir(folder);
}
