/* The grammar of fields: names, lists, numbers and dates. */
#include <time.h>

#include "proto/fields.h"
#include "proto/syntax.h"
#include "unit.h"

START_TEST(every_byte_is_judged_as_in_rfc_9110) {
        for (int code = 0; code < 256; code++) {
                char byte = (char) code;
                bool visible = code > ' ' && code < 127;
                ck_assert_int_eq(field_is_name(&byte, 1), visible && !strchr("\"(),/:;<=>?@[\\]{}", code));
                ck_assert_int_eq(field_is_value(&byte, 1),
                                 visible || code == ' ' || code == '\t' || code > 127);
        }
}
END_TEST

START_TEST(a_token_is_a_whole_element_of_its_list) {
        ck_assert(field_has_token(",keep-alive ,\tUPGRADE ", "upgrade"));
        ck_assert(!field_has_token("upgraded, no upgrade", "upgrade"));
        ck_assert(!field_has_token("", "upgrade"));
}
END_TEST

START_TEST(packed_fields_keep_their_order_and_empty_values) {
        CLEANUP(buffer_release) Buffer fields = { 0 };
        ck_assert_ptr_null(fields_get(&fields, "A"));
        fields_add(&fields, "A", "");
        fields_add(&fields, "B", "C");
        fields_add(&fields, "b", "D");
        ck_assert_pstr_eq(fields_get(&fields, "a"), "");
        ck_assert_pstr_eq(fields_get(&fields, "b"), "C");
        ck_assert_ptr_null(fields_get(&fields, "C"));
}
END_TEST

static const struct {
        const char *name;
        FieldKind kind;
} kinds[] = {
        { "hOsT", FIELD_HOST },
        { "Hosts", FIELD_OTHER },
        { "If", FIELD_OTHER },
        { "If-Range", FIELD_CONDITION },
        { "X-Peer-Pid", FIELD_PEER },
        { "X-Peer_Pid", FIELD_IMPOSTOR },
        { "Proxy-Authorization", FIELD_HOP },
        { "X-Forwarded-For", FIELD_FORWARDED_FOR },
        { "X-Forwarded-Client-Cert", FIELD_FORWARDED },
        { "X_Forwarded_Client_Cert", FIELD_IMPOSTOR },
};

START_TEST(a_name_gives_the_kind_of_field) {
        ck_assert_int_eq(field_kind(kinds[_i].name, strlen(kinds[_i].name)), kinds[_i].kind);
}
END_TEST

START_TEST(a_number_never_wraps) {
        uint64_t number = 0;
        ck_assert_int_eq(slice_to_number(slice_of("18446744073709551615"), UINT64_MAX, &number), 0);
        ck_assert_int_eq(slice_to_number(slice_of("18446744073709551616"), UINT64_MAX, &number), -ERANGE);
        ck_assert_int_eq(slice_to_number(slice_of("11"), 10, &number), -ERANGE);
        ck_assert_int_eq(slice_to_number(slice_of(" 1"), 10, &number), -EINVAL);
        ck_assert_uint_eq(number, UINT64_MAX);
}
END_TEST

START_TEST(only_registered_statuses_have_a_phrase) {
        ck_assert_str_eq(status_phrase(431), "Request Header Fields Too Large");
        ck_assert_str_eq(status_phrase(599), "");
}
END_TEST

static const struct {
        const char *text;
        int64_t seconds; /* -1 if it is no date */
} dates[] = {
        { "Sun, 06 Nov 1994 08:49:37 GMT", 784111777 },
        { "Sunday, 06-Nov-94 08:49:37 GMT", 784111777 },
        { "Sun Nov  6 08:49:37 1994 ", 784111777 },
        { "Tuesday, 29-Feb-00 00:00:00 GMT", 951782400 },
        { "Sat, 31 Dec 2016 23:59:60 GMT", 1483228800 },
        { "Mon, 29 Feb 2100 00:00:00 GMT", -1 },
        { "Sun, 31 Nov 1994 08:49:37 GMT", -1 },
        { "Sun, 00 Nov 1994 08:49:37 GMT", -1 },
        { "Sun, 06 Nov 1994 24:00:00 GMT", -1 },
        { "Sun, 6 Nov 1994 08:49:37 GMT", -1 },
        { "Sun, 06 Nov 1994 08:49:37 CET", -1 },
        { "Sun, 06 Nov 1994 08:49:37 GMT; length=1", -1 },
        { "", -1 },
};

START_TEST(a_date_has_one_of_three_forms) {
        int64_t seconds = -1;
        ck_assert_int_eq(date_parse(dates[_i].text, &seconds), dates[_i].seconds < 0 ? -EINVAL : 0);
        ck_assert_int_eq(seconds, dates[_i].seconds);
}
END_TEST

START_TEST(dates_agree_with_the_c_library_on_every_day_until_2106) {
        for (int64_t seconds = 0; seconds < UINT32_MAX; seconds += 24 * 3600 - 1) {
                struct tm parts;
                char expected[sizeof(DateText)];
                int64_t parsed;
                gmtime_r(&(time_t){ seconds }, &parts);
                if (strftime(expected, sizeof(expected), "%a, %d %b %Y %H:%M:%S GMT", &parts) == 0 ||
                    !streq(date_format(seconds).text, expected) || date_parse(expected, &parsed) < 0 ||
                    parsed != seconds)
                        ck_abort_msg("%s became %s", expected, date_format(seconds).text);
        }
}
END_TEST

START_TEST(a_time_beyond_the_calendar_is_held_at_its_edge) {
        DateText first = date_format(INT64_MIN), last = date_format(INT64_MAX);
        ck_assert_str_eq(first.text, "Thu, 01 Jan 1970 00:00:00 GMT");
        ck_assert_str_eq(last.text, "Fri, 31 Dec 9999 23:59:59 GMT");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, every_byte_is_judged_as_in_rfc_9110);
        tcase_add_test(tests, a_token_is_a_whole_element_of_its_list);
        tcase_add_test(tests, packed_fields_keep_their_order_and_empty_values);
        tcase_add_loop_test(tests, a_name_gives_the_kind_of_field, 0, ELEMENTS(kinds));
        tcase_add_test(tests, a_number_never_wraps);
        tcase_add_test(tests, only_registered_statuses_have_a_phrase);
        tcase_add_loop_test(tests, a_date_has_one_of_three_forms, 0, ELEMENTS(dates));
        tcase_add_test(tests, dates_agree_with_the_c_library_on_every_day_until_2106);
        tcase_add_test(tests, a_time_beyond_the_calendar_is_held_at_its_edge);
}
