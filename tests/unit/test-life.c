/* An instance's state machine: every pair of state and event, and what must hold on any path. */
#include "apps/life.h"
#include "base/macro.h"
#include "dice.h"
#include "unit.h"

/* Asleep, Starting, Running, reCycling, stoPping, Failing, Backing off, faileD. */
static const char state_letters[] = "ASRCPFBD";

/* Columns: needed, answered, exited, crashed, gone, time up, unneeded. */
static const char *const next_states[LIFE_STATES] = {
        [LIFE_ASLEEP] = "S.....A",      [LIFE_STARTING] = ".RFF.FP", [LIFE_RUNNING] = "..CF..P",
        [LIFE_RECYCLING] = "....A.P",   [LIFE_STOPPING] = "....A..", [LIFE_FAILING] = "....B..",
        [LIFE_BACKING_OFF] = ".....D.", [LIFE_FAILED] = "S......",
};

START_TEST(every_pair_leads_where_the_table_says) {
        LifeState state = _i / LIFE_EVENTS;
        LifeEvent event = _i % LIFE_EVENTS;
        LifeStep step = life_step(state, event);
        char expected = next_states[state][event];
        ck_assert_int_eq(state_letters[step.state], expected == '.' ? state_letters[state] : expected);
        if (expected == '.')
                ck_assert_uint_eq(step.actions, 0);
}
END_TEST

/* What the actions have done so far. */
typedef struct World {
        LifeState state;
        bool group, leader, terminated, listener, timer, owes_backoff;
} World;

static bool world_can_have(const World *world, LifeEvent event) {
        switch (event) {
        case LIFE_EXITED:
        case LIFE_CRASHED:
                return world->leader;
        case LIFE_GONE:
                return world->group && !world->leader;
        case LIFE_TIME_UP:
                return world->timer;
        default:
                return true;
        }
}

static void world_act(World *world, LifeEvent event, unsigned actions) {
        world->owes_backoff |= actions & LIFE_RECORD_FAILURE;
        world->listener &= !(actions & LIFE_CLOSE_LISTENER);
        world->terminated |= actions & LIFE_TERMINATE;
        world->timer |= actions & (LIFE_TIME_START | LIFE_TIME_BACKOFF);
        if (actions & LIFE_OFFER_RETRY) {
                ck_assert(event == LIFE_TIME_UP && !world->group);
                world->owes_backoff = false;
        }
        if (actions & LIFE_SPAWN) {
                ck_assert_msg(!world->group, "two process groups for one instance");
                ck_assert_msg(!world->owes_backoff, "a start without back-off");
                ck_assert(event == LIFE_NEEDED);
                world->group = true;
                world->leader = true;
                world->listener = true;
                world->terminated = false;
        }
}

static void world_step(World *world, LifeEvent event) {
        if (!world_can_have(world, event))
                return;
        LifeStep step = life_step(world->state, event);
        world->leader &= event != LIFE_EXITED && event != LIFE_CRASHED;
        world->group &= event != LIFE_GONE;
        world->timer &= event != LIFE_TIME_UP && step.state == world->state;
        world->state = step.state;
        world_act(world, event, step.actions);

        bool wanted = world->state == LIFE_STARTING || world->state == LIFE_RUNNING;
        ck_assert(!wanted || (world->leader && world->listener && !world->terminated));
        ck_assert_msg(wanted || !world->group || world->terminated, "nobody will stop this process");
        ck_assert(world->timer == (world->state == LIFE_STARTING || world->state == LIFE_BACKING_OFF));
        ck_assert_msg(!world->owes_backoff || !world->listener, "requests queue for an app that has failed");
}

START_TEST(any_sequence_keeps_the_invariants_and_can_come_to_rest) {
        Dice dice = { (uint64_t) _i };
        for (unsigned run = 0; run < 50; run++) {
                World world = { 0 };
                for (unsigned n = dice_roll(&dice, 100); n > 0; n--)
                        world_step(&world, dice_roll(&dice, LIFE_EVENTS));

                static const LifeEvent ending[] = { LIFE_UNNEEDED, LIFE_EXITED, LIFE_GONE, LIFE_TIME_UP };
                for (size_t i = 0; i < ELEMENTS(ending); i++)
                        world_step(&world, ending[i]);
                ck_assert(!world.group && !world.listener && !world.timer);
                world_step(&world, LIFE_NEEDED);
                ck_assert_int_eq(world.state, LIFE_STARTING);
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, every_pair_leads_where_the_table_says, 0, LIFE_STATES * LIFE_EVENTS);
        tcase_add_loop_test(tests, any_sequence_keeps_the_invariants_and_can_come_to_rest, 0, 10);
}
