/* Binding a listener of lull's own. */
#include <poll.h>

#include "scratch.h"
#include "sys/listener.h"

static Error error;

static int bind_at(Listener *listener, const char *address) {
        return listener_bind(listener, address, SOCK_STREAM, 0660, &error);
}

START_TEST(the_file_has_its_mode_whatever_the_umask_and_goes_with_the_listener) {
        Listener listener;
        struct stat status;
        umask(_i == 0 ? 0 : 0077);
        ck_assert_int_eq(bind_at(&listener, "a.sock"), 0);
        ck_assert(stat("a.sock", &status) == 0 && status.st_mode == (S_IFSOCK | 0660));
        listener_close(&listener);
        ck_assert_int_lt(access("a.sock", F_OK), 0);
}
END_TEST

START_TEST(a_live_socket_is_refused_without_a_connection_to_it) {
        CLEANUP(listener_close) Listener first;
        Listener second;
        ck_assert_int_eq(bind_at(&first, "a.sock"), 0);
        ck_assert_int_eq(bind_at(&second, "a.sock"), -EADDRINUSE);
        ck_assert_int_eq(poll(&(struct pollfd){ first.fd, .events = POLLIN }, 1, 0), 0);
        ck_assert_int_eq(access("a.sock", F_OK), 0);
}
END_TEST

START_TEST(a_dead_socket_is_replaced) {
        CLEANUP(listener_close) Listener listener;
        ck_assert_int_eq(bind_at(&listener, "a.sock"), 0);
        closep(&listener.fd);
        ck_assert_int_eq(access("a.sock", F_OK), 0);
        ck_assert_int_eq(bind_at(&listener, "a.sock"), 0);
}
END_TEST

START_TEST(a_file_or_link_is_never_replaced) {
        Listener listener;
        scratch_write("file", "precious");
        ck_assert_int_eq(symlink("nowhere", "link"), 0);
        ck_assert_int_eq(bind_at(&listener, "file"), -EEXIST);
        ck_assert_int_eq(bind_at(&listener, "link"), -EEXIST);
        ck_assert_int_eq(access("file", F_OK), 0);
}
END_TEST

START_TEST(closing_spares_a_successor_at_the_same_path) {
        CLEANUP(listener_close) Listener second;
        Listener first;
        ck_assert(bind_at(&first, "a.sock") == 0 && unlink("a.sock") == 0);
        ck_assert_int_eq(bind_at(&second, "a.sock"), 0);
        listener_close(&first);
        ck_assert_int_eq(access("a.sock", F_OK), 0);
}
END_TEST

START_TEST(port_0_becomes_the_port_that_was_chosen) {
        CLEANUP(listener_close) Listener first;
        Listener second;
        ck_assert_int_eq(bind_at(&first, "127.0.0.1:0"), 0);
        ck_assert_int_eq(bind_at(&second, address_format(&first.address).text), -EADDRINUSE);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
        tcase_add_loop_test(tests, the_file_has_its_mode_whatever_the_umask_and_goes_with_the_listener, 0, 2);
        tcase_add_test(tests, a_live_socket_is_refused_without_a_connection_to_it);
        tcase_add_test(tests, a_dead_socket_is_replaced);
        tcase_add_test(tests, a_file_or_link_is_never_replaced);
        tcase_add_test(tests, closing_spares_a_successor_at_the_same_path);
        tcase_add_test(tests, port_0_becomes_the_port_that_was_chosen);
}
