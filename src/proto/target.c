/* Paths in request targets: decoding, normalising and matching. */
#include "proto/target.h"

#include "proto/syntax.h"

/* Removes one byte or escape from a raw path that is not empty. Returns the byte, which is never NUL, or
 * -EINVAL. */
static inline int take_decoded(Slice *raw) {
        int byte = (unsigned char) slice_take(raw, 1).data[0];
        if (byte == '%') {
                Slice digits = slice_take(raw, 2);
                if (digits.size < 2)
                        return -EINVAL;
                int high = hex_value(digits.data[0]);
                int low = hex_value(digits.data[1]);
                byte = high < 0 || low < 0 ? 0 : high * 16 + low;
        }
        return byte == 0 ? -EINVAL : byte;
}

/* Resolves the last segment of a path that starts with "/", if it is "." or "..". */
static int resolve_dots(const char *path, size_t *size) {
        size_t end = *size;
        if (path[end - 1] != '.')
                return 0;
        if (path[end - 2] == '/') {
                *size = end - 1;
                return 0;
        }
        if (path[end - 2] != '.' || path[end - 3] != '/')
                return 0;

        end -= strlen("/..");
        if (end == 0)
                return -EINVAL;
        while (path[end - 1] != '/')
                end--;
        *size = end;
        return 0;
}

static int normalize_into(Slice raw, char *path, size_t *size) {
        path[0] = '/';
        *size = 1;
        while (raw.size > 0) {
                int byte = take_decoded(&raw);
                if (byte < 0 || (byte == '/' && resolve_dots(path, size) < 0))
                        return -EINVAL;
                if (byte != '/' || path[*size - 1] != '/')
                        path[(*size)++] = (char) byte;
        }
        return resolve_dots(path, size);
}

int path_normalize(const char *raw, size_t length, Buffer *path) {
        if (length == 0 || raw[0] != '/')
                return -EINVAL;
        char *room = buffer_reserve(path, length);
        if (!room)
                return -ENOMEM;

        size_t size;
        int r = normalize_into((Slice){ raw + 1, length - 1 }, room, &size);
        buffer_commit(path, r < 0 ? 0 : size);
        return r;
}

const char *path_after_prefix(const char *path, const char *prefix) {
        if (streq(prefix, "/"))
                return path;
        const char *rest = after_prefix(path, prefix);
        return rest && (*rest == '\0' || *rest == '/') ? rest : NULL;
}

size_t path_skip_raw_prefix(const char *raw, size_t length, const char *prefix) {
        Slice rest = { raw, length };
        int previous = 0;
        while (*prefix) {
                int byte = rest.size > 0 ? take_decoded(&rest) : -EINVAL;
                if (byte == '/' && previous == '/')
                        continue;
                if (byte != (unsigned char) *prefix++)
                        return 0;
                previous = byte;
        }
        return rest.size == 0 || rest.data[0] == '/' ? length - rest.size : 0;
}

size_t path_hidden_length(const char *path) {
        for (const char *segment = path; *segment;) {
                size_t length = strcspn(segment, "/");
                if (segment[0] == '.' && after_prefix(segment, ".well-known") != segment + length)
                        return (size_t) (segment - path) + length;
                segment += length + (segment[length] == '/');
        }
        return 0;
}

bool path_is_hidden(const char *path) {
        return path_hidden_length(path) > 0;
}

void path_encode(const char *path, Buffer *encoded) {
        static const char digits[] = "0123456789ABCDEF";
        for (; *path; path++) {
                unsigned char byte = (unsigned char) *path;
                if (is_alphanumeric(*path) || is_one_of(*path, "/-._~!$&()*+,=:@"))
                        buffer_append_char(encoded, *path);
                else
                        buffer_append(encoded, (char[]){ '%', digits[byte / 16], digits[byte % 16] }, 3);
        }
}
