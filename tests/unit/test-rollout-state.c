/* The table of a rollout, for every cause and every place at which it can end. */
#include "base/macro.h"
#include "server/rollout-state.h"
#include "unit.h"

#define REPORTS (ROLLOUT_REPORT_SUCCESS | ROLLOUT_REPORT_FAILURE | ROLLOUT_REPORT_FLAW | ROLLOUT_REPORT_STOP)
#define PHASE(phase) (1U << ROLLOUT_##phase)

typedef struct Course {
        unsigned passed; /* a set of phases */
        unsigned actions;
        unsigned passed_before_switch;
} Course;

/* Every phase passes, but for one at which the event comes first. */
static Course follow(RolloutCause cause, RolloutPhase where, RolloutEvent event) {
        Course course = { 0 };
        bool has_happened = false;
        RolloutState state = rollout_state_begin(cause);
        while (state.phase != ROLLOUT_NONE) {
                RolloutEvent now = state.phase == where && !has_happened ? event : ROLLOUT_PASSED;
                has_happened |= state.phase == where;
                RolloutStep step = rollout_state_step(state, now);
                if (now == ROLLOUT_PASSED)
                        course.passed |= 1U << state.phase;
                if (step.actions & ROLLOUT_SWITCH)
                        course.passed_before_switch = course.passed;

                ck_assert_uint_eq(step.actions & course.actions, 0);
                ck_assert_int_eq((step.actions & REPORTS) != 0, step.state.phase == ROLLOUT_NONE);
                ck_assert_int_eq(step.state.cause, cause);
                course.actions |= step.actions;
                state = step.state;
        }
        return course;
}

static Course follow_numbered(int number) {
        return follow(number % ROLLOUT_CAUSES, number / ROLLOUT_CAUSES % ROLLOUT_PHASES,
                      number / ROLLOUT_CAUSES / ROLLOUT_PHASES);
}

enum {
        COURSES = ROLLOUT_CAUSES * ROLLOUT_PHASES * ROLLOUT_EVENTS,
};

START_TEST(only_what_is_checked_proved_and_recorded_goes_live) {
        static const unsigned needed = PHASE(CAPTURING) | PHASE(PROVING) | PHASE(PROVING_ALONE) |
                                       PHASE(INSPECTING) | PHASE(STAGING) | PHASE(COMMITTING);
        for (int i = 0; i < COURSES; i++) {
                Course course = follow_numbered(i);
                if (course.actions & ROLLOUT_SWITCH)
                        ck_assert_uint_eq(course.passed_before_switch & needed, needed);
                ck_assert_int_eq((course.actions & ROLLOUT_SWITCH) != 0,
                                 (course.passed & PHASE(COMMITTING)) != 0);
        }
}
END_TEST

START_TEST(a_candidate_is_either_switched_to_or_discarded_and_the_report_says_which) {
        for (int i = 0; i < COURSES; i++) {
                Course course = follow_numbered(i);
                bool is_live = course.actions & ROLLOUT_SWITCH;
                ck_assert_int_ne(is_live, (course.actions & ROLLOUT_DISCARD) != 0);
                ck_assert_int_eq(__builtin_popcount(course.actions & REPORTS), 1);
                ck_assert_int_eq(is_live,
                                 (course.actions & (ROLLOUT_REPORT_SUCCESS | ROLLOUT_REPORT_FLAW)) != 0);
                if (course.actions & ROLLOUT_REPORT_SUCCESS)
                        ck_assert(course.passed_before_switch & PHASE(SYNCING));
        }
}
END_TEST

static const struct {
        RolloutCause cause;
        bool migrates, moves_link, watches;
} causes[] = {
        { CAUSE_WAKE, false, false, false },
        { CAUSE_RELOAD, true, false, true },
        { CAUSE_DEPLOY, true, true, true },
        { CAUSE_ROLLBACK, false, true, true },
};

START_TEST(a_cause_has_its_own_phases) {
        unsigned passed = follow(causes[_i].cause, ROLLOUT_NONE, ROLLOUT_PASSED).passed;
        unsigned migrations = PHASE(MIGRATING) | PHASE(MIGRATING_ALONE);
        ck_assert_uint_eq(passed & migrations, causes[_i].migrates ? migrations : 0);
        ck_assert_int_eq((passed & PHASE(AWAITING_LINK)) != 0, causes[_i].moves_link);
        ck_assert_int_eq((passed & PHASE(WATCHING)) != 0, causes[_i].watches);
}
END_TEST

START_TEST(only_the_failure_of_what_is_on_disk_refuses_it) {
        RolloutCause cause = causes[_i].cause;
        ck_assert_int_eq((follow(cause, ROLLOUT_PROVING, ROLLOUT_FAILED).actions & ROLLOUT_REFUSE) != 0,
                         !causes[_i].moves_link);
        for (RolloutPhase phase = 0; phase < ROLLOUT_PHASES; phase++)
                ck_assert_uint_eq(
                        follow(cause, phase, ROLLOUT_STOP).actions & (ROLLOUT_REFUSE | ROLLOUT_UNSTAGE), 0);
}
END_TEST

START_TEST(without_a_candidate_no_event_does_anything) {
        RolloutStep step = rollout_state_step((RolloutState){ ROLLOUT_NONE, CAUSE_DEPLOY }, _i);
        ck_assert_int_eq(step.state.phase, ROLLOUT_NONE);
        ck_assert_uint_eq(step.actions, 0);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, only_what_is_checked_proved_and_recorded_goes_live);
        tcase_add_test(tests, a_candidate_is_either_switched_to_or_discarded_and_the_report_says_which);
        tcase_add_loop_test(tests, a_cause_has_its_own_phases, 0, ELEMENTS(causes));
        tcase_add_loop_test(tests, only_the_failure_of_what_is_on_disk_refuses_it, 0, ELEMENTS(causes));
        tcase_add_loop_test(tests, without_a_candidate_no_event_does_anything, 0, ROLLOUT_EVENTS);
}
