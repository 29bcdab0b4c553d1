/* The response for a file that has been chosen: validators, conditions, ranges and the body. */
#include "backend/file-response.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

/* Up to here, one write of head and body together is cheaper than sendfile(). */
#define SMALL_FILE_MAX (16 * KIB)

static uint64_t hash_add(uint64_t hash, uint64_t word) {
        static const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
        hash = (hash ^ word) * golden_ratio;
        return hash ^ (hash >> 32);
}

/* Builds give all their files one date, and file systems use an inode again as soon as it is free. Only the
 * change time cannot be set. */
uint64_t file_version(const struct stat *status) {
        const uint64_t facts[] = {
                status->st_ino,
                (uint64_t) status->st_size,
                (uint64_t) status->st_mtim.tv_sec,
                (uint64_t) status->st_mtim.tv_nsec,
                (uint64_t) status->st_ctim.tv_sec,
                (uint64_t) status->st_ctim.tv_nsec,
        };
        uint64_t hash = 0;
        for (size_t i = 0; i < ELEMENTS(facts); i++)
                hash = hash_add(hash, facts[i]);
        return hash;
}

/* Two changes within one tick of the file system's clock leave the same change time, so the file's first
 * bytes count too. */
static int file_hash(const Node *file, uint64_t *result) {
        uint64_t words[SMALL_FILE_MAX / sizeof(uint64_t)];
        size_t size = MIN((uint64_t) file->status.st_size, sizeof(words));
        size_t n_words = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
        memset(words, 0, n_words * sizeof(uint64_t));
        if (pread(file->fd, words, size, 0) < 0)
                return negative_errno();

        uint64_t hash = file_version(&file->status);
        for (size_t i = 0; i < n_words; i++)
                hash = hash_add(hash, words[i]);
        *result = hash;
        return 0;
}

int file_represent(const Node *file, const Coding *coding, Representation *representation) {
        uint64_t hash = 0;
        int r = file_hash(file, &hash);
        if (r < 0)
                return r;

        /* time() may lag behind the clock that stamps files, and would then date a new file too early. */
        struct timespec now;
        (void) clock_gettime(CLOCK_REALTIME, &now);
        *representation = (Representation){
                .modified = MIN(file->status.st_mtim.tv_sec, now.tv_sec),
                .size = (uint64_t) file->status.st_size,
        };
        (void) snprintf(representation->etag, sizeof(representation->etag), "\"%016" PRIx64 "%s\"", hash,
                        coding ? coding->suffix : "");
        return 0;
}

static void add_content_range(Response *response, Range range, uint64_t size) {
        char text[sizeof("bytes -/") + 3 * sizeof("18446744073709551615")];
        if (response->status == 416)
                (void) snprintf(text, sizeof(text), "bytes */%" PRIu64, size);
        else
                (void) snprintf(text, sizeof(text), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
                                range.offset + range.length - 1, size);
        fields_add(&response->fields, "Content-Range", text);
}

bool file_response_begin(Exchange *exchange, const RouteConfig *route, const FileFacts *facts, Range *range) {
        Response *response = &exchange->response;
        const Representation *representation = &facts->representation;
        int status = conditional_evaluate(&exchange->request, representation, range);

        if (status >= 400)
                exchange_answer(exchange, status, NULL);
        response->status = status;
        if (facts->varies)
                fields_add(&response->fields, "Vary", "Accept-Encoding");
        if (status == 206 || status == 416)
                add_content_range(response, *range, representation->size);
        if (status >= 400)
                return false;

        fields_add(&response->fields, "ETag", representation->etag);
        fields_add(&response->fields, "Last-Modified", date_format(representation->modified).text);
        if (route->cache_control)
                fields_add(&response->fields, "Cache-Control", route->cache_control);
        if (status == 304) {
                /* Nobody reads this body, but any length that a 304 states must be the file's. */
                response->kind = BODY_STREAM;
                response->length = representation->size;
                return false;
        }
        fields_add(&response->fields, "Content-Type", facts->type);
        fields_add(&response->fields, "Accept-Ranges", "bytes");
        if (facts->coding)
                fields_add(&response->fields, "Content-Encoding", facts->coding);
        return true;
}

int file_response_attach(Response *response, Node *file, Range range) {
        if (range.length > SMALL_FILE_MAX) {
                response->kind = BODY_FILE;
                response->fd = take_fd(&file->fd);
                response->offset = range.offset;
                response->length = range.length;
                return 0;
        }

        char *room = buffer_reserve(&response->bytes, (size_t) range.length);
        if (!room)
                return -ENOMEM;
        ssize_t length = pread(file->fd, room, (size_t) range.length, (off_t) range.offset);
        if (length < 0)
                return negative_errno();
        buffer_commit(&response->bytes, (size_t) length);

        /* If the file has just shrunk, what is left is still the whole, but not the part that the head names.
         */
        return (uint64_t) length < range.length && response->status == 206 ? -ESTALE : 0;
}
