/* Reads and writes records. The first line of each is "lull FORMAT VERSION". */
#include "records/records.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "base/value.h"

#define RECORD_SIZE_MAX (4 * MIB)

enum {
        HEADER_SIZE = 64,
};

const RecordKind record_failures = { "failures", "failures", 1 };
const RecordKind record_hosts = { "hosts", "hosts", 1 };
const RecordKind record_sizes = { "sizes", "sizes", 1 };
const RecordKind record_rests = { "rests", "rests", 1 };
const RecordKind record_release = { "release", "release", 1 };
const RecordKind record_candidate = { "candidate", "release", 1 };
const RecordKind record_refusal = { "refusal", "refusal", 1 };
const RecordKind record_pause = { "pause", "pause", 1 };

static const RecordKind *const record_kinds[] = { &record_failures, &record_hosts,   &record_sizes,
                                                  &record_rests,    &record_release, &record_candidate,
                                                  &record_refusal,  &record_pause };

static bool has_changed;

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

static int record_path(const char *folder, const RecordKind *kind, const char *suffix, char path[PATH_MAX]) {
        return snprintf(path, PATH_MAX, "%s/%s%s", folder, kind->name, suffix) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static void record_header(const RecordKind *kind, char header[HEADER_SIZE]) {
        (void) snprintf(header, HEADER_SIZE, "lull %s %u\n", kind->format, kind->version);
}

static int make_folder(const char *folder, Error *error) {
        if (mkdir(folder, S_IRWXU) < 0 && errno != EEXIST)
                return error_set(error, negative_errno(), "cannot make the folder %s: %m", folder);
        return 0;
}

static int write_draft(const char *path, const RecordKind *kind, const char *text) {
        char header[HEADER_SIZE];
        record_header(kind, header);
        CLEANUP(closep)
        int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                      S_IRUSR | S_IWUSR);
        if (fd < 0 || dprintf(fd, "%s%s", header, text) < 0)
                return negative_errno();
        return 0;
}

int record_write(const char *folder, const RecordKind *kind, const char *text, Error *error) {
        CLEANUP(buffer_release) Buffer former = { 0 };
        if (record_read(folder, kind, &former, error) >= 0 && streq(buffer_data(&former), text))
                return 0;

        char draft[PATH_MAX];
        char path[PATH_MAX];
        if (record_path(folder, kind, ".new", draft) < 0 || record_path(folder, kind, "", path) < 0)
                return error_set(error, -ENAMETOOLONG, "cannot write in %s: %m", folder);
        if (strlen(text) > RECORD_SIZE_MAX - HEADER_SIZE)
                return error_set(error, -EFBIG, "cannot write %s: a record has at most %s", path,
                                 format_size(RECORD_SIZE_MAX).text);
        int r = make_folder(folder, error);
        if (r < 0)
                return r;

        r = write_draft(draft, kind, text);
        if (r >= 0 && rename(draft, path) < 0)
                r = negative_errno();
        if (r < 0) {
                (void) unlink(draft);
                return error_set(error, r, "cannot write %s: %m", path);
        }
        has_changed = true;
        return 0;
}

int record_rename(const char *folder, const RecordKind *from, const RecordKind *to, Error *error) {
        char old_path[PATH_MAX];
        char new_path[PATH_MAX];
        assert(streq(from->format, to->format));
        if (record_path(folder, from, "", old_path) < 0 || record_path(folder, to, "", new_path) < 0)
                return error_set(error, -ENAMETOOLONG, "cannot write in %s: %m", folder);
        if (rename(old_path, new_path) < 0)
                return error_set(error, negative_errno(), "cannot write %s: %m", new_path);
        has_changed = true;
        return 0;
}

static int sync_at(int directory, const char *name) {
        CLEANUP(closep) int fd = openat(directory, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
                return negative_errno();
        return 0;
}

static int sync_folder(const void *folder, int interruption) {
        CLEANUP(closep) int directory = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory < 0)
                return negative_errno();
        for (size_t i = 0; i < ELEMENTS(record_kinds); i++) {
                int r = sync_at(directory, record_kinds[i]->name);
                if (r < 0 && r != -ENOENT)
                        return r;
        }
        /* For a folder that is new. One that somebody else has made may lie in a closed parent. */
        (void) sync_at(directory, "..");
        return sync_at(directory, ".");
}

int records_sync(const char *folder, Background *background, Error *error) {
        background_release(background);
        int r = background_start(background, sync_folder, folder, strlen(folder) + 1);
        return r < 0 ? error_set(error, r, "cannot sync %s: %m", folder) : 0;
}

void records_close(const char *folder) {
        if (has_changed)
                (void) sync_folder(folder, -1);
        has_changed = false;
}

bool record_exists(const char *folder, const RecordKind *kind) {
        char path[PATH_MAX];
        return record_path(folder, kind, "", path) >= 0 && access(path, F_OK) == 0;
}

int record_read(const char *folder, const RecordKind *kind, Buffer *text, Error *error) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        char path[PATH_MAX];
        char header[HEADER_SIZE];
        if (record_path(folder, kind, "", path) < 0)
                return error_set(error, -ENAMETOOLONG, "cannot read in %s: %m", folder);
        int r = file_read(path, RECORD_SIZE_MAX, &contents, error);
        if (r < 0)
                return r;

        record_header(kind, header);
        const char *body = after_prefix(buffer_data(&contents), header);
        if (!body)
                return error_set(error, -EPROTONOSUPPORT, "%s is not in format %u, which this lull reads",
                                 path, kind->version);
        buffer_append_text(text, body);
        return buffer_error(text) < 0 ? error_set(error, -ENOMEM, "%m") : 0;
}

int record_remove(const char *folder, const RecordKind *kind) {
        char path[PATH_MAX];
        if (!record_exists(folder, kind))
                return 0;
        if (record_path(folder, kind, "", path) < 0 || unlink(path) < 0)
                return negative_errno();
        has_changed = true;
        return 0;
}

void records_remove_all(const char *folder) {
        CLEANUP(closep) int directory = open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        for (size_t i = 0; i < ELEMENTS(record_kinds) && directory >= 0; i++)
                (void) unlinkat(directory, record_kinds[i]->name, 0);
        if (directory >= 0)
                (void) unlinkat(directory, RECORDS_NODE_SCRIPT, 0);
        (void) rmdir(folder);
}

/* Each presence is a shared lock on one byte. Nobody takes an exclusive lock: one only asks whether it would
 * be refused. */
static struct flock presence_range(Presence presence, short lock) {
        return (struct flock){ .l_type = lock, .l_whence = SEEK_SET, .l_start = presence, .l_len = 1 };
}

int presence_begin(const char *folder, Presence presence, Error *error) {
        int r = make_folder(folder, error);
        if (r < 0)
                return r;
        struct flock range = presence_range(presence, F_RDLCK);
        CLEANUP(closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 || fcntl(fd, F_OFD_SETLK, &range) < 0)
                return error_set(error, negative_errno(), "cannot lock %s: %m", folder);
        return take_fd(&fd);
}

bool presence_exists(const char *folder, Presence presence) {
        struct flock range = presence_range(presence, F_WRLCK);
        CLEANUP(closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return fd >= 0 && fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}
