/* An instance's state machine: every pair of state and event, and what must hold on any path. */
#include "apps/instance-state.h"
#include "base/macro.h"
#include "dice.h"
#include "unit.h"

/* Asleep, Preparing, Binding, Starting, Warming, Running, rEbinding, sUspect, Hung, reCycling, sTopping,
 * Failing, backing Off. */
static const char state_letters[] = "APBSWREUHCTFO";

/* Columns: needed, unneeded, prepared, listens, must prove, refused, answered, proved, silent, left, crashed,
 * broke, gone, time up. */
/* clang-format off */
static const char *const next_states[INSTANCE_STATES] = {
        [INSTANCE_ASLEEP]      = "PA............",
        [INSTANCE_PREPARING]   = ".TB........F.F",
        [INSTANCE_BINDING]     = ".T.SW.E...CF.F",
        [INSTANCE_STARTING]    = ".T...BR.U.CF.F",
        [INSTANCE_WARMING]     = ".T...B.R..CF.F",
        [INSTANCE_RUNNING]     = ".T..WE..UACF..",
        [INSTANCE_REBINDING]   = ".T.R.....ACF.F",
        [INSTANCE_SUSPECT]     = ".T...ER..ACF.H",
        [INSTANCE_HUNG]        = ".T...ER..ACF.F",
        [INSTANCE_RECYCLING]   = ".T..........AA",
        [INSTANCE_STOPPING]    = "............AA",
        [INSTANCE_FAILING]     = "............OO",
        [INSTANCE_BACKING_OFF] = ".............A",
};
/* clang-format on */

START_TEST(every_pair_leads_where_the_table_says) {
        InstanceState state = _i / INSTANCE_EVENTS;
        InstanceEvent event = _i % INSTANCE_EVENTS;
        InstanceStep step = instance_state_step(state, event);
        char expected = next_states[state][event];
        ck_assert_int_eq(state_letters[step.state], expected == '.' ? state_letters[state] : expected);
        if (expected == '.')
                ck_assert_uint_eq(step.actions, 0);
}
END_TEST

/* What the actions have done so far. */
typedef struct World {
        InstanceState state;
        bool child, terminated, listener, timer, prepared, owes_backoff;
} World;

static void world_act(World *world, InstanceEvent event, unsigned actions) {
        world->listener &= !(actions & INSTANCE_CLOSE_LISTENER);
        world->terminated |= actions & INSTANCE_TERMINATE;
        world->owes_backoff |= actions & INSTANCE_REPORT_FAILURE;
        world->timer |= actions & INSTANCE_START_TIMER;
        if (actions & INSTANCE_LET_GO) {
                ck_assert_msg(!world->child || world->terminated || event == INSTANCE_LEFT,
                              "a live server is abandoned");
                world->child = false;
        }
        world->prepared |= actions & INSTANCE_PREPARE;
        if (actions & INSTANCE_SPAWN) {
                ck_assert_msg(!world->child, "two children for one instance");
                ck_assert_msg(!world->owes_backoff, "a start without back-off");
                ck_assert_msg(world->prepared, "a start without ExecStartPre=");
                *world = (World){ world->state, .child = true, .listener = true, .timer = world->timer };
        }
}

static void world_step(World *world, InstanceEvent event) {
        if (event == INSTANCE_TIME_UP && !world->timer)
                return;
        InstanceStep step = instance_state_step(world->state, event);
        world->owes_backoff &= !(world->state == INSTANCE_BACKING_OFF && event == INSTANCE_TIME_UP);
        world->timer &= event != INSTANCE_TIME_UP && step.state == world->state;
        world->state = step.state;
        world_act(world, event, step.actions);

        bool wanted = world->state >= INSTANCE_BINDING && world->state <= INSTANCE_HUNG;
        ck_assert(!wanted || (world->child && world->listener && !world->terminated));
        ck_assert_msg(wanted || !world->child || world->terminated, "nobody will stop this process");
        ck_assert_msg(world->timer == (world->state != INSTANCE_ASLEEP && world->state != INSTANCE_RUNNING),
                      "a wait without a limit");
        ck_assert_msg(!world->owes_backoff || !world->listener, "requests queue for an app that has failed");
}

START_TEST(any_sequence_keeps_the_invariants_and_can_come_to_rest) {
        Dice dice = { (uint64_t) _i };
        for (unsigned run = 0; run < 50; run++) {
                World world = { 0 };
                for (unsigned n = dice_roll(&dice, 100); n > 0; n--)
                        world_step(&world, dice_roll(&dice, INSTANCE_EVENTS));

                static const InstanceEvent ending[] = { INSTANCE_UNNEEDED, INSTANCE_TIME_UP,
                                                        INSTANCE_TIME_UP };
                for (size_t i = 0; i < ELEMENTS(ending); i++)
                        world_step(&world, ending[i]);
                ck_assert(world.state == INSTANCE_ASLEEP && !world.child && !world.listener);
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, every_pair_leads_where_the_table_says, 0,
                            INSTANCE_STATES * INSTANCE_EVENTS);
        tcase_add_loop_test(tests, any_sequence_keeps_the_invariants_and_can_come_to_rest, 0, 10);
}
