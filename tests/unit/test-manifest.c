/* The text of a backup's manifest, and its checksums. */
#include "cli/backup/manifest.h"
#include "unit.h"

static int parse(const char *lines, Facts *facts, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        facts_write_heading(&manifest_format, &text);
        buffer_append_text(&text, lines);
        facts_write_ending(&text);
        return facts_parse(facts, &manifest_format, &text, error);
}

START_TEST(any_word_comes_back) {
        static const char *const words[] = {
                "", "a b", "\"'\\", "line\nchecksum 1\n", "\xff\x01", "#", NULL
        };
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(facts_release) Facts written = { .pool = &pool }, read = { .pool = &pool };
        CLEANUP(buffer_release) Buffer lines = { 0 };
        Error error;
        facts_add_list(&written, "flags", words);
        facts_write(&written, &lines);
        ck_assert_int_eq(parse(buffer_data(&lines), &read, &error), 0);
        ck_assert_uint_eq(read.count, 1);
        ck_assert_uint_eq(read.items[0].words.count, ELEMENTS(words) - 1);
        for (size_t i = 0; words[i]; i++)
                ck_assert_str_eq(fact_word(&read.items[0], i), words[i]);
}
END_TEST

static const char *const wrong_lines[] = {
        "file /etc/../root/x 1\n",
        "file /etc/./x 1\n",
        "file etc/x 1\n",
        "file /etc//x 1\n",
        "file /etc/ 1\n",
        "file / 1\n",
        "file /x\n",
        "file /x 1 2\n",
        "file /x -1\n",
        "file \"/x 1\n",
        "service ../x\n",
        "dump .. 1 1\n",
        "dump a/b 1 1\n",
        "unknown 1\n",
};

START_TEST(a_line_that_could_lead_astray_is_refused) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(facts_release) Facts facts = { .pool = &pool };
        Error error;
        ck_assert_int_eq(parse("file /etc/..x/.y 1\n", &facts, &error), 0);
        ck_assert_int_eq(parse(wrong_lines[_i], &facts, &error), -EBADMSG);
}
END_TEST

START_TEST(no_cut_or_changed_text_passes) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(buffer_release) Buffer whole = { 0 };
        facts_write_heading(&manifest_format, &whole);
        buffer_append_text(&whole, "service shop\nfolder /var/lib/lull/shop state 1 2 3\n");
        facts_write_ending(&whole);

        for (size_t i = 0; i < buffer_size(&whole); i++) {
                CLEANUP(facts_release) Facts facts = { .pool = &pool };
                CLEANUP(buffer_release) Buffer text = { 0 };
                Error error;
                buffer_append(&text, buffer_data(&whole), i);
                ck_assert_int_eq(facts_parse(&facts, &manifest_format, &text, &error), -ENODATA);
                buffer_append_char(&text, (char) (buffer_data(&whole)[i] ^ 1));
                buffer_append_text(&text, buffer_data(&whole) + i + 1);
                ck_assert_int_lt(facts_parse(&facts, &manifest_format, &text, &error), 0);
        }
}
END_TEST

START_TEST(each_bit_and_the_place_of_a_piece_count) {
        char piece[100] = { 0 };
        ck_assert_uint_eq(checksum_piece(piece, sizeof(piece), PIECE_SIZE), 0);
        piece[0] = 'x';
        uint64_t checksum = checksum_piece(piece, sizeof(piece), 0);
        ck_assert_uint_ne(checksum_piece(piece, sizeof(piece), PIECE_SIZE), checksum);
        for (size_t bit = 0; bit < 8 * sizeof(piece); bit++) {
                piece[bit / 8] ^= (char) (1 << bit % 8);
                ck_assert_uint_ne(checksum_piece(piece, sizeof(piece), 0), checksum);
                piece[bit / 8] ^= (char) (1 << bit % 8);
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, any_word_comes_back);
        tcase_add_loop_test(tests, a_line_that_could_lead_astray_is_refused, 0, ELEMENTS(wrong_lines));
        tcase_add_test(tests, no_cut_or_changed_text_passes);
        tcase_add_test(tests, each_bit_and_the_place_of_a_piece_count);
}
