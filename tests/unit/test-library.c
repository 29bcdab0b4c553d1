/* What the public functions say to wrong arguments, before any server runs. */
#include <errno.h>
#include <fcntl.h>
#include <lull.h>
#include <unistd.h>

#include "unit.h"

static lull_server *server;

static void make_server(void) {
        ck_assert_int_eq(lull_server_new(&server), 0);
}

static void free_server(void) {
        lull_server_free(server);
}

static int handler(lull_request *request, void *userdata) {
        return 0;
}

START_TEST(there_is_one_server_at_a_time) {
        lull_server *second = NULL;
        ck_assert_int_eq(lull_server_new(&second), -EBUSY);
        ck_assert_ptr_null(second);
        free_server();
        make_server();
        ck_assert_ptr_nonnull(lull_server_event(server));
}
END_TEST

START_TEST(a_missing_server_is_an_error) {
        ck_assert_int_eq(lull_server_new(NULL), -EINVAL);
        ck_assert_int_eq(lull_server_main(NULL, 1, (char *[]){ "test", NULL }), 1);
        ck_assert_int_eq(lull_server_route(NULL, "GET", "/", handler, NULL), -EINVAL);
        ck_assert_int_eq(lull_server_route_blocking(NULL, "GET", "/", handler, NULL), -EINVAL);
        ck_assert_int_eq(lull_server_set_limit(NULL, LULL_LIMIT_QUEUE, 1), -EINVAL);
        ck_assert_int_eq(lull_server_set_hook(NULL, LULL_STAGE_START, NULL, NULL), -EINVAL);
        ck_assert_int_eq(lull_server_hold(NULL), -EINVAL);
        ck_assert_int_eq(lull_server_release(NULL), -EINVAL);
        ck_assert_ptr_null(lull_server_event(NULL));
        lull_server_free(NULL);
}
END_TEST

START_TEST(a_missing_request_is_an_error) {
        ck_assert_ptr_null(lull_request_method(NULL));
        ck_assert_ptr_null(lull_request_path(NULL));
        ck_assert_ptr_null(lull_request_param(NULL, "a"));
        ck_assert_ptr_null(lull_request_query(NULL, "a"));
        ck_assert_ptr_null(lull_request_form(NULL, "a"));
        ck_assert_ptr_null(lull_request_header(NULL, "a"));
        ck_assert_ptr_null(lull_request_body(NULL, NULL));
        ck_assert_ptr_null(lull_request_address(NULL));
        ck_assert_int_eq(lull_request_peer(NULL, NULL, NULL, NULL), -EINVAL);
        ck_assert_int_eq(lull_request_peer_pidfd(NULL), -EINVAL);
        ck_assert_int_eq(lull_add_header(NULL, "a", "b"), -EINVAL);
        ck_assert_int_eq(lull_respond(NULL, 200, NULL, "", 0), -EINVAL);
        ck_assert_int_eq(lull_respondf(NULL, 200, NULL, "a"), -EINVAL);
        ck_assert_int_eq(lull_respond_stream(NULL, 200, NULL), -EINVAL);
        ck_assert_int_eq(lull_stream_write(NULL, "", 0), -EINVAL);
        ck_assert_int_eq(lull_request_defer(NULL, NULL, NULL), -EINVAL);
        ck_assert_int_eq(lull_request_finish(NULL, 0), -EINVAL);
}
END_TEST

START_TEST(a_descriptor_is_taken_even_by_a_call_that_fails) {
        int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
        ck_assert_int_ge(fd, 0);
        ck_assert_int_eq(lull_respond_fd(NULL, 200, NULL, fd), -EINVAL);
        ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
}
END_TEST

START_TEST(a_route_needs_a_new_pattern_and_a_handler) {
        ck_assert_int_eq(lull_server_route(server, "GET", NULL, handler, NULL), -EINVAL);
        ck_assert_int_eq(lull_server_route(server, "GET", "/", NULL, NULL), -EINVAL);
        ck_assert_int_eq(lull_server_route(server, "GET", "/", handler, NULL), 0);
        ck_assert_int_eq(lull_server_route_blocking(server, "GET", "/", handler, NULL), -EEXIST);
}
END_TEST

START_TEST(limits_and_stages_are_checked) {
        ck_assert_int_eq(lull_server_set_limit(server, LULL_LIMIT_WORKERS, 0), -ERANGE);
        ck_assert_int_eq(lull_server_set_limit(server, LULL_LIMIT_WORKERS, 256), 0);
        ck_assert_int_eq(lull_server_set_limit(server, LULL_LIMIT_WORKERS, 257), -ERANGE);
        ck_assert_int_eq(lull_server_set_limit(server, LULL_LIMIT_QUEUE, UINT64_MAX), -ERANGE);
        ck_assert_int_eq(lull_server_set_limit(server, LULL_LIMIT_RESPONSE_MSEC, 0), -ERANGE);
        ck_assert_int_eq(lull_server_set_limit(server, (lull_limit) 99, 1), -EINVAL);
        ck_assert_int_eq(lull_server_set_hook(server, (lull_stage) 99, NULL, NULL), -EINVAL);
        ck_assert_int_eq(lull_server_set_hook(server, (lull_stage) -1, NULL, NULL), -EINVAL);
}
END_TEST

START_TEST(each_hold_has_one_release) {
        ck_assert_int_eq(lull_server_hold(server), 0);
        ck_assert_int_eq(lull_server_release(server), 0);
        ck_assert_int_eq(lull_server_release(server), -EALREADY);
}
END_TEST

START_TEST(a_server_runs_once) {
        char *arguments[] = { "test", "--no-such-flag", NULL };
        ck_assert_int_eq(lull_server_main(server, 0, NULL), 1);
        ck_assert_int_eq(lull_server_main(server, 2, arguments), 2);
        ck_assert_int_eq(lull_server_main(server, 2, arguments), 1);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, make_server, free_server);
        tcase_add_test(tests, there_is_one_server_at_a_time);
        tcase_add_test(tests, a_missing_server_is_an_error);
        tcase_add_test(tests, a_missing_request_is_an_error);
        tcase_add_test(tests, a_descriptor_is_taken_even_by_a_call_that_fails);
        tcase_add_test(tests, a_route_needs_a_new_pattern_and_a_handler);
        tcase_add_test(tests, limits_and_stages_are_checked);
        tcase_add_test(tests, each_hold_has_one_release);
        tcase_add_test(tests, a_server_runs_once);
}
