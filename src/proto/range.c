/* The Range field. */
#include "proto/range.h"

/* A number too large to hold is as good as the largest: both lie beyond any file. */
static bool take_number(const char **cursor, uint64_t *number) {
        size_t digits = strspn(*cursor, "0123456789");
        if (digits == 0)
                return false;
        *number = strtoull(*cursor, NULL, 10);
        *cursor += digits;
        return true;
}

/* Reads "FIRST-", "FIRST-LAST" or "-COUNT". The part is empty if it lies beyond the end. */
static bool take_part(const char **cursor, uint64_t size, Range *part) {
        uint64_t first = 0, last = UINT64_MAX;
        bool has_first = take_number(cursor, &first);
        if (**cursor != '-')
                return false;
        (*cursor)++;
        bool has_last = take_number(cursor, &last);

        if (!has_first) {
                uint64_t count = MIN(last, size);
                *part = (Range){ size - count, count };
                /* The end of an empty file is satisfiable, yet no Content-Range can describe it. */
                return has_last && (size > 0 || last == 0);
        }
        *part = first < size ? (Range){ first, MIN(last, size - 1) - first + 1 } : (Range){ 0 };
        return first <= last;
}

static bool range_join(Range *range, Range part) {
        if (part.length == 0)
                return true;
        if (range->length == 0)
                *range = part;

        uint64_t end = range->offset + range->length, part_end = part.offset + part.length;
        if (part.offset > end || range->offset > part_end)
                return false;
        range->offset = MIN(range->offset, part.offset);
        range->length = MAX(end, part_end) - range->offset;
        return true;
}

int range_select(const char *value, uint64_t size, Range *range) {
        static const char unit[] = "bytes=";
        if (strncasecmp(value, unit, strlen(unit)) != 0)
                return 200;

        const char *cursor = value + strlen(unit);
        cursor += strspn(cursor, ", \t");
        Range joined = { 0 };
        do {
                Range part;
                if (!take_part(&cursor, size, &part) || !range_join(&joined, part))
                        return 200;
                cursor += strspn(cursor, " \t");
                if (*cursor != ',' && *cursor != '\0')
                        return 200;
                cursor += strspn(cursor, ", \t");
        } while (*cursor);

        if (joined.length == 0)
                return 416;
        *range = joined;
        return 206;
}
