/* The request for a container. */
#include "proto/container.h"
#include "unit.h"

#define REQUEST(fields) \
        { "lull-container 1\0" fields "\0", sizeof("lull-container 1\0" fields "\0") }

static const struct {
        const char *data;
        size_t size;
} malformed[] = {
        REQUEST("swiki"),
        REQUEST("r1"),
        REQUEST("swiki\0r.."),
        REQUEST("swiki\0r../../other/releases/1"),
        REQUEST("s../wiki\0r1"),
        REQUEST("cwiki\0r1"),
        REQUEST("cwiki\0r1\0w"),
        REQUEST("swiki\0r1\0vHOME"),
        REQUEST("swiki\0r1\0v${A}=b"),
        REQUEST("swiki\0r1\0xmore"),
        { "lull-container 2\0swiki\0r1\0", sizeof("lull-container 2\0swiki\0r1\0") },
        { "", 1 },
};

START_TEST(a_request_comes_back_once_it_is_whole) {
        const char *words[] = { "sh", "", "--privileged", NULL };
        const char *variables[] = { "KEY=a\n\"b\"", "EMPTY=", NULL };
        CLEANUP(buffer_release) Buffer text = { 0 };
        container_request_write(&(ContainerRequest){ false, "wiki", "1.0", words, variables }, &text);
        size_t size = buffer_size(&text);
        buffer_append_text(&text, "signals");

        CLEANUP(container_request_release) ContainerRequest request = { 0 };
        Error error;
        for (size_t part = 0; part < size; part++)
                ck_assert_int_eq(container_request_parse(buffer_data(&text), part, &request, &error), 0);
        ck_assert_int_eq(container_request_parse(buffer_data(&text), buffer_size(&text), &request, &error),
                         size);
        ck_assert(!request.is_server);
        ck_assert_str_eq(request.release, "1.0");
        for (size_t i = 0; i < ELEMENTS(words); i++)
                ck_assert_pstr_eq(request.words[i], words[i]);
        for (size_t i = 0; i < ELEMENTS(variables); i++)
                ck_assert_pstr_eq(request.variables[i], variables[i]);
}
END_TEST

START_TEST(a_malformed_request_is_refused) {
        ContainerRequest request;
        Error error;
        ck_assert_int_eq(container_request_parse(malformed[_i].data, malformed[_i].size, &request, &error),
                         -EBADMSG);
}
END_TEST

START_TEST(an_endless_request_is_refused) {
        CLEANUP(freep) char *data = malloc(CONTAINER_REQUEST_MAX);
        ck_assert_ptr_nonnull(data);
        memset(data, 'w', CONTAINER_REQUEST_MAX);
        ContainerRequest request;
        Error error;
        ck_assert_int_eq(container_request_parse(data, CONTAINER_REQUEST_MAX, &request, &error), -E2BIG);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, a_request_comes_back_once_it_is_whole);
        tcase_add_loop_test(tests, a_malformed_request_is_refused, 0, ELEMENTS(malformed));
        tcase_add_test(tests, an_endless_request_is_refused);
}
