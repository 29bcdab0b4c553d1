/* Ranges and conditional requests. */
#include "proto/conditional.h"
#include "unit.h"

#define GIB ((uint64_t) 1 << 30)
#define EARLIER "Sun, 06 Nov 1994 08:49:36 GMT"
#define MODIFIED "Sun, 06 Nov 1994 08:49:37 GMT"
#define LATER "Sun, 06 Nov 1994 08:49:38 GMT"

static const struct {
        const char *value;
        uint64_t size;
        int status;
        Range range;
} ranges[] = {
        { "bytes=0-0", 10, 206, { 0, 1 } },
        { "bytes=2-5", 10, 206, { 2, 4 } },
        { "BYTES= 2-5 ,", 10, 206, { 2, 4 } },
        { "bytes=9-", 10, 206, { 9, 1 } },
        { "bytes=2-99999999999999999999999", 10, 206, { 2, 8 } },
        { "bytes=-3", 10, 206, { 7, 3 } },
        { "bytes=-30", 10, 206, { 0, 10 } },
        { "bytes=4294967296-", 5 * GIB, 206, { 4 * GIB, GIB } },
        { "bytes=4-6,0-3", 10, 206, { 0, 7 } },
        { "bytes=0-8,2-3", 10, 206, { 0, 9 } },
        { "bytes=50-60,1-2", 10, 206, { 1, 2 } },
        { "bytes=10-", 10, 416, { 0, 0 } },
        { "bytes=18446744073709551616-", 10, 416, { 0, 0 } },
        { "bytes=-0", 10, 416, { 0, 0 } },
        { "bytes=0-", 0, 416, { 0, 0 } },
        { "bytes=-1", 0, 200, { 0, 0 } },
        { "bytes=0-1,3-4", 10, 200, { 0, 0 } },
        { "bytes=3-4,0-1", 10, 200, { 0, 0 } },
        { "bytes=5-2", 10, 200, { 0, 0 } },
        { "bytes=", 10, 200, { 0, 0 } },
        { "bytes=-", 10, 200, { 0, 0 } },
        { "bytes=5", 10, 200, { 0, 0 } },
        { "bytes=+1-2", 10, 200, { 0, 0 } },
        { "bytes=1-2 3-4", 10, 200, { 0, 0 } },
        { "lines=1-2", 10, 200, { 0, 0 } },
};

START_TEST(a_range_selects_its_part) {
        Range range = { 0 };
        ck_assert_int_eq(range_select(ranges[_i].value, ranges[_i].size, &range), ranges[_i].status);
        ck_assert_uint_eq(range.offset, ranges[_i].range.offset);
        ck_assert_uint_eq(range.length, ranges[_i].range.length);
}
END_TEST

static const struct {
        int status;
        const char *fields[2][2];
} conditions[] = {
        { 304, { { "If-None-Match", "\"v1\"" } } },
        { 304, { { "if-none-match", "\"a,b\" , W/\"v1\" " } } },
        { 304, { { "If-None-Match", "*" } } },
        { 304, { { "If-None-Match", "\"v0\"" }, { "If-None-Match", "\"v1\"" } } },
        { 200, { { "If-None-Match", "\"v11\", \"*\", v1" } } },
        { 200, { { "If-None-Match", "\"v1" } } },
        { 200, { { "If-None-Match", "\"v0\"" }, { "If-Modified-Since", LATER } } },
        { 304, { { "If-Modified-Since", MODIFIED } } },
        { 200, { { "If-Modified-Since", LATER } } },
        { 200, { { "If-Modified-Since", EARLIER } } },
        { 200, { { "If-Modified-Since", "yesterday" } } },
        { 200, { { "If-Match", "\"v0\", \"v1\"" } } },
        { 200, { { "If-Match", "*" }, { "If-Unmodified-Since", EARLIER } } },
        { 412, { { "If-Match", "W/\"v1\"" } } },
        { 412, { { "If-Match", "\"v0\"" }, { "If-None-Match", "\"v1\"" } } },
        { 412, { { "If-Unmodified-Since", EARLIER } } },
        { 200, { { "If-Unmodified-Since", MODIFIED } } },
        { 304, { { "Range", "bytes=1-2" }, { "If-None-Match", "\"v1\"" } } },
        { 206, { { "Range", "bytes=1-2" }, { "If-Range", "\"v1\"" } } },
        { 206, { { "Range", "bytes=1-2" }, { "If-Range", MODIFIED } } },
        { 200, { { "Range", "bytes=1-2" }, { "If-Range", "W/\"v1\"" } } },
        { 200, { { "Range", "bytes=1-2" }, { "If-Range", LATER } } },
        { 200, { { "Range", "bytes=99-" }, { "If-Range", "\"v0\"" } } },
        { 416, { { "Range", "bytes=99-" } } },
};

START_TEST(conditions_apply_in_the_order_of_the_standard) {
        const Representation representation = { "\"v1\"", 784111777, 10 };
        Field fields[2];
        Request request = { .fields = fields, .is_get = true, .conditional = true };
        for (size_t i = 0; i < ELEMENTS(fields) && conditions[_i].fields[i][0]; i++) {
                const char *name = conditions[_i].fields[i][0], *value = conditions[_i].fields[i][1];
                fields[request.n_fields++] = (Field){ name, value, strlen(name), strlen(value) };
        }

        Range range;
        ck_assert_int_eq(conditional_evaluate(&request, &representation, &range), conditions[_i].status);
        ck_assert_uint_eq(range.length, conditions[_i].status == 206 ? 2 : 10);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_range_selects_its_part, 0, ELEMENTS(ranges));
        tcase_add_loop_test(tests, conditions_apply_in_the_order_of_the_standard, 0, ELEMENTS(conditions));
}
