/* The encoding of query strings and HTML forms. */
#include "api/form.h"
#include "proto/fields.h"
#include "unit.h"

static const char *const forms[][2] = {
        { "", "" },
        { "a=1&b=2&a=3", "[a|1][b|2][a|3]" },
        { "&&a&b=&=c&", "[a|][b|][|c]" },
        { "a=b=c;d", "[a|b=c;d]" },
        { "a+b=c+%2B%26%3d", "[a b|c +&=]" },
        { "%C3%A9=%e2%82%ac", "[é|€]" },
        { "a=%&b=%4&c=%zz&d=%%41&e=%4", "[a|%][b|%4][c|%zz][d|%A][e|%4]" },
        { "a=%2541", "[a|%41]" },
        { "admin%00x=1&a=b%00c&d=e", "[d|e]" },
};

START_TEST(pairs_are_decoded_once) {
        /* Without a terminator, so that a sanitizer sees a look past the end. */
        size_t size = strlen(forms[_i][0]);
        CLEANUP(freep) char *data = malloc(MAX(size, 1));
        memcpy(data, forms[_i][0], size);

        CLEANUP(buffer_release) Buffer pairs = { 0 };
        CLEANUP(buffer_release) Buffer listing = { 0 };
        form_decode(data, size, &pairs);
        FIELDS_FOREACH (name, value, &pairs)
                buffer_printf(&listing, "[%s|%s]", name, value);
        ck_assert_str_eq(buffer_data(&listing), forms[_i][1]);
}
END_TEST

START_TEST(a_lookup_gives_the_first_value_of_exactly_that_name) {
        static const char form[] = "A=0&a=x\0y&a=1&a=2";
        CLEANUP(buffer_release) Buffer pairs = { 0 };
        form_decode(form, sizeof(form) - 1, &pairs);
        ck_assert_str_eq(form_get(&pairs, "a"), "1");
        ck_assert_ptr_null(form_get(&pairs, "1"));
}
END_TEST

START_TEST(the_type_may_have_parameters_and_any_letter_case) {
        ck_assert(form_is_type("application/x-www-form-urlencoded"));
        ck_assert(form_is_type("Application/X-WWW-Form-Urlencoded ; charset=UTF-8"));
        ck_assert(!form_is_type("application/x-www-form-urlencoded2"));
        ck_assert(!form_is_type("text/plain"));
        ck_assert(!form_is_type(NULL));
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, pairs_are_decoded_once, 0, ELEMENTS(forms));
        tcase_add_test(tests, a_lookup_gives_the_first_value_of_exactly_that_name);
        tcase_add_test(tests, the_type_may_have_parameters_and_any_letter_case);
}
