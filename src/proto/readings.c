/* Reads a raw path in every combination of the ways in which URL parsers and frameworks differ. */
#include "proto/readings.h"

enum {
        WAY_AUTHORITY = 1 << 0, /* "//x/a" is "/a" on the host x */
        WAY_BACKSLASH = 1 << 1, /* these three part segments too */
        WAY_ENCODED_SLASH = 1 << 2,
        WAY_ENCODED_BACKSLASH = 1 << 3,
        WAY_DOTS = 1 << 4,           /* "." and ".." are resolved */
        WAY_ENCODED_DOTS = 1 << 5,   /* also as "%2e" */
        WAY_EMPTY_SEGMENTS = 1 << 6, /* ".." may undo an empty segment */
        WAY_PARAMETERS = 1 << 7,     /* ";" ends a segment's name, as in Java's servers */
        WAY_DECODED_TWICE = 1 << 8,
        WAY_TRIMMED = 1 << 9, /* Latin-1's blanks at the end are dropped, as by Python's and Node's parsers */

        /* What a file server does to a path that its framework has parsed. */
        WAYS_OF_FILES =
                WAY_BACKSLASH | WAY_ENCODED_SLASH | WAY_ENCODED_BACKSLASH | WAY_DOTS | WAY_ENCODED_DOTS,
};

/* Removes one character from a raw path that is not empty, and tells whether it was an escape. */
static char take_character(Slice *raw, unsigned ways, bool *escaped) {
        char first = slice_take(raw, 1).data[0];
        Slice rest = *raw;
        if (first == '%' && ways & WAY_DECODED_TWICE && rest.size >= 4 && memcmp(rest.data, "25", 2) == 0)
                slice_take(&rest, 2);
        *escaped = first == '%' && rest.size >= 2 && hex_value(rest.data[0]) >= 0 &&
                   hex_value(rest.data[1]) >= 0;
        if (!*escaped)
                return first;
        const char *digits = slice_take(&rest, 2).data;
        *raw = rest;
        return (char) (hex_value(digits[0]) * 16 + hex_value(digits[1]));
}

static bool is_separator(char character, bool escaped, unsigned ways) {
        if (character == '/')
                return !escaped || ways & WAY_ENCODED_SLASH;
        return character == '\\' && ways & (escaped ? WAY_ENCODED_BACKSLASH : WAY_BACKSLASH);
}

/* Removes a segment and the separator behind it. Returns its name, still encoded. */
static Slice take_segment(Slice *raw, unsigned ways) {
        Slice name = { raw->data, 0 };
        for (bool named = false; raw->size > 0;) {
                bool escaped = false;
                char character = take_character(raw, ways, &escaped);
                if (is_separator(character, escaped, ways))
                        break;
                named |= character == ';' && ways & WAY_PARAMETERS;
                if (!named)
                        name.size = (size_t) (raw->data - name.data);
        }
        return name;
}

/* 1 for "." and 2 for "..", if they are resolved; else 0. */
static unsigned count_dots(Slice name, unsigned ways) {
        unsigned dots = 0;
        while (name.size > 0) {
                bool escaped = false;
                if (take_character(&name, ways, &escaped) != '.' || (escaped && !(ways & WAY_ENCODED_DOTS)) ||
                    ++dots > 2)
                        return 0;
        }
        return ways & WAY_DOTS ? dots : 0;
}

/* Makes a path that is still encoded, in which only "/" parts segments. Nothing climbs above the root. */
static void resolve(Slice raw, unsigned ways, Buffer *path) {
        buffer_clear(path);
        take_segment(&raw, ways);
        if (ways & WAY_AUTHORITY)
                while (raw.size > 0 && take_segment(&raw, ways).size == 0)
                        ;

        while (raw.size > 0) {
                Slice name = take_segment(&raw, ways);
                unsigned dots = count_dots(name, ways);
                if (dots == 2) {
                        const char *slash = memrchr(buffer_data(path), '/', buffer_size(path));
                        buffer_truncate(path, slash ? (size_t) (slash - buffer_data(path)) : 0);
                } else if (dots == 0 && (name.size > 0 || ways & WAY_EMPTY_SEGMENTS)) {
                        buffer_append_char(path, '/');
                        buffer_append(path, name.data, name.size);
                }
        }
}

