/* Runs tar, and follows its output just far enough to know where each member lies. */
#include "cli/backup/members.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tar.h>

#include "cli/backup/files.h"
#include "cli/common/progress.h"
#include "cli/common/stream.h"
#include "cli/common/tool.h"

#define PIPE_SIZE MIB
#define WINDOW_SIZE (512 * KIB)

/* Of a header in the ustar format. */
enum {
        BLOCK = 512,
        NAME_LENGTH = 100,
        SIZE_OFFSET = 124,
        SIZE_LENGTH = 12,
        TYPE_OFFSET = 156,
        EXTENSION_TYPE = 'x', /* its contents are lines of "LENGTH KEY=VALUE" about the next member */
};

int tar_start(int folder, const char *const *arguments, int input, int complaints, pid_t *pid, Error *error) {
        /* Without those two times, an unchanged file makes the same bytes each night, which restic stores
         * once. */
        static const char *const usual[] = {
                "tar",
                "--create",
                "--file=-",
                "--format=posix",
                "--warning=no-timestamp",
                "--pax-option=exthdr.name=%d/PaxHeaders/%f,delete=atime,delete=ctime",
                NULL,
        };
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
                return error_set(error, negative_errno(), "cannot run tar: %m");
        CLEANUP(closep) int reading = ends[0], writing = ends[1];
        (void) fcntl(reading, F_SETPIPE_SZ, PIPE_SIZE);

        /* $TAR_OPTIONS could leave files out, and a locale would translate its complaints. */
        const Tool tar = {
                usual, { input, writing, complaints }, folder, arguments, .lacks_variables = true
        };
        int r = tool_start(&tar, pid, error);
        return r < 0 ? r : take_fd(&reading);
}

/* tar opens these files by their paths, in which an app could put a link for a folder. The mount is attached
 * nowhere, and goes with its descriptor. */
int folder_without_links(int folder) {
        if (geteuid() != 0)
                return folder_open(folder, ".");
        struct mount_attr attributes = { .attr_set = MOUNT_ATTR_NOSYMFOLLOW };
        CLEANUP(closep)
        int mount = (int) syscall(SYS_open_tree, folder, "",
                                  AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (mount < 0 || syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
                                 sizeof(attributes)) < 0)
                return negative_errno();
        return take_fd(&mount);
}

/* A window on tar's output. All that leaves it is in the spool. */
typedef struct Reader {
        MemberSpool *spool;
        int input;
        char data[WINDOW_SIZE];
        size_t taken, filled;
} Reader;

static off_t reader_position(const Reader *reader) {
        return reader->spool->size + (off_t) reader->taken;
}

static int reader_flush(Reader *reader) {
        int r = write_at(reader->spool->fd, reader->data, reader->taken, reader->spool->size);
        if (r < 0)
                return r;
        reader->spool->size += (off_t) reader->taken;
        reader->filled -= reader->taken;
        memmove(reader->data, reader->data + reader->taken, reader->filled);
        reader->taken = 0;
        return 0;
}

/* Gives the next bytes, which are valid until the next call, and passes over the rest of their last block.
 * -EAGAIN if tar's output ends before that. */
static int reader_take(Reader *reader, size_t size, const char **bytes) {
        size_t padded = (size + BLOCK - 1) / BLOCK * BLOCK;
        int r = reader->taken + padded > WINDOW_SIZE ? reader_flush(reader) : 0;
        if (r < 0)
                return r;
        while (reader->filled < reader->taken + padded) {
                ssize_t n = read(reader->input, reader->data + reader->filled, WINDOW_SIZE - reader->filled);
                if (n <= 0)
                        return n < 0 ? negative_errno() : -EAGAIN;
                reader->filled += (size_t) n;
        }
        *bytes = reader->data + reader->taken;
        reader->taken += padded;
        return 0;
}

static void find_long_name(const char *lines, size_t size, char name[PATH_MAX]) {
        static const char key[] = " path=";
        for (size_t at = 0, length; at < size; at += length) {
                char *rest = NULL;
                length = strtoul(lines + at, &rest, 10);
                size_t start = (size_t) (rest - lines) + strlen(key);
                if (length == 0 || length > size - at)
                        return;
                if (start < at + length && memcmp(rest, key, strlen(key)) == 0)
                        (void) snprintf(name, PATH_MAX, "%.*s", (int) (at + length - 1 - start),
                                        lines + start);
        }
}

