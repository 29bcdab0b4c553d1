/* The JSON writer. */
#include <math.h>

#include "base/json.h"
#include "unit.h"

START_TEST(values_nest_with_commas_between_them) {
        CLEANUP(buffer_release) Buffer out = { 0 };
        Json json = { .out = &out };
        json_begin_object(&json, NULL);
        json_begin_array(&json, "none");
        json_end_array(&json);
        json_begin_array(&json, "some");
        json_number(&json, NULL, UINT64_MAX);
        json_real(&json, NULL, 0.12345);
        json_real(&json, NULL, NAN);
        json_boolean(&json, NULL, true);
        json_end_array(&json);
        json_string(&json, "text", NULL);
        json_end_object(&json);
        ck_assert_str_eq(
                buffer_data(&out),
                "{\"none\": [], \"some\": [18446744073709551615, 0.123, null, true], \"text\": null}");
}
END_TEST

START_TEST(any_bytes_make_a_valid_string) {
        CLEANUP(buffer_release) Buffer out = { 0 };
        json_string(&(Json){ .out = &out }, NULL, "\"\\\n\t\033 \xc3\xa9 \xff");
        ck_assert_str_eq(buffer_data(&out), "\"\\\"\\\\\\n\\u0009\\u001b \xc3\xa9 \\ufffd\"");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, values_nest_with_commas_between_them);
        tcase_add_test(tests, any_bytes_make_a_valid_string);
}