static void decode(const char *base, Slice raw, unsigned ways, Buffer *path) {
        buffer_clear(path);
        buffer_append_text(path, base);
        buffer_append_char(path, '/');
        for (char previous = '/'; raw.size > 0;) {
                bool escaped = false;
                char character = take_character(&raw, ways, &escaped);
                if (character != '/' || previous != '/')
                        buffer_append_char(path, character);
                previous = character;
        }
}

static Slice without_final_blanks(Slice raw) {
        while (raw.size > 0 && is_one_of(raw.data[raw.size - 1], "\x85\xa0"))
                raw.size--;
        return raw;
}

/* The ways that could make a difference to this path. For an ordinary one there are none. */
static unsigned relevant_ways(Slice raw) {
        unsigned ways = memmem(raw.data, raw.size, "%25", 3) ? WAY_DECODED_TWICE : 0;
        if (without_final_blanks(raw).size < raw.size)
                ways |= WAY_TRIMMED;
        char previous = '\0';
        for (size_t count = 1; raw.size > 0; count++) {
                bool escaped = false;
                char character = take_character(&raw, ways, &escaped);
                bool starts_segment = is_one_of(previous, "/\\");
                if (character == '\\')
                        ways |= escaped ? WAY_ENCODED_BACKSLASH : WAY_BACKSLASH;
                if (character == '/' && escaped)
                        ways |= WAY_ENCODED_SLASH;
                if (starts_segment && is_one_of(character, "/\\;"))
                        ways |= WAY_EMPTY_SEGMENTS | (count == 2 ? WAY_AUTHORITY : 0);
                if (character == '.')
                        ways |= (starts_segment ? WAY_DOTS : 0) | (escaped ? WAY_ENCODED_DOTS : 0);
                if (character == ';')
                        ways |= WAY_PARAMETERS;
                previous = character;
        }
        return ways;
}

static Slice slice_of_buffer(const Buffer *buffer) {
        return (Slice){ buffer_data(buffer), buffer_size(buffer) };
}

int readings_visit(const char *base, Slice raw, ReadingVisitor visit, const void *userdata) {
        CLEANUP(buffer_release) Buffer parsed = { 0 };
        CLEANUP(buffer_release) Buffer as_file = { 0 };
        CLEANUP(buffer_release) Buffer path = { 0 };
        unsigned relevant = relevant_ways(raw);
        unsigned ways = relevant;
        do {
                resolve(ways & WAY_TRIMMED ? without_final_blanks(raw) : raw, ways, &parsed);
                resolve(slice_of_buffer(&parsed), WAYS_OF_FILES | (ways & WAY_DECODED_TWICE), &as_file);
                const Buffer *readings[] = { &parsed, relevant ? &as_file : NULL, NULL };
                for (const Buffer **reading = readings; *reading; reading++) {
                        decode(base, slice_of_buffer(*reading), ways, &path);
                        if (buffer_error(*reading) < 0 || buffer_error(&path) < 0)
                                return -ENOMEM;
                        int r = visit(buffer_data(&path), userdata);
                        if (r != 0)
                                return r;
                }
                ways = (ways - 1) & relevant; /* the next subset */
        } while (ways != relevant);
        return 0;
}

unsigned readings_count(Slice raw) {
        return 1U << __builtin_popcount(relevant_ways(raw));
}

size_t readings_match_decoded(Slice raw, Slice prefix) {
        Slice rest = raw;
        for (size_t i = 0; i < prefix.size; i++) {
                bool escaped = false;
                if (rest.size == 0 || take_character(&rest, 0, &escaped) != prefix.data[i])
                        return 0;
        }
        return raw.size - rest.size;
}