/* Returns 1 for a member, and 0 at the archive's end, which stays out of the spool. */
static int reader_take_member(Reader *reader, const Spooling *spooling) {
        char name[PATH_MAX];
        Member member = { .span.offset = reader_position(reader) };
        const char *bytes = NULL;
        char type = EXTENSION_TYPE;
        for (name[0] = '\0'; type == EXTENSION_TYPE;) {
                int r = reader_take(reader, BLOCK, &bytes);
                if (r < 0)
                        return r;
                if (bytes[0] == '\0') {
                        reader->taken -= BLOCK;
                        return reader_flush(reader);
                }

                type = bytes[TYPE_OFFSET];
                member.size = strtoull(bytes + SIZE_OFFSET, NULL, 8);
                if (bytes[SIZE_OFFSET + SIZE_LENGTH - 1] != '\0' ||
                    (type == EXTENSION_TYPE && member.size > PIECE_SIZE))
                        return -EAGAIN;
                if (type != EXTENSION_TYPE && name[0] == '\0')
                        (void) snprintf(name, sizeof(name), "%.*s", NAME_LENGTH, bytes);
                if (type == EXTENSION_TYPE && (r = reader_take(reader, member.size, &bytes)) < 0)
                        return r;
                if (type == EXTENSION_TYPE)
                        find_long_name(bytes, member.size, name);
        }

        for (uint64_t offset = 0; offset < member.size; offset += PIECE_SIZE) {
                size_t size = MIN(member.size - offset, PIECE_SIZE);
                int r = reader_take(reader, size, &bytes);
                if (r < 0)
                        return r;
                member.checksum += checksum_piece(bytes, size, offset);
                progress_add(size);
        }
        member.name = after_prefix(name, spooling->prefix);
        member.span.length = reader_position(reader) - member.span.offset;
        if (type == REGTYPE && member.name && spooling->note)
                spooling->note(spooling->userdata, &member);
        return 1;
}

/* Its exit status is the same for a file that has been deleted and for a disk that fails, after which it
 * writes zeros. So any complaint but the first counts. */
static bool complaints_are_harmless(int *complaints) {
        CLEANUP(fclosep) FILE *file = fdopen(take_fd(complaints), "re");
        CLEANUP(freep) char *line = NULL;
        size_t capacity = 0;
        if (!file || fseek(file, 0, SEEK_SET) < 0)
                return false;
        while (getline(&line, &capacity, file) > 0)
                if (!streq(strrchr(line, ':') ? strrchr(line, ':') : line, ": No such file or directory\n") &&
                    !after_prefix(line, "tar: Exiting with failure status"))
                        return false;
        return true;
}

static void write_transform(const char *prefix, Buffer *out) {
        buffer_append_text(out, "--transform=s,^,");
        for (; *prefix; prefix++) {
                if (strchr("\\,&", *prefix))
                        buffer_append_char(out, '\\');
                buffer_append_char(out, *prefix);
        }
        buffer_append_text(out, ",S");
}

int members_add(MemberSpool *spool, const Spooling *spooling, Error *error) {
        CLEANUP(buffer_release) Buffer transform = { 0 };
        CLEANUP(closep)
        int names = memfd_create("names", MFD_CLOEXEC), complaints = memfd_create("tar", MFD_CLOEXEC);
        write_transform(spooling->prefix, &transform);
        CLEANUP(freep) Reader *reader = calloc(1, sizeof(Reader));
        if (!reader || names < 0 || complaints < 0 || buffer_error(&transform) < 0 ||
            buffer_error(spooling->names) < 0)
                return error_set(error, -ENOMEM, "%m");
        int r = write_at(names, buffer_data(spooling->names), buffer_size(spooling->names), 0);
        if (r < 0)
                return error_set(error, r, "cannot list the files for tar: %m");

        const char *const arguments[] = {
                "--record-size=256K",
                "--no-recursion",
                "--hard-dereference",
                "--warning=no-file-changed",
                "--warning=no-file-removed",
                "--warning=no-file-shrank",
                buffer_data(&transform),
                "--null",
                "--no-unquote",
                "--files-from=-",
                NULL,
        };
        pid_t tar = 0;
        CLEANUP(closep) int output = tar_start(spooling->folder, arguments, names, complaints, &tar, error);
        if (output < 0)
                return output;

        reader->spool = spool;
        reader->input = output;
        do
                r = reader_take_member(reader, spooling);
        while (r > 0);
        while (r == 0 && read(output, reader->data, WINDOW_SIZE) > 0)
                ;
        if (r < 0)
                (void) kill(tar, SIGKILL);
        int status = 0;
        (void) waitpid(tar, &status, 0);
        if (r < 0 && r != -EAGAIN)
                return error_set(error, r, "cannot write the copy of the data: %m");
        if (r < 0 || !WIFEXITED(status) || !complaints_are_harmless(&complaints))
                return error_set(error, -EAGAIN, "tar could not write the archive");
        return 0;
}

void members_keep(MemberSpool *spool, Span span) {
        Span *last = buffer_size(&spool->kept) > 0
                             ? (Span *) (void *) (spool->kept.memory + spool->kept.end) - 1
                             : NULL;
        if (last && last->offset + last->length == span.offset)
                last->length += span.length;
        else
                buffer_append(&spool->kept, &span, sizeof(span));
}

void members_release(MemberSpool *spool) {
        closep(&spool->fd);
        buffer_release(&spool->kept);
}
