/* Takes a stream through its decompressor and a check, into tar. */
#include "cli/host/archive.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tar.h>

#include "base/value.h"
#include "cli/common/tool.h"

#define SILENCE_MAX (300 * SECOND)
#define CHUNK_SIZE (64 * KIB)
#define BLOCK_SIZE 512

/* The check. It has no I/O, and takes the stream in pieces of any size. */

typedef struct Header {
        char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type, target[100];
        char magic[6], version[2], user[32], group[32], major[8], minor[8], prefix[155], padding[12];
} Header;

_Static_assert(sizeof(Header) == BLOCK_SIZE, "a header is one block");

/* Types of header that only say more about the next, in pax and in GNU's format. */
#define EXTENSION_TYPES "gxKL"
#define PAX_TYPE 'x'

/* A pax header holds records of the form "LENGTH KEY=VALUE\n". A size of 8 GiB or more stands only there. */
typedef struct PaxRecord {
        char start[sizeof("99 size=18446744073709551615\n")];
        uint64_t length; /* 0 until it is known */
        uint64_t taken;
} PaxRecord;

typedef struct Check {
        const ArchiveLimits *limits;
        Header header;
        size_t header_size; /* so far */
        uint64_t to_skip;   /* of a member's contents */
        PaxRecord record;
        uint64_t pax_size; /* of the next member */
        bool has_pax_size;
        uint64_t size, entries;
        unsigned empty_blocks; /* two are the archive's end */
        char last_path[sizeof(Header)];
} Check;

static bool check_has_ended(const Check *check) {
        return check->empty_blocks >= 2;
}

/* Octal, or base 256 behind a set first bit. A huge number gives UINT64_MAX. */
static uint64_t field_number(const char *field, size_t size) {
        const unsigned char *bytes = (const unsigned char *) field;
        uint64_t number = 0;
        if (bytes[0] == 0x80) {
                for (size_t i = 1; i < size; i++)
                        number = number > UINT64_MAX >> 8 ? UINT64_MAX : number << 8 | bytes[i];
                return number;
        }
        size_t i = 0;
        while (i < size && field[i] == ' ')
                i++;
        for (; i < size && field[i] >= '0' && field[i] <= '7'; i++)
                number = number * 8 + (uint64_t) (field[i] - '0');
        return number;
}

static bool header_is_valid(const Header *header) {
        Header summed = *header;
        memset(summed.checksum, ' ', sizeof(summed.checksum));
        uint64_t sum = 0;
        for (size_t i = 0; i < sizeof(summed); i++)
                sum += ((const unsigned char *) &summed)[i];
        return sum == field_number(header->checksum, sizeof(header->checksum));
}

static uint64_t count_slashes(const char *text, size_t size) {
        uint64_t count = 0;
        for (size_t i = 0; i < size; i++)
                count += text[i] == '/';
        return count;
}

static bool header_is_extension(const Header *header) {
        return header->type != '\0' && strchr(EXTENSION_TYPES, header->type);
}

/* tar also makes the folders on a member's way that the archive does not list. */
static void check_count_member(Check *check) {
        const Header *header = &check->header;
        char path[sizeof(check->last_path)];
        bool has_prefix = memcmp(header->magic, TMAGIC, TMAGLEN) == 0;
        (void) snprintf(path, sizeof(path), "%.*s/%.*s", has_prefix ? (int) sizeof(header->prefix) : 0,
                        header->prefix, (int) sizeof(header->name), header->name);
        size_t shared = 0;
        while (path[shared] && path[shared] == check->last_path[shared])
                shared++;
        size_t rest = strlen(path + shared);
        check->entries += 1 + count_slashes(path + shared, rest > 0 ? rest - 1 : 0);
        memcpy(check->last_path, path, sizeof(path));
}

static void check_take_pax(Check *check, const char *data, size_t size) {
        PaxRecord *record = &check->record;
        for (size_t i = 0; i < size; i++) {
                if (record->taken < sizeof(record->start) - 1)
                        record->start[record->taken] = data[i];
                record->taken++;
                if (record->length == 0 && data[i] == ' ')
                        record->length = strtoull(record->start, NULL, 10);
                if (record->taken != record->length)
                        continue;

                const char *value = after_prefix(strchrnul(record->start, ' '), " size=");
                if (value) {
                        check->pax_size = strtoull(value, NULL, 10);
                        check->has_pax_size = true;
                }
                *record = (PaxRecord){ 0 };
        }
}

