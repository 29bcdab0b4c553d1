/* Paths in request targets. */
#include "proto/target.h"
#include "unit.h"

static const char *const paths[][2] = {
        { "/", "/" },
        { "//a///b//", "/a/b/" },
        { "/a/./b/.", "/a/b/" },
        { "/a/b/../../c", "/c" },
        { "/a/b/..", "/a/" },
        { "/a//..", "/" },
        { "/a/%2e%2E%2fb", "/b" },
        { "/.../..a/a../.a", "/.../..a/a../.a" },
        { "/%252e%252e/a+b", "/%2e%2e/a+b" },
        { "/a\\..\\b", "/a\\..\\b" },
        { "/caf%C3%a9%ff", "/caf\xc3\xa9\xff" },
        { "", NULL },
        { "a", NULL },
        { "/..", NULL },
        { "/a/../../a", NULL },
        { "/.%2e%2F", NULL },
        { "/a%00", NULL },
        { "/a%", NULL },
        { "/a%4", NULL },
        { "/a%4g", NULL },
};

START_TEST(a_path_is_decoded_once_and_stays_below_the_root) {
        CLEANUP(buffer_release) Buffer path = { 0 };
        const char *raw = paths[_i][0], *expected = paths[_i][1];
        buffer_append_char(&path, '>');
        ck_assert_int_eq(path_normalize(raw, strlen(raw), &path), expected ? 0 : -EINVAL);
        ck_assert_str_eq(buffer_data(&path) + 1, expected ? expected : "");
}
END_TEST

START_TEST(a_prefix_matches_whole_segments) {
        ck_assert_pstr_eq(path_after_prefix("/a/b", "/"), "/a/b");
        ck_assert_pstr_eq(path_after_prefix("/a/b", "/a"), "/b");
        ck_assert_pstr_eq(path_after_prefix("/a/", "/a"), "/");
        ck_assert_pstr_eq(path_after_prefix("/a", "/a"), "");
        ck_assert_ptr_null(path_after_prefix("/ab", "/a"));
        ck_assert_ptr_null(path_after_prefix("/A", "/a"));
        ck_assert_ptr_null(path_after_prefix("/a", "/a/b"));
}
END_TEST

START_TEST(dot_files_are_hidden_except_the_well_known_folder) {
        ck_assert(path_is_hidden("/.env"));
        ck_assert(path_is_hidden("/a/.git/config"));
        ck_assert(path_is_hidden("/.well-known/.secret"));
        ck_assert(path_is_hidden("/.well-known.bak/a"));
        ck_assert(!path_is_hidden("/.well-known/security.txt"));
        ck_assert(!path_is_hidden("/a.b/c."));
        ck_assert_uint_eq(path_hidden_length("/a/.git/.b"), strlen("/a/.git"));
}
END_TEST

START_TEST(an_encoded_path_is_safe_in_a_field) {
        CLEANUP(buffer_release) Buffer encoded = { 0 };
        path_encode("/a-b_c.d/e f\r\n?#%\\\"<'\xc3\xa9", &encoded);
        ck_assert_str_eq(buffer_data(&encoded), "/a-b_c.d/e%20f%0D%0A%3F%23%25%5C%22%3C%27%C3%A9");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_path_is_decoded_once_and_stays_below_the_root, 0, ELEMENTS(paths));
        tcase_add_test(tests, a_prefix_matches_whole_segments);
        tcase_add_test(tests, dot_files_are_hidden_except_the_well_known_folder);
        tcase_add_test(tests, an_encoded_path_is_safe_in_a_field);
}
