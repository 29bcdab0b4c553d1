/* The count of bytes read from a socket. */
#include <limits.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "http/read-ahead.h"
#include "unit.h"

static int ends[2];
static ReadAhead counter;

static void open_pair(void) {
        ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        read_ahead_start(&counter, ends[0], false);
        ck_assert_int_eq(write(ends[1], "0123456789", 10), 10);
}

static void open_tcp_pair(void) {
        struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        socklen_t size = sizeof(address);
        CLEANUP(closep) int listener = socket(AF_INET, SOCK_STREAM, 0);
        ck_assert_int_eq(bind(listener, (struct sockaddr *) &address, size), 0);
        ck_assert_int_eq(listen(listener, 1), 0);
        ck_assert_int_eq(getsockname(listener, (struct sockaddr *) &address, &size), 0);
        ends[1] = socket(AF_INET, SOCK_STREAM, 0);
        ck_assert_int_eq(connect(ends[1], (struct sockaddr *) &address, size), 0);
        ck_assert_int_eq(write(ends[1], "0123456789", 10), 10);
        ends[0] = accept(listener, NULL, NULL);
        read_ahead_start(&counter, ends[0], true);
}

static void (*const openers[])(void) = { open_pair, open_tcp_pair };

static void read_some(size_t size) {
        char data[10];
        ck_assert_int_eq(read(ends[0], data, size), (ssize_t) size);
}

START_TEST(only_bytes_that_were_read_count) {
        openers[_i]();
        ck_assert_int_eq(read_ahead_check(&counter, ends[0]), READ_AHEAD_NONE);
        read_some(5);
        read_ahead_account(&counter, ends[0], 4);
        ck_assert_int_eq(read_ahead_check(&counter, ends[0]), READ_AHEAD_SOME);
        read_some(3);
        read_ahead_account(&counter, ends[0], 4);
        ck_assert_int_eq(read_ahead_check(&counter, ends[0]), READ_AHEAD_NONE);
}
END_TEST

START_TEST(the_balance_survives_winding_up) {
        open_pair();
        int offset = 100; /* as after reading nearly 2 GiB */
        ck_assert_int_eq(setsockopt(ends[0], SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof(offset)), 0);
        read_some(2);
        read_ahead_account(&counter, ends[0], INT_MAX - 100);
        ck_assert_int_eq(counter.expected, INT_MAX);
        ck_assert_int_eq(read_ahead_check(&counter, ends[0]), READ_AHEAD_SOME);
        read_ahead_account(&counter, ends[0], 2);
        ck_assert_int_eq(read_ahead_check(&counter, ends[0]), READ_AHEAD_NONE);
}
END_TEST

static const uint64_t untold_sizes[] = { INT_MAX, UINT64_C(1) << 32, UINT64_MAX };

START_TEST(a_size_beyond_the_count_is_never_proved_again) {
        open_pair();
        read_ahead_account(&counter, ends[0], untold_sizes[_i]);
        ck_assert_int_eq(read_ahead_check(&counter, ends[0]), READ_AHEAD_UNKNOWN);
        read_some(4);
        read_ahead_account(&counter, ends[0], 4);
        ck_assert_int_eq(read_ahead_check(&counter, ends[0]), READ_AHEAD_UNKNOWN);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, only_bytes_that_were_read_count, 0, ELEMENTS(openers));
        tcase_add_test(tests, the_balance_survives_winding_up);
        tcase_add_loop_test(tests, a_size_beyond_the_count_is_never_proved_again, 0, ELEMENTS(untold_sizes));
}