static int refuse_size(const ArchiveLimits *limits, Error *error) {
        return error_set(error, -EFBIG, "the archive holds more than %s", format_size(limits->size).text);
}

static int check_header(Check *check, Error *error) {
        static const Header empty;
        const Header *header = &check->header;
        if (memcmp(header, &empty, sizeof(empty)) == 0) {
                check->empty_blocks++;
                return 0;
        }
        if (check->empty_blocks > 0)
                return error_set(error, -EBADMSG, "more follows the end of the archive");
        if (!header_is_valid(header) && check->size == BLOCK_SIZE)
                return error_set(error, -EBADMSG, "the input is not a tar archive");
        if (!header_is_valid(header))
                return error_set(error, -EBADMSG, "the archive is damaged at byte %" PRIu64,
                                 check->size - BLOCK_SIZE);
        if (header->type == CHRTYPE || header->type == BLKTYPE || header->type == FIFOTYPE)
                return error_set(error, -EPERM, "%.*s in the archive is a device or a pipe",
                                 (int) sizeof(header->name), header->name);

        uint64_t size = field_number(header->size, sizeof(header->size));
        check->record = (PaxRecord){ 0 };
        if (check->has_pax_size && !header_is_extension(header)) {
                size = check->pax_size;
                check->has_pax_size = false;
        }

        /* As in tar, these two have no contents, whatever their size says. */
        if (header->type == LNKTYPE || header->type == DIRTYPE)
                size = 0;
        if (size > check->limits->size - check->size)
                return refuse_size(check->limits, error);
        check->to_skip = (size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
        if (!header_is_extension(header))
                check_count_member(check);
        return 0;
}

static int check_take(Check *check, const char *data, size_t size, Error *error) {
        while (size > 0) {
                bool is_header = check->to_skip == 0;
                size_t piece = MIN(size, is_header ? BLOCK_SIZE - check->header_size : check->to_skip);
                check->size += piece;
                if (check->size > check->limits->size)
                        return refuse_size(check->limits, error);

                if (is_header) {
                        memcpy((char *) &check->header + check->header_size, data, piece);
                        check->header_size = (check->header_size + piece) % BLOCK_SIZE;
                } else
                        check->to_skip -= piece;
                if (!is_header && check->header.type == PAX_TYPE)
                        check_take_pax(check, data, piece);

                /* A long path is too rare for it to matter that this counts its folders again. */
                if (!is_header && header_is_extension(&check->header))
                        check->entries += count_slashes(data, piece);
                int r = is_header && check->header_size == 0 ? check_header(check, error) : 0;
                if (r < 0)
                        return r;
                if (check->entries > check->limits->entries)
                        return error_set(error, -EFBIG,
                                         "the archive has more than %" PRIu64 " files and folders",
                                         check->limits->entries);
                data += piece;
                size -= piece;
        }
        return 0;
}

static int check_finish(const Check *check, Error *error) {
        if (check->size == 0)
                return error_set(error, -ENODATA,
                                 "the input is empty; did the command before the pipe fail?");
        if (check->size < BLOCK_SIZE)
                return error_set(error, -EBADMSG, "the input is not a tar archive, or is cut short");
        if (!check_has_ended(check))
                return error_set(error, -EPIPE, "the archive is cut short after %" PRIu64 " bytes",
                                 check->size);
        return 0;
}

/* The two programs. */

typedef struct Filter {
        const char *name;
        pid_t pid; /* or 0 */
        int input; /* this side's end, or -1 */
} Filter;

static int filter_start(Filter *filter, const char *const *command, char *const *more, int output,
                        Error *error) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
                return error_set(error, negative_errno(), "cannot make a pipe: %m");
        CLEANUP(closep) int reading = ends[0];
        *filter = (Filter){ command[0], .input = ends[1] };

        /* Variables such as $TAR_OPTIONS could turn a protection off. */
        const Tool tool = { command,
                            { reading, output, -1 },
                            AT_FDCWD,
                            (const char *const *) more,
                            .lacks_variables = true };
        int r = tool_start(&tool, &filter->pid, error);
        return r < 0 ? error_set(error, r, "the archive needs %s, which cannot be run: %m", command[0]) : 0;
}

