/* Timers, watches and tasks. */
#include <sys/eventfd.h>

#include "dice.h"
#include "sys/loop.h"
#include "unit.h"

enum {
        TIMERS = 200,
};

static Timer timers[TIMERS];
static bool running[TIMERS];
static unsigned n_running;

static void timer_fired(Timer *timer) {
        ck_assert(running[timer - timers]);
        ck_assert_uint_le(timer->due, loop_now());
        running[timer - timers] = false;
        n_running--;
}

START_TEST(each_running_timer_fires_once_and_never_early) {
        Dice dice = { (uint64_t) _i };
        ck_assert_int_eq(loop_open(), 0);
        for (unsigned step = 0; step < 10 * TIMERS; step++) {
                unsigned i = dice_roll(&dice, TIMERS);
                bool start = dice_roll(&dice, 4) > 0;
                timers[i].expired = timer_fired;
                if (start)
                        timer_start(&timers[i], dice_roll(&dice, 5 * MSEC));
                else if (dice_roll(&dice, 2))
                        timer_start(&timers[i], FOREVER);
                else
                        timer_stop(&timers[i]);
                n_running += (unsigned) start - running[i];
                running[i] = start;
                ck_assert(start == (timer_remaining(&timers[i]) != FOREVER));
                if (step % TIMERS == 0 && n_running > 0)
                        ck_assert_int_eq(loop_iterate(), 0);
        }
        while (n_running > 0)
                ck_assert_int_eq(loop_iterate(), 0);
        loop_close();
}
END_TEST

static Watch watches[2];
static unsigned n_calls;

static void stop_both(Watch *watch, uint32_t events) {
        n_calls++;
        watch_stop(&watches[0]);
        watch_stop(&watches[1]);
}

START_TEST(a_stopped_watch_misses_an_event_that_was_already_collected) {
        ck_assert_int_eq(loop_open(), 0);
        for (size_t i = 0; i < ELEMENTS(watches); i++) {
                watches[i].ready = stop_both;
                ck_assert_int_eq(watch_start(&watches[i], eventfd(1, EFD_CLOEXEC), EPOLLIN), 0);
        }
        ck_assert_int_eq(loop_iterate(), 0);
        ck_assert_uint_eq(n_calls, 1);
        loop_close();
}
END_TEST

static void run_and_yield(Task *task) {
        n_calls++;
        task_yield(task);
}

START_TEST(a_task_runs_once_in_each_turn_however_often_it_is_posted) {
        ck_assert_int_eq(loop_open(), 0);
        Task task = { .run = run_and_yield };
        Task cancelled = { .run = run_and_yield };
        task_post(&task);
        task_post(&cancelled);
        task_post(&task);
        task_cancel(&cancelled);
        for (unsigned turn = 1; turn <= 3; turn++) {
                ck_assert_int_eq(loop_iterate(), 0);
                ck_assert_uint_eq(n_calls, turn);
        }
        task_cancel(&task);
        loop_close();
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, each_running_timer_fires_once_and_never_early, 0, 10);
        tcase_add_test(tests, a_stopped_watch_misses_an_event_that_was_already_collected);
        tcase_add_test(tests, a_task_runs_once_in_each_turn_however_often_it_is_posted);
}
