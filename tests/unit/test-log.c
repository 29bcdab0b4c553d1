/* The log on stderr, which here is a pipe that the test reads when it likes. */
#include <fcntl.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/log.h"
#include "unit.h"

static int reader = -1, saved_stderr = -1;
static Buffer received;

static void capture(void) {
        int ends[2];
        saved_stderr = dup(STDERR_FILENO);
        ck_assert(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[1]) == 0);
        reader = ends[0];
        ck_assert_int_eq(fcntl(reader, F_SETFL, O_NONBLOCK), 0);
}

static void restore(void) {
        dup2(saved_stderr, STDERR_FILENO);
        buffer_release(&received);
}

static const char *receive(void) {
        for (ssize_t n; (n = read(reader, buffer_reserve(&received, KIB), KIB)) > 0;)
                buffer_commit(&received, (size_t) n);
        return buffer_data(&received);
}

START_TEST(a_message_cannot_forge_another_entry) {
        log_entry(LOG_INFO, "shop", "GET /\nlull: forged\033[2J", NULL, 0);
        ck_assert_str_eq(receive(), "shop: GET /\\x0alull: forged\\x1b[2J\n");
}
END_TEST

START_TEST(entries_below_the_level_are_left_out) {
        ck_assert_int_eq(log_set_level("loud"), -EINVAL);
        ck_assert_int_eq(log_set_level("warning"), 0);
        log_info("left out");
        log_lines(LOG_WARNING, "one\ntwo\n");
        ck_assert_int_eq(log_errno(-ENOENT, "three: %m"), -ENOENT);
        ck_assert_str_eq(receive(),
                         "test-log: one\ntest-log: two\ntest-log: three: No such file or directory\n");
}
END_TEST

START_TEST(a_stalled_reader_costs_entries_but_no_wait) {
        log_stop_blocking();
        for (int i = 0; i < 3000; i++)
                log_info("%1000d", i);
        ck_assert(log_has_backlog() && log_is_congested());

        do
                receive();
        while (!log_flush(0));
        ck_assert_ptr_nonnull(strstr(receive(), "test-log: dropped "));
        ck_assert_uint_gt(buffer_size(&received), MIB);
        ck_assert_uint_lt(buffer_size(&received), 2 * MIB);
}
END_TEST

START_TEST(an_error_can_be_wrapped_in_itself) {
        Error error;
        ck_assert_int_eq(error_set(&error, -EACCES, "open: %m"), -EACCES);
        ck_assert_int_eq(error_set(&error, -EIO, "cannot load: %s", error.text), -EIO);
        ck_assert_str_eq(error.text, "cannot load: open: Permission denied");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, capture, restore);
        tcase_add_test(tests, a_message_cannot_forge_another_entry);
        tcase_add_test(tests, entries_below_the_level_are_left_out);
        tcase_add_test(tests, a_stalled_reader_costs_entries_but_no_wait);
        tcase_add_test(tests, an_error_can_be_wrapped_in_itself);
}