/* Ends its input, and returns its wait status. */
static int filter_wait(Filter *filter) {
        int status = 0;
        closep(&filter->input);
        while (filter->pid > 0 && waitpid(filter->pid, &status, 0) < 0 && errno == EINTR)
                ;
        filter->pid = 0;
        return status;
}

static void filter_kill(Filter *filter) {
        if (filter->pid > 0)
                (void) kill(filter->pid, SIGKILL);
        (void) filter_wait(filter);
}

/* The way of the bytes. */

typedef struct Unpacking {
        const ArchiveLimits *limits;
        int input;
        uint64_t input_size;
        char pending[CHUNK_SIZE]; /* read, and not yet passed on */
        size_t start, end;

        Filter decompressor, tar;
        int decompressed; /* the former's output, or -1 if the archive is plain */
} Unpacking;

static void unpacking_release(Unpacking *unpacking) {
        filter_kill(&unpacking->decompressor);
        filter_kill(&unpacking->tar);
        closep(&unpacking->decompressed);
}

static int await_any(const Unpacking *unpacking, struct pollfd *entries, size_t count, Error *error) {
        Usec silence = unpacking->limits->silence > 0 ? unpacking->limits->silence : SILENCE_MAX;
        int ready = poll(entries, count, (int) (silence / MSEC));
        if (ready < 0)
                return error_set(error, negative_errno(), "cannot wait for the archive: %m");
        if (ready == 0)
                return error_set(error, -ETIMEDOUT, "no more of the archive has come for %s",
                                 format_span(silence).text);
        return 0;
}

/* Adds to what is pending. Returns 0 at the input's end. */
static int read_input(Unpacking *unpacking, Error *error) {
        if (unpacking->start == unpacking->end)
                unpacking->start = unpacking->end = 0;
        int r = await_any(unpacking, &(struct pollfd){ unpacking->input, POLLIN, 0 }, 1, error);
        if (r < 0)
                return r;
        ssize_t size =
                read(unpacking->input, unpacking->pending + unpacking->end, CHUNK_SIZE - unpacking->end);
        if (size < 0)
                return error_set(error, negative_errno(), "cannot read the archive: %m");
        unpacking->end += (size_t) size;
        unpacking->input_size += (size_t) size;
        if (unpacking->input_size > unpacking->limits->size)
                return refuse_size(unpacking->limits, error);
        return (int) size;
}

static int start_decompressor(Unpacking *unpacking, const char *program, Error *error) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
                return error_set(error, negative_errno(), "cannot make a pipe: %m");
        unpacking->decompressed = ends[0];
        CLEANUP(closep) int writing = ends[1];
        int r = filter_start(&unpacking->decompressor, (const char *[]){ program, "-dc", NULL }, NULL,
                             writing, error);
        if (r >= 0 && fcntl(unpacking->decompressor.input, F_SETFL, O_NONBLOCK) < 0)
                return error_set(error, negative_errno(), "cannot set a pipe up: %m");
        return r;
}

static int choose_decompressor(Unpacking *unpacking, Error *error) {
        static const struct {
                const char *magic, *program;
        } formats[] = {
                { "\x1f\x8b", "gzip" },
                { "BZh", "bzip2" },
                { "\3757zXZ", "xz" },
                { "\x28\xb5\x2f\xfd", "zstd" },
        };
        int r = 1;
        while (r > 0 && unpacking->end < BLOCK_SIZE)
                r = read_input(unpacking, error);
        if (r < 0)
                return r;

        /* A plain one starts with a file's name, which may be anything. */
        if (header_is_valid((const Header *) unpacking->pending))
                return 0;
        if (after_prefix(unpacking->pending, "PK\3\4"))
                return error_set(error, -EBADMSG, "the input is a zip file, not a tar archive");
        for (size_t i = 0; i < ELEMENTS(formats); i++)
                if (after_prefix(unpacking->pending, formats[i].magic))
                        return start_decompressor(unpacking, formats[i].program, error);
        return 0;
}

/* Takes one step of the input towards the decompressor. One that has left says why by its exit status. */
static int feed_decompressor(Unpacking *unpacking, Error *error) {
        int *input = &unpacking->decompressor.input;
        if (unpacking->start == unpacking->end) {
                int r = read_input(unpacking, error);
                if (r == 0)
                        closep(input);
                return r;
        }
        ssize_t size =
                write(*input, unpacking->pending + unpacking->start, unpacking->end - unpacking->start);
        if (size >= 0)
                unpacking->start += (size_t) size;
        else if (errno != EAGAIN)
                closep(input);
        return 0;
}

