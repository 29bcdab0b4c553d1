/* Which output counts as the sign of workers that die in a loop. */
#include "apps/crash-loop.h"
#include "unit.h"

#define THRICE(text) text text text

static const struct {
        const char *lines;
        bool is_sign;
} outputs[] = {
        { "", false },
        { THRICE("Traceback (most recent call last):\n  app.py\nImportError: shop\n"), true },
        { "[9] Booting worker with pid: 10\n[9] Booting worker with pid: 11\n[9] Booting worker with pid: 1200\n",
          true },
        { "[7] ! Unable to start worker\n" THRICE("config.ru:3: cannot load such file (LoadError)\n"), true },
        { THRICE("waiting for the database\n"), false },
        { "compiled chunk 1\ncompiled chunk 2\ncompiled chunk 3\ncompiled chunk 4\n", false },
        { "error in a.css\nerror in b.css\nerror in c.css\n", false },
        { "error: once\nerror: once\nfine\n", false },
};

START_TEST(only_a_repeated_complaint_is_a_sign) {
        ck_assert(output_repeats_trouble(outputs[_i].lines) == outputs[_i].is_sign);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, only_a_repeated_complaint_is_a_sign, 0, ELEMENTS(outputs));
}
