/* The checks on a request head, and what they make of one that passes. */
#include "asking.h"
#include "unit.h"

#define GET "GET / HTTP/1.1\nHost: a\n"
#define POST "POST / HTTP/1.1\nHost: a\n"
#define WITH_HOST(host) "GET / HTTP/1.1\nHost: " host
#define WITH_LINE(start) start " HTTP/1.1\nHost: a"

static const struct {
        const char *head;
        int status;
        const char *reason; /* a part of it */
} refusals[] = {
        { "GET / HTTP/1.1", 400, "needs a Host" },
        { "GET http://a/ HTTP/1.1", 400, "needs a Host" },
        { GET "host: a", 400, "more than one Host" },
        { WITH_HOST(""), 400, "Host field is not" },
        { WITH_HOST("a b"), 400, "Host field is not" },
        { WITH_HOST("a,b"), 400, "Host field is not" },
        { WITH_HOST("a/b"), 400, "Host field is not" },
        { WITH_HOST("user@a"), 400, "Host field is not" },
        { WITH_HOST("a%4"), 400, "Host field is not" },
        { WITH_HOST(":80"), 400, "Host field is not" },
        { WITH_HOST("a:65536"), 400, "Host field is not" },
        { WITH_HOST("a:http"), 400, "Host field is not" },
        { WITH_HOST("[::1"), 400, "Host field is not" },
        { WITH_HOST("[::1]80"), 400, "Host field is not" },
        { WITH_HOST("[]"), 400, "Host field is not" },
        { WITH_HOST("[..]"), 400, "Host field is not" },

        { POST "Content-Length: 1\nContent-Length: 2", 400, "differ" },
        { POST "Content-Length:", 400, "plain decimal" },
        { POST "Content-Length: -1", 400, "plain decimal" },
        { POST "Content-Length: 0x1", 400, "plain decimal" },
        { POST "Content-Length: 1, 1", 400, "plain decimal" },
        { POST "Content-Length: 1 ", 400, "plain decimal" },
        { POST "Content-Length: 9223372036854775808", 413, "too large" },
        { POST "Content-Length: 18446744073709551617", 413, "too large" },
        { POST "Content-Length: 0\nTransfer-Encoding: chunked", 400, "both" },
        { POST "Transfer-Encoding: chunked\nContent-Length: 5", 400, "both" },
        { POST "Transfer-Encoding: chunked\nTransfer-Encoding: chunked", 400, "more than one" },
        { POST "Transfer-Encoding: gzip, chunked", 501, "only transfer coding" },
        { POST "Transfer-Encoding: chunked, gzip", 400, "one word" },
        { POST "Transfer-Encoding: chunked, chunked", 400, "one word" },
        { POST "Transfer-Encoding: identity", 400, "one word" },
        { POST "Transfer-Encoding: ,chunked", 400, "one word" },
        { POST "Transfer-Encoding: chunked ", 400, "one word" },
        { POST "Transfer-Encoding:", 400, "one word" },
        { "POST / HTTP/1.0\nTransfer-Encoding: chunked", 400, "HTTP/1.0" },
        { POST "Expect: 200-ok", 417, "100-continue" },

        { POST "Content-Length : 5", 400, "field name" },
        { GET " Folded: a", 400, "field name" },
        { GET ": a", 400, "field name" },
        { GET "Caf\xc3\xa9: a", 400, "field name" },
        { GET "A: b\rC: d", 400, "control character" },
        { GET "A: \x1b[2J", 400, "control character" },
        { GET "A: \x7f", 400, "control character" },

        { WITH_LINE("G(T /"), 400, "method" },
        { WITH_LINE("GET\r /"), 400, "method" },
        { WITH_LINE(" /"), 400, "method" },
        { WITH_LINE("CONNECT a:443"), 501, "forward proxy" },
        { WITH_LINE("GET /a b"), 400, "target holds" },
        { WITH_LINE("GET /?a\rb"), 400, "target holds" },
        { WITH_LINE("GET /a#b"), 400, "target holds" },
        { WITH_LINE("GET "), 400, "neither" },
        { WITH_LINE("GET a/b"), 400, "neither" },
        { WITH_LINE("GET *"), 400, "neither" },
        { WITH_LINE("GET ftp://a/"), 400, "neither" },
        { WITH_LINE("GET http:///a"), 400, "target's host" },
        { WITH_LINE("GET http://user@a/"), 400, "target's host" },
        { WITH_LINE("GET /a%00.txt"), 400, "bad escape" },
        { WITH_LINE("GET /a/%2e%2e/%2e%2e/b"), 400, "above the root" },
};

START_TEST(a_bad_head_is_refused_with_its_reason) {
        CLEANUP(asking_release) Asking asking = { 0 };
        ck_assert_int_eq(asking_check(&asking, slice_of(refusals[_i].head)), refusals[_i].status);
        ck_assert_msg(strstr(asking.reason, refusals[_i].reason), "the reason is: %s", asking.reason);
}
END_TEST

START_TEST(a_nul_hides_nothing) {
        static const char head[] = POST "Transfer-Encoding: chunked\0, gzip";
        CLEANUP(asking_release) Asking asking = { 0 };
        ck_assert_int_eq(asking_check(&asking, (Slice){ head, sizeof(head) - 1 }), 400);
}
END_TEST

START_TEST(the_limit_on_fields_is_exact) {
        CLEANUP(buffer_release) Buffer head = { 0 };
        buffer_append_text(&head, GET);
        for (int i = 1; i < REQUEST_FIELDS_MAX + _i; i++)
                buffer_append_text(&head, "A: b\n");
        CLEANUP(asking_release) Asking asking = { 0 };
        ck_assert_int_eq(asking_check(&asking, contents(&head)), _i == 0 ? 0 : 431);
}
END_TEST