static int read_decompressed(Unpacking *unpacking, char *chunk, Error *error) {
        for (;;) {
                struct pollfd entries[2] = { { unpacking->decompressed, POLLIN, 0 },
                                             { unpacking->decompressor.input, POLLOUT, 0 } };
                if (unpacking->decompressor.input >= 0 && unpacking->start == unpacking->end)
                        entries[1] = (struct pollfd){ unpacking->input, POLLIN, 0 };
                int r = await_any(unpacking, entries, ELEMENTS(entries), error);
                if (r >= 0 && entries[0].revents != 0)
                        break;
                if (r >= 0)
                        r = feed_decompressor(unpacking, error);
                if (r < 0)
                        return r;
        }

        ssize_t size = read(unpacking->decompressed, chunk, CHUNK_SIZE);
        if (size < 0)
                return error_set(error, negative_errno(), "cannot read from %s: %m",
                                 unpacking->decompressor.name);
        if (size == 0 && filter_wait(&unpacking->decompressor) != 0)
                return error_set(error, -EBADMSG, "the archive is cut short or damaged, says %s",
                                 unpacking->decompressor.name);
        return (int) size;
}

/* Returns how many bytes of the plain archive are in the chunk, and 0 at its end. */
static int read_chunk(Unpacking *unpacking, char *chunk, Error *error) {
        if (unpacking->decompressed >= 0)
                return read_decompressed(unpacking, chunk, error);
        int r = unpacking->start == unpacking->end ? read_input(unpacking, error) : 0;
        if (r < 0)
                return r;
        size_t size = unpacking->end;
        memcpy(chunk, unpacking->pending, size);
        unpacking->start = size;
        return (int) size;
}

static int start_tar(Unpacking *unpacking, char *const *arguments, Error *error) {
        static const char *const usual[] = {
                "tar",
                "--extract",
                "--file=-",
                "--no-same-owner",
                "--no-same-permissions",
                "--delay-directory-restore",
                "--warning=no-timestamp",
                "--warning=no-unknown-keyword",
                NULL,
        };
        int r = filter_start(&unpacking->tar, usual, arguments, STDERR_FILENO, error);
        if (r < 0)
                return r;

        /* A sparse file is larger than its part of the archive. Where this fails, a lower limit holds. */
        const struct rlimit limit = { unpacking->limits->size, unpacking->limits->size };
        (void) prlimit(unpacking->tar.pid, RLIMIT_FSIZE, &limit, NULL);
        return 0;
}

int archive_unpack(int input, const ArchiveLimits *limits, Error *error) {
        char *const arguments[] = { "--no-overwrite-dir", NULL };
        return archive_unpack_with(input, limits, &(ArchiveWay){ .tar_arguments = arguments }, error);
}

int archive_unpack_with(int input, const ArchiveLimits *limits, const ArchiveWay *way, Error *error) {
        CLEANUP(unpacking_release)
        Unpacking unpacking = { limits, input, .decompressor.input = -1, .tar.input = -1,
                                .decompressed = -1 };
        Check check = { .limits = limits };
        (void) signal(SIGPIPE, SIG_IGN);
        int r = choose_decompressor(&unpacking, error);
        if (r >= 0)
                r = start_tar(&unpacking, way->tar_arguments, error);

        char chunk[CHUNK_SIZE];
        bool tar_has_left = false;
        while (r >= 0 && !tar_has_left && (r = read_chunk(&unpacking, chunk, error)) > 0) {
                size_t size = (size_t) r;
                r = check_take(&check, chunk, size, error);

                /* tar does not wait for the padding behind the end. */
                if (r >= 0 && write(unpacking.tar.input, chunk, size) != (ssize_t) size)
                        tar_has_left = !check_has_ended(&check);
                if (r >= 0 && way->watch)
                        r = way->watch(way->userdata, size, error);
        }
        if (r >= 0 && !tar_has_left)
                r = check_finish(&check, error);
        if (r < 0)
                return r;

        int status = filter_wait(&unpacking.tar);
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ)
                return refuse_size(limits, error);
        if (status != 0 || tar_has_left)
                return error_set(error, -EIO, "tar could not unpack the archive");
        return 0;
}
