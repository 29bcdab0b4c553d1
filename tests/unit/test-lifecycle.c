/* The server's state machine: every pair of stage and event, and what must hold on any path. */
#include "base/macro.h"
#include "dice.h"
#include "server/lifecycle.h"
#include "unit.h"

/* Serving, Reloading, reloading Again, Lame duck, Closing, Finishing, stopping aPps, eXited. */
static const char stage_letters[] = "SRALCFPX";

/* Columns: reload, reload done, idle, stop, abort, earlier gone, drained, patience over, deadline, apps gone.
 */
static const char *const next_stages[STAGES] = {
        [STAGE_SERVING] = "R.PL......",         [STAGE_RELOADING] = "AS.L......",
        [STAGE_RELOADING_AGAIN] = ".R.L......", [STAGE_LAME_DUCK] = "....PCP.F.",
        [STAGE_CLOSING] = "....P.PLF.",         [STAGE_FINISHING] = "....P.P...",
        [STAGE_STOPPING_APPS] = "....X....X",   [STAGE_EXITED] = "..........",
};

START_TEST(every_pair_leads_where_the_table_says) {
        Stage stage = _i / EVENTS;
        ServerEvent event = _i % EVENTS;
        Transition transition = lifecycle_step(stage, event);
        char expected = next_stages[stage][event];
        ck_assert_int_eq(stage_letters[transition.stage], expected == '.' ? stage_letters[stage] : expected);

        bool refuses = event == EVENT_RELOAD && stage_is_stopping(stage) && stage != STAGE_EXITED;
        if (expected == '.')
                ck_assert_uint_eq(transition.actions, refuses ? ACT_REFUSE_RELOADS : 0);
}
END_TEST

/* What the actions have done so far. */
typedef struct World {
        Stage stage;
        bool accepting, reloading, reload_owed, patience_timed, draining;
        unsigned stop_notices, hand_overs, app_stops;
} World;

static void world_reload(World *world, ServerEvent event, unsigned actions) {
        world->reload_owed |= event == EVENT_RELOAD;
        if (actions & ACT_NOTIFY_READY) {
                ck_assert(world->reloading && event == EVENT_RELOAD_DONE && world->stop_notices == 0);
                world->reloading = false;
        }
        if (actions & ACT_BEGIN_RELOAD) {
                ck_assert(world->reload_owed && !world->reloading && world->stop_notices == 0);
                world->reloading = true;
                world->reload_owed = false;
        }
        if (actions & ACT_REFUSE_RELOADS) {
                world->reloading = false;
                world->reload_owed = false;
        }
        ck_assert_msg(!world->reload_owed || world->reloading,
                      "a reload was neither begun, queued nor refused");
}

static void world_stop(World *world, ServerEvent event, unsigned actions) {
        world->stop_notices += !!(actions & ACT_NOTIFY_STOPPING);
        world->draining |= actions & ACT_BEGIN_DRAIN;
        world->accepting = (world->accepting || actions & ACT_ACCEPT) && !(actions & ACT_STOP_ACCEPTING);
        world->patience_timed =
                (world->patience_timed && event != EVENT_PAUSE_OVER) || actions & ACT_TIME_PAUSE;
        world->hand_overs += !!(actions & ACT_HAND_OVER);
        world->app_stops += !!(actions & ACT_STOP_APPS);
        if (actions & ACT_CUT)
                ck_assert(actions & ACT_HAND_OVER &&
                          (event == EVENT_IDLE || event == EVENT_DRAINED || event == EVENT_ABORT));
}

static void world_step(World *world, ServerEvent event) {
        Transition transition = lifecycle_step(world->stage, event);
        ck_assert(stage_is_stopping(transition.stage) || !stage_is_stopping(world->stage));
        world->stage = transition.stage;
        world_reload(world, event, transition.actions);
        world_stop(world, event, transition.actions);

        bool stopping = stage_is_stopping(world->stage);
        bool left = world->stage >= STAGE_STOPPING_APPS;
        ck_assert_uint_eq(world->stop_notices, stopping);
        ck_assert_uint_eq(world->hand_overs, left);
        ck_assert_uint_eq(world->app_stops, left);
        ck_assert(world->accepting == (world->stage <= STAGE_LAME_DUCK));
        ck_assert(!stopping || !world->reloading);
        ck_assert_msg(!stopping || left || world->draining, "a stop has no deadline");
        ck_assert_msg(world->stage != STAGE_CLOSING || world->patience_timed,
                      "new clients wait without limit");
}

START_TEST(any_sequence_keeps_the_invariants_and_can_end) {
        Dice dice = { (uint64_t) _i };
        for (unsigned run = 0; run < 100; run++) {
                World world = { .accepting = true };
                for (unsigned n = dice_roll(&dice, 30); n > 0 && world.stage != STAGE_EXITED; n--)
                        world_step(&world, dice_roll(&dice, 3) == 0 ? EVENT_RELOAD
                                                                    : (ServerEvent) dice_roll(&dice, EVENTS));

                static const ServerEvent ending[] = { EVENT_STOP, EVENT_DEADLINE, EVENT_DRAINED,
                                                      EVENT_APPS_GONE };
                for (size_t i = 0; i < ELEMENTS(ending); i++)
                        world_step(&world, ending[i]);
                ck_assert_int_eq(world.stage, STAGE_EXITED);
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, every_pair_leads_where_the_table_says, 0, STAGES * EVENTS);
        tcase_add_loop_test(tests, any_sequence_keeps_the_invariants_and_can_end, 0, 10);
}
