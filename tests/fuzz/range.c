/* A Range field, and the other fields that decide how a file is sent: dates and Accept-Encoding. */
#include "proto/range.h"

#include <inttypes.h>
#include <time.h>

#include "fuzz.h"
#include "proto/coding.h"
#include "proto/fields.h"

enum {
        MASK_BITS = 64
};

static uint64_t mask_of(uint64_t first, uint64_t last, uint64_t size) {
        uint64_t mask = 0;
        for (uint64_t i = first; i <= last && i < size; i++)
                mask |= (uint64_t) 1 << i;
        return mask;
}

/* The bytes of a small file that a well-formed field asks for, one bit for each. */
static uint64_t model_wanted(const char *value, uint64_t size) {
        uint64_t wanted = 0;
        for (Slice list = slice_of(value + strlen("bytes=")); list.size > 0;) {
                CLEANUP(freep) char *part = copy_text(slice_trim(take_until(&list, ",")));
                if (!part[0])
                        continue;
                const char *dash = strchr(part, '-');
                INVARIANT(dash);
                uint64_t last = dash[1] ? strtoull(dash + 1, NULL, 10) : UINT64_MAX;
                wanted |= dash == part ? mask_of(size - MIN(last, size), UINT64_MAX, size)
                                       : mask_of(strtoull(part, NULL, 10), last, size);
        }
        return wanted;
}

static void check_range(const char *value, uint64_t size) {
        Range range = { 0 };
        int status = range_select(value, size, &range);
        if (status != 206) {
                INVARIANT((status == 200 || status == 416) && range.length == 0);
                INVARIANT(status == 200 || size > MASK_BITS || model_wanted(value, size) == 0);
                return;
        }
        INVARIANT(range.length > 0 && range.offset < size && range.length <= size - range.offset);
        uint64_t last = range.offset + range.length - 1;
        INVARIANT(size > MASK_BITS || model_wanted(value, size) == mask_of(range.offset, last, size));

        CLEANUP(buffer_release) Buffer plain = { 0 };
        buffer_printf(&plain, "bytes=%" PRIu64 "-%" PRIu64, range.offset, last);
        Range again;
        INVARIANT(range_select(buffer_data(&plain), size, &again) == 206);
        INVARIANT(again.offset == range.offset && again.length == range.length);
}

/* The C library is the judge of the calendar. */
static void check_date(const char *value) {
        int64_t seconds;
        if (date_parse(value, &seconds) < 0)
                return;
        struct tm expected;
        if (strptime(value, "%a, %d %b %Y %H:%M:%S GMT", &expected))
                INVARIANT(timegm(&expected) == seconds);

        char text[sizeof(DateText)];
        if (seconds < 0 || !gmtime_r(&(time_t){ seconds }, &expected) || expected.tm_year + 1900 > 9999)
                return;
        INVARIANT(strftime(text, sizeof(text), "%a, %d %b %Y %H:%M:%S GMT", &expected) > 0);
        INVARIANT(streq(date_format(seconds).text, text));
}

static void check_codings(const char *value) {
        const Coding *ranked[CODINGS];
        size_t accepted = codings_rank(value, ranked);
        INVARIANT(accepted <= CODINGS);
        for (size_t i = 0; i < CODINGS; i++) {
                INVARIANT(ranked[i] != ranked[(i + 1) % CODINGS]);
                INVARIANT(i >= accepted || strcasestr(value, ranked[i]->name) || strchr(value, '*'));
        }
}

void fuzz(Slice input) {
        uint64_t small_size = take_options(&input) % (MASK_BITS + 1);
        CLEANUP(freep) char *value = copy_text(input);
        check_range(value, small_size);
        check_range(value, (uint64_t) UINT32_MAX + 1);
        check_range(value, INT64_MAX);
        check_date(value);
        check_codings(value);
}
