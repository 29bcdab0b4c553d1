/* Numbers, spans, sizes and booleans, and the nearest valid word. */
#include "base/suggest.h"
#include "base/value.h"
#include "unit.h"

#define UNTOUCHED 12345

static const struct {
        int (*parse)(const char *text, uint64_t *value);
        const char *text;
        int result;
        uint64_t value;
} values[] = {
        { parse_number, "0", 0, 0 },
        { parse_number, "18446744073709551615", 0, UINT64_MAX },
        { parse_number, "18446744073709551616", -ERANGE, UNTOUCHED },
        { parse_number, "", -EINVAL, UNTOUCHED },
        { parse_number, "-1", -EINVAL, UNTOUCHED },
        { parse_number, "0x10", -EINVAL, UNTOUCHED },
        { parse_span, "2", 0, 2 * SECOND },
        { parse_span, "500ms", 0, 500 * MSEC },
        { parse_span, "1min 30s", 0, 90 * SECOND },
        { parse_span, "1min30s", 0, 90 * SECOND },
        { parse_span, "5 minutes", 0, 300 * SECOND },
        { parse_span, "1.5h", 0, 5400 * SECOND },
        { parse_span, "0.25", 0, 250 * MSEC },
        { parse_span, "Infinity", 0, FOREVER },
        { parse_span, "5M", -EINVAL, UNTOUCHED }, /* months to systemd, so never minutes here */
        { parse_span, "1,5s", -EINVAL, UNTOUCHED },
        { parse_span, "-1s", -EINVAL, UNTOUCHED },
        { parse_span, "s", -EINVAL, UNTOUCHED },
        { parse_span, "", -EINVAL, UNTOUCHED },
        { parse_span, "99999999999w", -ERANGE, UNTOUCHED },
        { parse_span, "30000000w 30000000w", -ERANGE, UNTOUCHED },
        { parse_size, "512", 0, 512 },
        { parse_size, "16M", 0, 16 * MIB },
        { parse_size, "1.5 KiB", 0, 1536 },
        { parse_size, "5G", 0, UINT64_C(5) << 30 },
        { parse_size, "infinity", 0, UINT64_MAX },
        { parse_size, "1 000 000", -EINVAL, UNTOUCHED },
        { parse_size, "16X", -EINVAL, UNTOUCHED },
        { parse_size, "20000000T", -ERANGE, UNTOUCHED },
};

START_TEST(a_value_is_read_exactly_or_not_at_all) {
        uint64_t value = UNTOUCHED;
        ck_assert_int_eq(values[_i].parse(values[_i].text, &value), values[_i].result);
        ck_assert_uint_eq(value, values[_i].value);
}
END_TEST

START_TEST(a_printed_span_or_size_reads_back) {
        ck_assert_str_eq(format_span(90 * SECOND + MSEC).text, "1min 30s 1ms");
        ck_assert_str_eq(format_size(3 * MIB).text, "3M");
        for (unsigned shift = 0; shift < 64; shift++)
                for (uint64_t less = 0; less < 2; less++) {
                        uint64_t value = (UINT64_C(1) << shift) - less;
                        uint64_t span = UNTOUCHED;
                        uint64_t size = UNTOUCHED;
                        ck_assert(parse_span(format_span(value).text, &span) == 0 && span == value);
                        ck_assert(parse_size(format_size(value).text, &size) == 0 && size == value);
                }
}
END_TEST

START_TEST(booleans_have_their_usual_spellings) {
        static const char *const pairs[][2] = {
                { "no", "yes" }, { "False", "TRUE" }, { "off", "On" }, { "0", "1" }
        };
        bool value = true;
        for (size_t i = 0; i < ELEMENTS(pairs); i++) {
                ck_assert(parse_boolean(pairs[i][0], &value) == 0 && !value);
                ck_assert(parse_boolean(pairs[i][1], &value) == 0 && value);
        }
        ck_assert_int_eq(parse_boolean("yess", &value), -EINVAL);
        ck_assert_int_eq(parse_boolean("", &value), -EINVAL);
}
END_TEST

static const struct {
        const char *typed, *meant;
} slips[] = {
        { "IdleTimout", "IdleTimeoutSec" },
        { "idletimeout", "IdleTimeoutSec" },
        { "Roto", "Root" },
        { "DocumentRoot", "Root" },
        { "Exec", "ExecStart" },
        { "Colour", NULL },
        { "", NULL },
};

START_TEST(only_a_near_word_is_suggested) {
        static const char *const words[] = { "DrainTimeoutSec", "IdleTimeoutSec", "ExecStart", "Root" };
        Suggestion suggestion = { .typed = slips[_i].typed };
        for (size_t i = 0; i < ELEMENTS(words); i++)
                suggestion_offer(&suggestion, words[i]);
        ck_assert_pstr_eq(suggestion.best, slips[_i].meant);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_value_is_read_exactly_or_not_at_all, 0, ELEMENTS(values));
        tcase_add_test(tests, a_printed_span_or_size_reads_back);
        tcase_add_test(tests, booleans_have_their_usual_spellings);
        tcase_add_loop_test(tests, only_a_near_word_is_suggested, 0, ELEMENTS(slips));
}
