/* An app's state machine: every pair of state and event, and what must hold on any path. */
#include "apps/app-state.h"
#include "base/macro.h"
#include "dice.h"
#include "unit.h"

/* New, on Trial, aSleep, Awake, Drowsy, Held, Computing, settLing, paging Out, napping (Z), draIning,
 * Pausing, paUsed, Retiring, retirEd. */
static const char state_letters[] = "NTSADHCLOZIPURE";

/* Columns: try, resume, pause, retire, wanted, quiet, found idle, found held, found busy, out of time, found
 * passive, found ready to nap, nap over. */
/* clang-format off */
static const char *const next_states[APP_STATES] = {
        [APP_NEW]        = "TS.R.........",
        [APP_ON_TRIAL]   = ".A.R.........",
        [APP_ASLEEP]     = "..URA........",
        [APP_AWAKE]      = "..IRAD.H.....",
        [APP_DROWSY]     = "..IRA.SHC.LO.",
        [APP_HELD]       = "..IRA.AH.....",
        [APP_COMPUTING]  = "..IRA.AHC....",
        [APP_SETTLING]   = "..IRA.SHC.LO.",
        [APP_PAGING_OUT] = "..IRAZ......S",
        [APP_NAPPING]    = "..IRA.ZZZ..OS",
        [APP_DRAINING]   = ".A.R.P.I.P...",
        [APP_PAUSING]    = ".A.R..UP.U...",
        [APP_PAUSED]     = ".S.R.........",
        [APP_RETIRING]   = "......ER.E...",
        [APP_RETIRED]    = "....R........",
};
/* clang-format on */

START_TEST(every_pair_leads_where_the_table_says) {
        AppState state = _i / APP_EVENTS;
        AppEvent event = _i % APP_EVENTS;
        AppStep step = app_state_step(state, event);
        char expected = next_states[state][event];
        ck_assert_int_eq(state_letters[step.state], expected == '.' ? state_letters[state] : expected);
        if (expected == '.')
                ck_assert_uint_eq(step.actions, 0);
}
END_TEST

/* What the actions have done so far. */
typedef struct World {
        AppState state;
        bool running, paging, unproven, deadline, was_retired;
} World;

static void world_step(World *world, AppEvent event) {
        if (event == APP_OUT_OF_TIME && !world->deadline)
                return;
        AppStep step = app_state_step(world->state, event);
        AppState state = world->state = step.state;
        world->unproven =
                (world->unproven || step.actions & APP_BEGIN_TRIAL) && !(step.actions & APP_END_TRIAL);
        world->deadline &= event != APP_OUT_OF_TIME && !(step.actions & APP_CLEAR_DEADLINE);
        world->deadline |= step.actions & (APP_SET_DEADLINE | APP_SET_LAST_DEADLINE);
        world->running &= !(step.actions & (APP_STOP | APP_STOP_PATIENTLY));
        ck_assert_msg(!(step.actions & APP_PAGE_OUT) || !world->paging, "two reclaims run at once");
        world->paging = (world->paging && !(step.actions & APP_STOP_PAGING)) || step.actions & APP_PAGE_OUT;
        ck_assert_msg(world->paging == (state == APP_PAGING_OUT), "an app that is needed is being paged out");

        bool stopped = state == APP_NEW || state == APP_ASLEEP || state == APP_PAUSED || state == APP_RETIRED;
        bool retired = state == APP_RETIRING || state == APP_RETIRED;
        ck_assert_msg(!stopped || !world->running, "nobody will stop its processes");
        ck_assert_msg(!world->was_retired || retired, "a retired app serves again");
        ck_assert_msg(!world->unproven || state == APP_ON_TRIAL || retired, "unproven code serves");
        ck_assert_msg(!(step.actions & APP_CUT) || event == APP_OUT_OF_TIME, "work is cut without need");
        ck_assert(world->deadline ==
                  (state == APP_DRAINING || state == APP_PAUSING || state == APP_RETIRING));
        world->running |= !stopped;
        world->was_retired = retired;
}

START_TEST(any_sequence_keeps_the_invariants_and_can_come_to_an_end) {
        Dice dice = { (uint64_t) _i };
        for (unsigned run = 0; run < 200; run++) {
                World world = { 0 };
                for (unsigned n = dice_roll(&dice, 40); n > 0; n--) {
                        AppEvent event = dice_roll(&dice, APP_EVENTS);
                        /* There is no way back from that, so it has to be rare. */
                        if (event != APP_RETIRE || dice_roll(&dice, 10) == 0)
                                world_step(&world, event);
                }
                world_step(&world, APP_RETIRE);
                world_step(&world, APP_OUT_OF_TIME);
                ck_assert_int_eq(world.state, APP_RETIRED);
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, every_pair_leads_where_the_table_says, 0, APP_STATES * APP_EVENTS);
        tcase_add_loop_test(tests, any_sequence_keeps_the_invariants_and_can_come_to_an_end, 0, 10);
}
