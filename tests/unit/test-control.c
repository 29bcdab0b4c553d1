/* Messages on the control socket. */
#include <limits.h>

#include "proto/control.h"
#include "unit.h"

START_TEST(a_request_is_exactly_its_words) {
        ControlRequest request;
        const char *text = control_request_text(CONTROL_RELOAD_KEEP_APPS);
        ck_assert_int_eq(control_request_parse(text, strlen(text), &request), 0);
        ck_assert_int_eq(request, CONTROL_RELOAD_KEEP_APPS);
        ck_assert_int_eq(control_request_parse("reload\n", 7, &request), 0);
        ck_assert_int_eq(request, CONTROL_RELOAD);
        ck_assert_int_eq(control_request_parse("reload\0", 7, &request), -EBADMSG);
        ck_assert_int_eq(control_request_parse("stat", 4, &request), -EBADMSG);
        ck_assert_int_eq(control_request_parse("", 0, &request), -EBADMSG);
}
END_TEST

START_TEST(an_answer_carries_its_verdict_and_text) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        ControlVerdict verdict;
        const char *text;
        ck_assert_int_eq(control_answer_parse(&message, &verdict, &text), -EBADMSG);

        control_answer_pack((ControlVerdict) _i, "ok\nfailed\n", &message);
        ck_assert_int_eq(control_answer_parse(&message, &verdict, &text), 0);
        ck_assert_int_eq(verdict, _i);
        ck_assert_str_eq(text, "ok\nfailed\n");

        buffer_append_char(&message, '\0');
        ck_assert_int_eq(control_answer_parse(&message, &verdict, &text), -EBADMSG);
}
END_TEST

START_TEST(a_status_comes_back_as_it_was) {
        AppStatus apps[] = {
                { "shop", "failed", NULL, "C:\\new\napp=forged\n", 7, 1, 2, 3, 4, 5, 6, FOREVER, 1, 8, 9,
                  "no swap", "low memory" },
                { .name = "blog", .state = "running", .awake_because = "a=b" },
        };
        const Status status = { "serving", "a request", NULL, 42,   1, 2,    3,
                                4,         5,           6,    apps, 2, NULL, .degraded = NULL };
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(status_release) Status parsed = { 0 };
        status_pack(&status, &text);
        ck_assert_int_eq(status_parse(buffer_data(&text), &parsed), 0);

        ck_assert_str_eq(parsed.state, "serving");
        ck_assert_str_eq(parsed.awake_because, "a request");
        ck_assert_ptr_null(parsed.last_error);
        ck_assert(parsed.pid == 42 && parsed.generation == 1 && parsed.requests == 2 &&
                  parsed.connections == 3);
        ck_assert(parsed.uptime == 4 && parsed.last_request == 5 && parsed.sleeps_in == 6);
        ck_assert_uint_eq(parsed.n_apps, 2);

        const AppStatus *shop = &parsed.apps[0];
        ck_assert_str_eq(shop->name, "shop");
        ck_assert_str_eq(shop->last_error, apps[0].last_error);
        ck_assert(shop->pid == 7 && shop->instances == 1 && shop->active == 2 && shop->queued == 3);
        ck_assert(shop->requests == 4 && shop->starts == 5 && shop->failures == 6 &&
                  shop->sleeps_in == FOREVER);
        ck_assert(shop->napping == 1 && shop->naps == 8 && shop->swap_written == 9);
        ck_assert_str_eq(shop->nap_obstacle, "no swap");
        ck_assert_str_eq(shop->rests_because, "low memory");
        ck_assert_str_eq(parsed.apps[1].awake_because, "a=b");
}
END_TEST

START_TEST(keys_of_another_version_may_be_new_or_missing) {
        CLEANUP(status_release) Status status = { 0 };
        ck_assert_int_eq(
                status_parse("new=\\?\nstate=serving\napp=a\napp.new=1\napp.state=asleep\n", &status), 0);
        ck_assert_str_eq(status.apps[0].state, "asleep");
        ck_assert(status.sleeps_in == FOREVER && status.apps[0].sleeps_in == FOREVER);
}
END_TEST

static const char *const malformed[] = {
        "",
        "state=serving",
        "state\n",
        "state=a\\\n",
        "state=a\\t\n",
        "state=a\npid=2147483648\n",
        "state=a\nrequests=-1\n",
        "state=a\napp.state=b\n",
        "state=a\napp=b\n",
};

START_TEST(a_malformed_status_is_refused) {
        Status status = { 0 };
        ck_assert_int_eq(status_parse(malformed[_i], &status), -EBADMSG);
        ck_assert_ptr_null(status.storage);
}
END_TEST

static void write_long_text(const char *filler, Buffer *text) {
        buffer_append_text(text, "first");
        while (buffer_size(text) < CONTROL_MESSAGE_MAX)
                buffer_append_text(text, filler);
        buffer_append_text(text, "last");
}

START_TEST(a_long_answer_is_cut_to_fit) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(buffer_release) Buffer message = { 0 };
        write_long_text("x", &text);
        control_answer_pack(CONTROL_FAILED, buffer_data(&text), &message);
        ck_assert_uint_eq(buffer_size(&message), CONTROL_MESSAGE_MAX);
}
END_TEST

static const char *const fillers[] = { "x", "\n", "\\", "\xe2\x82\xac" };

START_TEST(the_largest_status_fits_and_keeps_both_ends_of_an_error) {
        CLEANUP(buffer_release) Buffer long_text = { 0 };
        write_long_text(fillers[_i], &long_text);
        const char *text = buffer_data(&long_text);
        const uint64_t most = UINT64_MAX;
        AppStatus apps[STATUS_APPS_MAX];
        for (size_t i = 0; i < ELEMENTS(apps); i++)
                apps[i] = (AppStatus){ text, text, text, text, INT_MAX, most, most, most, most,
                                       most, most, most, most, most,    most, text, text };
        const Status status = { text, text, text,           INT_MAX, most, most, most, most, most,
                                most, apps, ELEMENTS(apps), NULL,    text, text, text, text, most };

        CLEANUP(buffer_release) Buffer packed = { 0 };
        CLEANUP(status_release) Status parsed = { 0 };
        status_pack(&status, &packed);
        ck_assert_uint_le(buffer_size(&packed) + strlen("ok\n"), CONTROL_MESSAGE_MAX);
        ck_assert_int_eq(status_parse(buffer_data(&packed), &parsed), 0);
        ck_assert_uint_eq(parsed.n_apps, STATUS_APPS_MAX);

        const char *error = parsed.apps[STATUS_APPS_MAX - 1].last_error;
        ck_assert(after_prefix(error, "first") && strstr(error, " [...] ") && strstr(error, "last"));
        for (size_t length; *error; error += length) {
                length = utf8_sequence_length(error, strlen(error));
                ck_assert_uint_gt(length, 0);
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, a_request_is_exactly_its_words);
        tcase_add_loop_test(tests, an_answer_carries_its_verdict_and_text, CONTROL_OK, CONTROL_STOPPING + 1);
        tcase_add_test(tests, a_status_comes_back_as_it_was);
        tcase_add_test(tests, keys_of_another_version_may_be_new_or_missing);
        tcase_add_loop_test(tests, a_malformed_status_is_refused, 0, ELEMENTS(malformed));
        tcase_add_test(tests, a_long_answer_is_cut_to_fit);
        tcase_add_loop_test(tests, the_largest_status_fits_and_keeps_both_ends_of_an_error, 0,
                            ELEMENTS(fillers));
}
