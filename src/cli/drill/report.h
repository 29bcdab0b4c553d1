/* Judges a finished drill, and shows the result: on a terminal, as JSON, as JUnit XML or as a page. */
#pragma once

#include "base/value.h"
#include "cli/drill/options.h"
#include "cli/drill/record.h"

enum {
        REASONS_MAX = 5,
};

typedef enum Grade {
        GRADE_PASSED,
        GRADE_FAILED,       /* the server did harm */
        GRADE_INCONCLUSIVE, /* it did none, but the drill did not put it to the test as asked */
} Grade;

/* Everything that the reports show. It borrows the options and the record. */
typedef struct Verdict {
        const DrillOptions *options;
        const Record *record;
        Grade grade;
        char reasons[REASONS_MAX][ERROR_TEXT_MAX]; /* a sentence for each thing that stands against a pass */
        size_t n_reasons;
} Verdict;

void verdict_reach(Verdict *verdict, const DrillOptions *options, const Record *record);

/* Prints the summary or the JSON, and the reasons to stderr. Returns the status to exit with. */
int verdict_print(const Verdict *verdict);

void junit_report_write(const Verdict *verdict, Buffer *out);

/* One line on stderr that overwrites itself, if stderr is a terminal. */
void progress_show(const DrillOptions *options, Record *record, const char *activity);
void progress_erase(void);

/* What follows is the wording that all reports share. */

const char *grade_name(Grade grade);
const char *outcome_name(Outcome outcome);
const char *outcome_meaning(Outcome outcome);
const char *outcome_usual_cause(Outcome outcome);

ValueText format_latency(Usec span);    /* three digits at most: "0.42 ms", "38 ms", "1.25 s" */
ValueText format_count(uint64_t count); /* "12,345" */

static inline const char *plural(uint64_t count) {
        return count == 1 ? "" : "s";
}

/* How many slow transfers were held, or why none was. */
typedef struct HeldText {
        char text[5 * sizeof(ValueText)];
} HeldText;

HeldText describe_held(const Verdict *verdict);

/* Appends foreign text so that it stays text in HTML and XML, inside an element or a quoted attribute. */
void markup_append_text(Buffer *out, const char *text);

/* A logarithmic axis from SCALE_FLOOR to a power of ten. */
#define SCALE_FLOOR (MSEC / 10)
Usec scale_ceiling(Usec longest);
double scale_height(Usec latency, Usec ceiling); /* from 0 to 1 */
