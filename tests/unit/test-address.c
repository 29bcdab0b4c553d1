/* Socket addresses and IP networks. No name is resolved. */
#include "base/address.h"
#include "unit.h"

static const char *const addresses[] = { "/run/a b.sock", "relative.sock", "/a:1",
                                         "@name",         "127.0.0.1:0",   "[::1]:65535" };

START_TEST(an_address_prints_as_it_was_written) {
        Address address;
        Error error;
        ck_assert_int_eq(address_parse_numeric(addresses[_i], &address, &error), 0);
        ck_assert_str_eq(address_format(&address).text, addresses[_i]);
        ck_assert(address_is_abstract(&address) == (addresses[_i][0] == '@'));
}
END_TEST

static const char *const mistakes[][2] = {
        { "", "not an address" },
        { "8080", "HOST:PORT" },
        { ":8080", "write 127.0.0.1:8080" },
        { "@", "@NAME" },
        { "127.0.0.1:65536", "port from 0" },
        { "::1:80", "brackets" },
        { "unix:/a.sock", "scheme" },
        { "http://127.0.0.1:80", "scheme" },
        { "localhost:80", "cannot resolve" },
};

START_TEST(a_wrong_address_says_how_to_write_one) {
        Address address;
        Error error;
        ck_assert_int_lt(address_parse_numeric(mistakes[_i][0], &address, &error), 0);
        ck_assert_msg(strstr(error.text, mistakes[_i][1]), "%s", error.text);
}
END_TEST

START_TEST(a_path_may_have_107_bytes) {
        char path[109] = { 0 };
        Address address;
        Error error;
        memset(path, '/', 107);
        ck_assert_int_eq(address_parse(path, &address, &error), 0);
        ck_assert_str_eq(address_format(&address).text, path);
        path[107] = 'x';
        ck_assert_int_eq(address_parse(path, &address, &error), -ENAMETOOLONG);
}
END_TEST

static const struct {
        const char *network, *address;
        bool contained;
} members[] = {
        { "10.0.0.0/8", "10.255.0.1:1", true },
        { "10.0.0.0/8", "11.0.0.1:1", false },
        { "10.0.0.0/9", "10.127.0.1:1", true },
        { "10.0.0.0/9", "10.128.0.1:1", false },
        { "127.0.0.1", "[::ffff:127.0.0.1]:1", true },
        { "127.0.0.1", "127.0.0.2:1", false },
        { "0.0.0.0/0", "[::1]:1", false },
        { "::1", "[::1]:1", true },
        { "fd00::/8", "[fe00::1]:1", false },
        { "::/0", "/a.sock", false },
};

START_TEST(a_network_contains_the_addresses_that_share_its_prefix) {
        Network network;
        Network again;
        Address address;
        Error error;
        ck_assert_int_eq(network_parse(members[_i].network, &network), 0);
        ck_assert_int_eq(address_parse_numeric(members[_i].address, &address, &error), 0);
        ck_assert(network_contains(&network, &address) == members[_i].contained);
        ck_assert_int_eq(network_parse(network_format(&network).text, &again), 0);
        ck_assert_mem_eq(&again, &network, sizeof(network));
}
END_TEST

START_TEST(a_wrong_network_is_refused) {
        static const char *const wrong[] = { "", "10", "10.0.0.0/", "10.0.0.0/33", "::/129", "localhost" };
        Network network;
        for (size_t i = 0; i < ELEMENTS(wrong); i++)
                ck_assert_int_eq(network_parse(wrong[i], &network), -EINVAL);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, an_address_prints_as_it_was_written, 0, ELEMENTS(addresses));
        tcase_add_loop_test(tests, a_wrong_address_says_how_to_write_one, 0, ELEMENTS(mistakes));
        tcase_add_test(tests, a_path_may_have_107_bytes);
        tcase_add_loop_test(tests, a_network_contains_the_addresses_that_share_its_prefix, 0,
                            ELEMENTS(members));
        tcase_add_test(tests, a_wrong_network_is_refused);
}
