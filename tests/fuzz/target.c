/* A raw path. Normalising agrees with a slow and obvious method, and no prefix is cut in the wrong place. */
#include "proto/target.h"

#include <ctype.h>

#include "fuzz.h"

static bool model_decode(Slice raw, Buffer *decoded) {
        for (size_t i = 0; i < raw.size; i++) {
                char byte = raw.data[i];
                if (byte == '%') {
                        if (i + 2 >= raw.size)
                                return false;
                        const char digits[] = { raw.data[i + 1], raw.data[i + 2], '\0' };
                        if (!isxdigit((unsigned char) digits[0]) || !isxdigit((unsigned char) digits[1]))
                                return false;
                        byte = (char) strtoul(digits, NULL, 16);
                        i += 2;
                }
                if (byte == '\0')
                        return false;
                buffer_append_char(decoded, byte);
        }
        return true;
}

static bool model_normalize(Slice raw, Buffer *path) {
        CLEANUP(buffer_release) Buffer decoded = { 0 };
        if (raw.size == 0 || raw.data[0] != '/' || !model_decode(raw, &decoded))
                return false;

        bool is_folder = true;
        for (char *rest = decoded.memory; rest;) {
                const char *segment = strsep(&rest, "/");
                is_folder = streq(segment, "") || streq(segment, ".") || streq(segment, "..");
                if (!is_folder) {
                        buffer_printf(path, "/%s", segment);
                } else if (streq(segment, "..")) {
                        if (buffer_size(path) == 0)
                                return false;
                        buffer_truncate(path, (size_t) (strrchr(buffer_data(path), '/') - buffer_data(path)));
                }
        }
        if (is_folder)
                buffer_append_char(path, '/');
        return true;
}

static void check_encoding(const char *path) {
        CLEANUP(buffer_release) Buffer encoded = { 0 };
        CLEANUP(buffer_release) Buffer again = { 0 };
        path_encode(path, &encoded);
        for (const char *byte = buffer_data(&encoded); *byte; byte++)
                INVARIANT(isgraph((unsigned char) *byte) && !strchr("?#\\\"'<>", *byte));
        INVARIANT(path_normalize(buffer_data(&encoded), buffer_size(&encoded), &again) == 0);
        INVARIANT(streq(buffer_data(&again), path));
}

static void check_hidden(const char *path) {
        bool hidden = false;
        for (const char *dot = strstr(path, "/."); dot; dot = strstr(dot + 1, "/."))
                hidden |= !streq(dot, "/.well-known") && !after_prefix(dot, "/.well-known/");
        INVARIANT(path_is_hidden(path) == hidden);
}

static void check_prefix(Slice raw, const char *path, size_t length) {
        CLEANUP(freep) char *prefix = copy_text((Slice){ path, length });
        bool whole_segments = path[length] == '/' || path[length] == '\0';
        INVARIANT(path_after_prefix(path, prefix) == (whole_segments ? path + length : NULL));

        size_t cut = path_skip_raw_prefix(raw.data, raw.size, prefix);
        if (cut == 0 || !whole_segments)
                return;
        CLEANUP(buffer_release) Buffer front = { 0 };
        INVARIANT(cut == raw.size || raw.data[cut] == '/');
        INVARIANT(path_normalize(raw.data, cut, &front) == 0 && streq(buffer_data(&front), prefix));
}

void fuzz(Slice input) {
        CLEANUP(buffer_release) Buffer normalized = { 0 };
        CLEANUP(buffer_release) Buffer expected = { 0 };
        int r = path_normalize(input.data, input.size, &normalized);
        if (!model_normalize(input, &expected)) {
                INVARIANT(r == -EINVAL && buffer_size(&normalized) == 0);
                return;
        }
        INVARIANT(r == 0 && same_bytes(contents(&normalized), contents(&expected)));

        const char *path = buffer_data(&normalized);
        check_encoding(path);
        check_hidden(path);
        for (size_t length = 2; length <= MIN(buffer_size(&normalized), 16); length++)
                if (path[length - 1] != '/')
                        check_prefix(input, path, length);
}
