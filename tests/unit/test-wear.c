/* The bound on what repeated reclaims write to swap. */
#include "apps/wear.h"
#include "dice.h"
#include "unit.h"

#define LARGEST (200 * MIB)

START_TEST(the_burst_is_there_at_once_and_comes_back_in_six_hours) {
        Wear wear = { 0 };
        wear_add(&wear, SECOND, WEAR_BURST - MIB);
        ck_assert(wear_allows_more(&wear, SECOND));
        wear_add(&wear, SECOND, WEAR_BURST + MIB);
        ck_assert(!wear_allows_more(&wear, WEAR_DAY / 4 - SECOND));
        ck_assert(wear_allows_more(&wear, WEAR_DAY / 4 + 2 * SECOND));
}
END_TEST

START_TEST(a_greedy_app_writes_the_daily_amount_however_long_it_was_quiet) {
        Dice dice = { (uint64_t) _i };
        Wear wear = { 0 };
        Usec start = (Usec) _i * 100 * WEAR_DAY;
        uint64_t written = 0;
        for (Usec now = start; now < start + 7 * WEAR_DAY; now += 10 * SECOND)
                if (wear_allows_more(&wear, now)) {
                        uint64_t bytes = dice_roll(&dice, LARGEST);
                        wear_add(&wear, now, bytes);
                        written += bytes;
                }
        ck_assert_uint_le(written, WEAR_BURST + 7 * WEAR_DAILY + LARGEST);
        ck_assert_uint_ge(written, 7 * WEAR_DAILY);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_greedy_app_writes_the_daily_amount_however_long_it_was_quiet, 0, 4);
        tcase_add_test(tests, the_burst_is_there_at_once_and_comes_back_in_six_hours);
}
