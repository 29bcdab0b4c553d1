/* Runs the tests of one file. */
#include <stdlib.h>

#include "unit.h"

enum {
        TEST_TIMEOUT_SECONDS = 60
};

int main(int argc, char **argv) {
        Suite *suite = suite_create(argv[0]);
        TCase *tests = tcase_create("unit");
        tcase_set_timeout(tests, TEST_TIMEOUT_SECONDS);
        add_tests(tests);
        suite_add_tcase(suite, tests);

        SRunner *runner = srunner_create(suite);
        srunner_run_all(runner, CK_ENV);
        int failed = srunner_ntests_failed(runner);
        srunner_free(runner);
        return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
