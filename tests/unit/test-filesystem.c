/* File names, small files and programs. */
#include "base/filesystem.h"
#include "scratch.h"

static const char *const names[][3] = {
        { "/etc/lull", "site", "/etc/lull/site" },
        { "/etc/lull/", "./a//b/.", "/etc/lull/a/b" },
        { "/etc/lull", "/srv/", "/srv" },
        { "/etc/lull", "../current/x", "/etc/lull/../current/x" },
        { "/", ".", "/" },
};

START_TEST(a_name_is_made_absolute_without_following_links) {
        CLEANUP(freep) char *path = filename_absolute(names[_i][0], names[_i][1]);
        ck_assert_str_eq(path, names[_i][2]);
}
END_TEST

START_TEST(only_a_regular_file_within_the_limit_is_read) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        Error error;
        scratch_write("five", "12345");
        ck_assert_int_eq(mkfifo("fifo", 0600), 0);
        ck_assert_int_eq(file_read("five", 4, &contents, &error), -EFBIG);
        ck_assert_int_eq(file_read("fifo", 4, &contents, &error), -EINVAL);
        ck_assert_int_eq(file_read("none", 4, &contents, &error), -ENOENT);
        ck_assert_int_eq(file_read(".", 4, &contents, &error), -EINVAL);
        ck_assert_str_eq(error.text, ".: it is a folder, not a regular file");
        ck_assert_int_eq(file_read("five", 5, &contents, &error), 0);
        ck_assert_str_eq(buffer_data(&contents), "12345");
}
END_TEST

START_TEST(a_file_that_hides_its_size_is_limited_too) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        Error error;
        ck_assert_int_eq(file_read("/proc/self/status", 10, &contents, &error), -EFBIG);
}
END_TEST

START_TEST(the_search_passes_over_what_cannot_run) {
        ck_assert(mkdir("a", 0700) == 0 && mkdir("a/tool", 0700) == 0 && mkdir("b", 0700) == 0 &&
                  mkdir("c", 0700) == 0);
        scratch_write("b/tool", "");
        scratch_write("c/tool", "");
        ck_assert_int_eq(chmod("c/tool", 0700), 0);

        CLEANUP(freep) char *path = NULL;
        Error error;
        ck_assert_int_eq(program_locate("tool", NULL, "a:b", &path, &error), -ENOENT);
        ck_assert_int_eq(program_locate("./tool", "b", "c", &path, &error), -EACCES);
        ck_assert_int_eq(program_locate("tool", NULL, "a:b:c", &path, &error), 0);
        ck_assert_pstr_eq(after_prefix(path, scratch), "/c/tool");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
        tcase_add_loop_test(tests, a_name_is_made_absolute_without_following_links, 0, ELEMENTS(names));
        tcase_add_test(tests, only_a_regular_file_within_the_limit_is_read);
        tcase_add_test(tests, a_file_that_hides_its_size_is_limited_too);
        tcase_add_test(tests, the_search_passes_over_what_cannot_run);
}
