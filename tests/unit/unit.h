/* What a file of unit tests provides to main.c. */
#pragma once

#include <check.h>

/* Adds the file's tests to the one case that its program runs. */
void add_tests(TCase *tests);
