/* Turns a drill's record into a grade and the reasons for it. */
#include "cli/drill/verdict.h"

#include <stdio.h>

#include "cli/drill/figures.h"

const char *grade_name(Grade grade) {
        static const char *const names[] = {
                [GRADE_PASSED] = "passed",
                [GRADE_FAILED] = "failed",
                [GRADE_INCONCLUSIVE] = "inconclusive",
        };
        return names[grade];
}

/* The first objection sets the grade. */
PRINTF(3, 4) static void object(Verdict *verdict, Grade grade, const char *format, ...) {
        if (verdict->n_reasons == 0)
                verdict->grade = grade;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(verdict->reasons[verdict->n_reasons++], sizeof(verdict->reasons[0]), format, arguments);
        va_end(arguments);
}

void verdict_reach(Verdict *verdict, const DrillOptions *options, const Record *record) {
        *verdict = (Verdict){ .options = options, .record = record, .grade = GRADE_PASSED };
        const Tally *tally = &record->progress.tally;

        if (tally->failed > 0)
                object(verdict, GRADE_FAILED, "%s of %s request%s failed", format_count(tally->failed).text,
                       format_count(tally->requests).text, plural(tally->requests));
        if (record->failed_at_rest > 0 && record->n_cycles > 0)
                object(verdict, GRADE_FAILED,
                       "%s failed before the first action, so the actions are not the only cause",
                       format_count(record->failed_at_rest).text);
        if (record->n_rebinds > 0)
                object(verdict, GRADE_FAILED,
                       "the socket's inode changed in %zu of %zu cycle%s: binding anew drops the clients that "
                       "wait; let a socket unit own the listener",
                       record->n_rebinds, record->n_cycles, plural(record->n_cycles));
        if (tally->longest > options->max_stall)
                object(verdict, GRADE_FAILED, "a request stalled for %s, which is above --max-stall %s",
                       format_latency(tally->longest).text, format_span(options->max_stall).text);
        if (record->error.text[0] != '\0')
                object(verdict, GRADE_INCONCLUSIVE, "%s", record->error.text);
}
