/* The byte buffer and the intrusive list. */
#include "base/buffer.h"
#include "base/list.h"
#include "unit.h"

START_TEST(bytes_leave_in_the_order_that_they_came) {
        CLEANUP(buffer_release) Buffer buffer = { 0 };
        unsigned seed = 1;
        size_t appended = 0;
        size_t consumed = 0;
        for (int round = 0; round < 2000; round++) {
                for (int n = rand_r(&seed) % 300; n > 0; n--)
                        buffer_append_char(&buffer, (char) (appended++ % 127));
                size_t size = buffer_size(&buffer) * (size_t) (rand_r(&seed) % 11) / 10;
                bool in_order = true;
                for (size_t i = 0; i < size; i++)
                        in_order &= buffer_data(&buffer)[i] == (char) (consumed++ % 127);
                buffer_consume(&buffer, size);
                ck_assert(in_order && buffer_size(&buffer) == appended - consumed);
                ck_assert_int_eq(buffer_data(&buffer)[buffer_size(&buffer)], '\0');
        }
        ck_assert_uint_lt(buffer.capacity, 16 * KIB);
}
END_TEST

START_TEST(a_failure_is_remembered_until_the_buffer_is_cleared) {
        CLEANUP(buffer_release) Buffer buffer = { 0 };
        buffer_append_text(&buffer, "kept");
        ck_assert_ptr_null(buffer_reserve(&buffer, SIZE_MAX));
        buffer_printf(&buffer, "%s", "lost");
        ck_assert_int_eq(buffer_error(&buffer), -ENOMEM);
        ck_assert_str_eq(buffer_data(&buffer), "kept");

        buffer_clear(&buffer);
        buffer_append_number(&buffer, UINT64_MAX);
        ck_assert_int_eq(buffer_error(&buffer), 0);
        ck_assert_str_eq(buffer_data(&buffer), "18446744073709551615");
}
END_TEST

START_TEST(stealing_gives_what_is_left_or_null_after_a_failure) {
        Buffer buffer = { 0 };
        buffer_append_text(&buffer, "front back");
        buffer_consume(&buffer, strlen("front "));
        CLEANUP(freep) char *rest = buffer_steal(&buffer);
        CLEANUP(freep) char *nothing = buffer_steal(&buffer);
        ck_assert_str_eq(rest, "back");
        ck_assert_str_eq(nothing, "");
        buffer_reserve(&buffer, SIZE_MAX);
        ck_assert_ptr_null(buffer_steal(&buffer));
}
END_TEST

static const char *const printables[][2] = {
        { "caf\xc3\xa9\t\xf0\x9f\x99\x82", "caf\xc3\xa9\t\xf0\x9f\x99\x82" },
        { "a\r\n\033[2J\x7f", "a\\x0d\\x0a\\x1b[2J\\x7f" },
        { "\xc2\x9b", "\\xc2\\x9b" },                                     /* a terminal's CSI */
        { "\xe2\x80\xa8", "\\xe2\\x80\\xa8" },                            /* a line separator */
        { "\xe2\x80\xac\xe2\x81\xa9", "\\xe2\\x80\\xac\\xe2\\x81\\xa9" }, /* changes of direction */
        { "\xe2\x80\xa6\xe2\x80\xaf", "\xe2\x80\xa6\xe2\x80\xaf" },
        { "\xc0\xaf", "\\xc0\\xaf" },                   /* overlong */
        { "\xed\xa0\x80", "\\xed\\xa0\\x80" },          /* a surrogate */
        { "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" }, /* above U+10FFFF */
        { "\xe2\x82", "\\xe2\\x82" },                   /* cut short */
};

START_TEST(foreign_bytes_become_one_harmless_line) {
        CLEANUP(buffer_release) Buffer buffer = { 0 };
        buffer_append_printable(&buffer, printables[_i][0], strlen(printables[_i][0]));
        ck_assert_str_eq(buffer_data(&buffer), printables[_i][1]);
}
END_TEST

typedef struct Item {
        char letter;
        List link;
} Item;

START_TEST(a_list_can_be_emptied_while_it_is_walked) {
        Item items[] = { { .letter = 'b' }, { .letter = 'c' }, { .letter = 'a' } };
        CLEANUP(buffer_release) Buffer seen = { 0 };
        List head;
        list_init(&head);
        list_append(&head, &items[0].link);
        list_append(&head, &items[1].link);
        list_prepend(&head, &items[2].link);
        LIST_FOREACH (Item, item, &head, link) {
                buffer_append_char(&seen, item->letter);
                list_remove(&item->link);
                list_remove(&item->link);
        }
        ck_assert_str_eq(buffer_data(&seen), "abc");
        ck_assert(list_is_empty(&head) && !list_is_linked(&items[0].link));
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, bytes_leave_in_the_order_that_they_came);
        tcase_add_test(tests, a_failure_is_remembered_until_the_buffer_is_cleared);
        tcase_add_test(tests, stealing_gives_what_is_left_or_null_after_a_failure);
        tcase_add_loop_test(tests, foreign_bytes_become_one_harmless_line, 0, ELEMENTS(printables));
        tcase_add_test(tests, a_list_can_be_emptied_while_it_is_walked);
}
