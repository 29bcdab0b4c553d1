/* Judges a finished drill. */
#pragma once

#include "base/buffer.h"
#include "cli/drill/options.h"
#include "cli/drill/record.h"

typedef enum Grade {
        GRADE_PASSED,
        GRADE_FAILED,       /* the server did harm */
        GRADE_INCONCLUSIVE, /* it did none, but the drill did not put it to the test as asked */
} Grade;

const char *grade_name(Grade grade);

/* Everything that the three forms of output show. It borrows the options and the record. */
typedef struct Verdict {
        const DrillOptions *options;
        const Record *record;
        Grade grade;
        char reasons[5][ERROR_TEXT_MAX]; /* one sentence for each thing that stands against a pass */
        size_t n_reasons;
} Verdict;

void verdict_reach(Verdict *verdict, const DrillOptions *options, const Record *record);