static const struct {
        const char *head, *host, *origin_form, *path, *query;
} targets[] = {
        { "GET / HTTP/1.0", NULL, "/", "/", NULL },
        { WITH_HOST("A_b.example:8080 \t"), "A_b.example:8080", "/", "/", NULL },
        { WITH_HOST("[::ffff:10.0.0.1]:80"), "[::ffff:10.0.0.1]:80", "/", "/", NULL },
        { WITH_HOST("a%41:"), "a%41:", "/", "/", NULL },
        { WITH_LINE("GET /a/../b%20c/?d=%zz/..?"), "a", "/a/../b%20c/?d=%zz/..?", "/b c/", "d=%zz/..?" },
        { WITH_LINE("GET /%3f?"), "a", "/%3f?", "/?", "" },
        { WITH_LINE("PROPFIND /caf\xc3\xa9"), "a", "/caf\xc3\xa9", "/caf\xc3\xa9", NULL },
        { WITH_LINE("GET //b/c"), "a", "//b/c", "/b/c", NULL },
        { WITH_LINE("GET HTTPS://b:1/c?d"), "b:1", "/c?d", "/c", "d" },
        { WITH_LINE("GET http://b"), "b", "/", "/", NULL },
        { WITH_LINE("GET http://b?c/d"), "b", "/?c/d", "/", "c/d" },
        { WITH_LINE("OPTIONS *"), "a", "*", "/", NULL },
};

START_TEST(a_target_is_taken_apart) {
        CLEANUP(asking_release) Asking asking = { 0 };
        ck_assert_int_eq(asking_check(&asking, slice_of(targets[_i].head)), 0);
        ck_assert_pstr_eq(asking.request.host, targets[_i].host);
        ck_assert_str_eq(asking.request.origin_form, targets[_i].origin_form);
        ck_assert_str_eq(asking.request.path, targets[_i].path);
        ck_assert_pstr_eq(asking.request.query, targets[_i].query);
}
END_TEST

enum {
        IS_GET = 1 << 0,
        IS_HEAD = 1 << 1,
        CONDITIONAL = 1 << 2,
        CONTINUES = 1 << 3,
        UPGRADES = 1 << 4,
        DECLARES = 1 << 5,
};

static const struct {
        const char *head;
        uint64_t length;
        int traits;
} traits[] = {
        { GET, 0, IS_GET },
        { WITH_LINE("HEAD /"), 0, IS_HEAD },
        { WITH_LINE("get /"), 0, 0 },
        { GET "range: bytes=0-", 0, IS_GET | CONDITIONAL },
        { GET "If-None-Match: *", 0, IS_GET | CONDITIONAL },
        { POST "Content-Length: 0", 0, DECLARES },
        { POST "Content-Length: 5000000000\nContent-Length: 05000000000", 5000000000, DECLARES },
        { POST "Content_Length: 5", 0, 0 },
        { POST "Transfer-Encoding: Chunked\nExpect: 100-Continue", LENGTH_UNKNOWN, DECLARES | CONTINUES },
        { "POST / HTTP/1.0\nContent-Length: 1\nExpect: 100-continue", 1, DECLARES },
        { GET "Connection: keep-alive, Upgrade\nUpgrade: websocket", 0, IS_GET | UPGRADES },
        { GET "Connection: upgrade", 0, IS_GET },
        { GET "Upgrade: websocket", 0, IS_GET },
        { GET "Connection: upgrade\nUpgrade: websocket, H2C", 0, IS_GET },
        { POST "Connection: upgrade\nUpgrade: websocket\nContent-Length: 1", 1, DECLARES },
        { "GET / HTTP/1.0\nConnection: upgrade\nUpgrade: websocket", 0, IS_GET },
};

START_TEST(the_fields_give_the_framing_and_the_wishes) {
        CLEANUP(asking_release) Asking asking = { 0 };
        ck_assert_int_eq(asking_check(&asking, slice_of(traits[_i].head)), 0);
        const Request *request = &asking.request;
        ck_assert_uint_eq(request->length, traits[_i].length);
        ck_assert_int_eq(request->is_get * IS_GET + request->is_head * IS_HEAD +
                                 request->conditional * CONDITIONAL + request->expects_continue * CONTINUES +
                                 request->wants_upgrade * UPGRADES + request->declares_length * DECLARES,
                         traits[_i].traits);
}
END_TEST

START_TEST(a_request_that_is_checked_again_keeps_nothing) {
        CLEANUP(asking_release) Asking asking = { 0 };
        ck_assert_int_eq(asking_check(&asking, slice_of(GET "Accept-Encoding: br\naccept-encoding: gzip")),
                         0);
        ck_assert_str_eq(asking.request.accept_encoding, "br");
        ck_assert_str_eq(request_field(&asking.request, "ACCEPT-ENCODING"), "br");
        ck_assert_ptr_null(request_field(&asking.request, "Accept"));

        Request next = asking.request;
        next.n_fields = 1;
        next.target = "/next";
        ck_assert_int_eq(request_check(&next, &asking.storage, &asking.reason), 0);
        ck_assert_ptr_null(next.accept_encoding);
        ck_assert_str_eq(next.path, "/next");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_bad_head_is_refused_with_its_reason, 0, ELEMENTS(refusals));
        tcase_add_test(tests, a_nul_hides_nothing);
        tcase_add_loop_test(tests, the_limit_on_fields_is_exact, 0, 2);
        tcase_add_loop_test(tests, a_target_is_taken_apart, 0, ELEMENTS(targets));
        tcase_add_loop_test(tests, the_fields_give_the_framing_and_the_wishes, 0, ELEMENTS(traits));
        tcase_add_test(tests, a_request_that_is_checked_again_keeps_nothing);
}
