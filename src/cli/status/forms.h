/* The two forms of `lull status`'s output. Each ends in a newline. */
#pragma once

#include "cli/service/state.h"

void survey_print(const Survey *survey);
void surveys_print_table(const Survey *surveys, size_t count);
void survey_write_json(const Survey *survey, Buffer *out);
void surveys_write_json(const Survey *surveys, size_t count, Buffer *out);
