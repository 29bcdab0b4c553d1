/* Quoting, environment files, and variables in a command. */
#include "config/environment.h"
#include "config/words.h"
#include "scratch.h"

/* Each item in brackets. */
static void expect_items(const Strings *strings, const char *expected) {
        CLEANUP(buffer_release) Buffer shown = { 0 };
        for (size_t i = 0; i < strings->count; i++)
                buffer_printf(&shown, "[%s]", strings->items[i]);
        ck_assert_str_eq(buffer_data(&shown), expected);
}

static const char *const commands[][2] = {
        { "a \t b", "[a][b]" },
        { "'a b' \"c 'd'\" e\" \"f ''", "[a b][c 'd'][e f][]" },
        { "a\\ b \\x41\\n\\\\", "[a b][A\n\\]" },
        { "a;b #c %n * >d", "[a;b][#c][%n][*][>d]" },
        { "-b:${PORT} ${FLAGS}", "[-b:80][-x 'y z']" },
        { "$FLAGS $UNSET ${UNSET}", "[-x][y z][]" },
        { "$$PORT $${PORT} a$PORT ${ $", "[$PORT][${PORT}][a$PORT][${][$]" },
        { "${NESTED}", "[${PORT}]" },
};

START_TEST(a_command_is_split_and_expanded_as_in_systemd) {
        CLEANUP(strings_release) Strings environment = { 0 };
        CLEANUP(strings_release) Strings words = { 0 };
        CLEANUP(strings_release) Strings command = { 0 };
        CLEANUP(buffer_release) Buffer word = { 0 };
        Error error;
        environment_put(&environment, "PORT=80");
        environment_put(&environment, "FLAGS=-x 'y z'");
        environment_put(&environment, "NESTED=${PORT}");
        for (const char *cursor = commands[_i][0]; word_read(&cursor, &word, &error) > 0;)
                strings_add(&words, buffer_data(&word));
        ck_assert_int_eq(command_expand(words.items, &environment, &command), 0);
        expect_items(&command, commands[_i][1]);
}
END_TEST

static const char *const files[][2] = {
        { "\xef\xbb\xbf# c\r\n; c\r\n\r\n A = 1 \r\nexport B=2", "[A=1][B=2]" },
        { "A=1\nAB=2\nA=3\nC=\n", "[A=3][AB=2][C=]" },
        { "A='x \\n\ny'\nB=\"\\\" \\$ \\n\"", "[A=x \\n\ny][B=\" $ \\n]" },
        { "A=it's # all\nB=a\\\nb", "[A=it's # all][B=ab]" },
};

START_TEST(an_environment_file_is_read_as_in_systemd) {
        CLEANUP(strings_release) Strings environment = { 0 };
        Error error;
        ck_assert_int_eq(environment_parse(&environment, "env", files[_i][0], strlen(files[_i][0]), &error),
                         0);
        expect_items(&environment, files[_i][1]);
}
END_TEST

static const char *const wrong_files[][2] = {
        { "A=1\nsecret\n", "env:2: expected NAME=value" },
        { "1A=secret", "env:1: expected NAME=value" },
        { "\nA='secret\n\n", "env:2: a quote is never closed" },
};

START_TEST(a_mistake_in_it_names_the_line_but_not_its_text) {
        CLEANUP(strings_release) Strings environment = { 0 };
        const char *text = wrong_files[_i][0];
        Error error;
        ck_assert_int_eq(environment_parse(&environment, "env", text, strlen(text), &error), -EINVAL);
        ck_assert_str_eq(error.text, wrong_files[_i][1]);
}
END_TEST

START_TEST(files_override_the_section_and_only_marked_ones_may_be_missing) {
        CLEANUP(strings_release) Strings environment = { 0 };
        AppConfig app = { .environment = (char *[]){ "A=section", "B=section", NULL },
                          .environment_files = (char *[]){ "-missing", "env", NULL } };
        Error error;
        ck_assert_int_eq(environment_add_app(&environment, &app, &error), -ENOENT);
        scratch_write("env", "A=file");
        ck_assert_int_eq(environment_add_app(&environment, &app, &error), 0);
        expect_items(&environment, "[A=file][B=section]");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
        tcase_add_loop_test(tests, a_command_is_split_and_expanded_as_in_systemd, 0, ELEMENTS(commands));
        tcase_add_loop_test(tests, an_environment_file_is_read_as_in_systemd, 0, ELEMENTS(files));
        tcase_add_loop_test(tests, a_mistake_in_it_names_the_line_but_not_its_text, 0, ELEMENTS(wrong_files));
        tcase_add_test(tests, files_override_the_section_and_only_marked_ones_may_be_missing);
}
