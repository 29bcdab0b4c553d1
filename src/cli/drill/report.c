/* Judges a finished drill, and shows the result on a terminal, as JSON or as JUnit XML. */
#include "cli/drill/report.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "base/json.h"
#include "cli/common/terminal.h"

#define ERASE_LINE "\r\033[K"

enum {
        DEFAULT_WIDTH = 80,
        AXIS_WIDTH = 10,
        COLUMNS_MIN = 20,
        COLUMNS_MAX = 120,
        ROWS_PER_DECADE = 2,
        BLOCK_STEPS = 8,
};

/* Words and figures. */

static const struct {
        const char *name, *meaning, *cause;
} outcomes[N_OUTCOMES] = {
        [OUTCOME_ANSWERED] = { "answered", "the normal status, with a whole body", "" },
        [OUTCOME_REFUSED] = { "refused", "no connection could be made",
                              "The listener went away with the server, or its backlog is too small." },
        [OUTCOME_RESET] = { "reset", "a new connection was closed without an answer",
                            "The server left without serving the clients that it had accepted." },
        [OUTCOME_RESET_ON_REUSE] = { "reset-on-reuse", "a kept-alive connection was closed without notice",
                                     "The server closes idle connections. A proxy loses the POST that crosses "
                                     "such a close." },
        [OUTCOME_CUT] = { "cut", "the response stopped before its end",
                          "The server was ended in mid-request. Check its stop signal and stop timeout." },
        [OUTCOME_TIMEOUT] = { "timeout", "no whole response came in time",
                              "The old server hung, or the new one is slow to start." },
        [OUTCOME_STATUS] = { "status", "the status was not the normal one",
                             "A proxy's 502 stands for a request that the server refused, reset or cut." },
        [OUTCOME_MALFORMED] = { "malformed", "the response was not valid HTTP",
                                "Something else was written to the connection." },
        [OUTCOME_SLOW_UPLOAD] = { "slow-upload", "an upload in progress was not answered normally",
                                  "The server does not wait for requests that it is still reading." },
        [OUTCOME_SLOW_DOWNLOAD] = { "slow-download", "a download in progress did not reach its end",
                                    "The server does not wait for responses that it is still sending." },
};

const char *outcome_name(Outcome outcome) {
        return outcomes[outcome].name;
}

const char *outcome_meaning(Outcome outcome) {
        return outcomes[outcome].meaning;
}

const char *outcome_usual_cause(Outcome outcome) {
        return outcomes[outcome].cause;
}

const char *grade_name(Grade grade) {
        static const char *const names[] = {
                [GRADE_PASSED] = "passed",
                [GRADE_FAILED] = "failed",
                [GRADE_INCONCLUSIVE] = "inconclusive",
        };
        return names[grade];
}

ValueText format_latency(Usec span) {
        bool in_seconds = span >= SECOND;
        Usec unit = in_seconds ? SECOND : MSEC;
        int decimals = 2;
        for (Usec step = 10 * unit; decimals > 0 && span >= step; step *= 10)
                decimals--;
        double value = (double) span / (double) unit;

        char digits[32];
        int length = snprintf(digits, sizeof(digits), "%.*f", decimals, value);
        while (decimals > 0 && digits[length - 1] == '0')
                length--;
        if (digits[length - 1] == '.')
                length--;

        ValueText result;
        snprintf(result.text, sizeof(result.text), "%.*s %s", length, digits, in_seconds ? "s" : "ms");
        return result;
}

ValueText format_count(uint64_t count) {
        char digits[24];
        int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
        ValueText result = { 0 };
        char *next = result.text;
        for (int i = 0; i < length; i++) {
                if (i > 0 && (length - i) % 3 == 0)
                        *next++ = ',';
                *next++ = digits[i];
        }
        return result;
}

Usec scale_ceiling(Usec longest) {
        Usec ceiling = 10 * MSEC;
        while (ceiling < longest && ceiling < FOREVER / 10)
                ceiling *= 10;
        return ceiling;
}

/* The binary logarithm of a value of at least 1, a bit at a time, which spares lull loading libm at each
 * wake. */
static double logarithm(double value) {
        enum {
                FRACTION_BITS = 12
        };
        double result = 0;
        while (value >= 2) {
                value /= 2;
                result++;
        }
        for (int bit = 1; bit <= FRACTION_BITS; bit++) {
                value *= value;
                if (value >= 2) {
                        value /= 2;
                        result += 1.0 / (1 << bit);
                }
        }
        return result;
}

double scale_height(Usec latency, Usec ceiling) {
        const Usec floor = SCALE_FLOOR;
        latency = MIN(MAX(latency, floor), ceiling);
        return logarithm((double) latency / (double) floor) / logarithm((double) ceiling / (double) floor);
}

HeldText describe_held(const Verdict *verdict) {
        uint64_t uploads = verdict->record->held[PACE_SLOW_UPLOAD];
        uint64_t downloads = verdict->record->held[PACE_SLOW_DOWNLOAD];
        HeldText held = { "no slow transfers" };
        if (verdict->options->hold > 0)
                snprintf(held.text, sizeof(held.text),
                         "%s slow upload%s and %s slow download%s, for %s each%s", format_count(uploads).text,
                         plural(uploads), format_count(downloads).text, plural(downloads),
                         format_latency(verdict->options->hold).text,
                         downloads == 0 ? "; name a large file with --download" : "");
        return held;
}

void markup_append_text(Buffer *out, const char *text) {
        CLEANUP(buffer_release) Buffer printable = { 0 };
        while (*text) {
                size_t length = strcspn(text, "\n");
                buffer_append_printable(&printable, text, length);
                text += length;
                if (*text)
                        buffer_append_char(&printable, *text++);
        }
        out->failed |= printable.failed;

        for (const char *next = buffer_data(&printable); *next; next++) {
                /* XML has no way to write U+FFFE and U+FFFF. */
                if (after_prefix(next, "\xef\xbf\xbe") || after_prefix(next, "\xef\xbf\xbf")) {
                        buffer_printf(out, "\\xef\\xbf\\x%02x", (unsigned char) next[2]);
                        next += 2;
                } else if (strchr("&<>\"'\t\n", *next))
                        buffer_printf(out, "&#%d;", *next);
                else
                        buffer_append_char(out, *next);
        }
}

/* The verdict. */

/* The first reason sets the grade. */
PRINTF(3, 4) static void add_reason(Verdict *verdict, Grade grade, const char *format, ...) {
        assert(verdict->n_reasons < REASONS_MAX);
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
                add_reason(verdict, GRADE_FAILED, "%s of %s request%s failed",
                           format_count(tally->failed).text, format_count(tally->requests).text,
                           plural(tally->requests));
        if (record->failed_at_rest > 0 && record->n_cycles > 0)
                add_reason(verdict, GRADE_FAILED,
                           "%s failed before the first action, so the actions are not the only cause",
                           format_count(record->failed_at_rest).text);
        if (record->n_rebinds > 0)
                add_reason(
                        verdict, GRADE_FAILED,
                        "the socket's inode changed in %zu of %zu cycle%s: binding anew drops the clients that "
                        "wait; let a socket unit own the listener",
                        record->n_rebinds, record->n_cycles, plural(record->n_cycles));
        if (tally->longest > options->max_stall)
                add_reason(verdict, GRADE_FAILED, "a request stalled for %s, which is above --max-stall %s",
                           format_latency(tally->longest).text, format_span(options->max_stall).text);
        if (record->error.text[0] != '\0')
                add_reason(verdict, GRADE_INCONCLUSIVE, "%s", record->error.text);
}

/* On a terminal. */

static int terminal_width(FILE *stream) {
        struct winsize size;
        return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : DEFAULT_WIDTH;
}

void progress_show(const DrillOptions *options, Record *record, const char *activity) {
        if (!terminal_is_interactive(stderr))
                return;
        Tally tally = record_progress(record).tally;
        char line[256];
        snprintf(line, sizeof(line), "Cycle %zu of %zu: %s requests, %s failed, longest %s; %s",
                 record->n_cycles, options->cycles, format_count(tally.requests).text,
                 format_count(tally.failed).text, format_latency(tally.longest).text, activity);
        /* A line that wraps could not be overwritten. */
        fprintf(stderr, ERASE_LINE "%s%.*s%s", style(stderr, tally.failed > 0 ? STYLE_RED : STYLE_PLAIN),
                terminal_width(stderr) - 1, line, style(stderr, STYLE_PLAIN));
}

void progress_erase(void) {
        if (terminal_is_interactive(stderr))
                fputs(ERASE_LINE, stderr);
}

static void print_styled(Style wanted, const char *text) {
        printf("%s%s%s", style(stdout, wanted), text, style(stdout, STYLE_PLAIN));
}

/* Rows count from 0 at the bottom. */
static void print_chart_row(const Record *record, size_t n_columns, int row, int n_rows) {
        static const char *const blocks[BLOCK_STEPS + 1] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
        Usec ceiling = scale_ceiling(record->progress.tally.longest);
        for (size_t i = 0; i < n_columns; i++) {
                Tally tally = record_column(record, i, n_columns);
                int height = (int) (scale_height(tally.longest, ceiling) * n_rows * BLOCK_STEPS);
                height = MAX(height, tally.requests > 0 ? 1 : 0) - row * BLOCK_STEPS;
                const char *block = blocks[MIN(MAX(height, 0), BLOCK_STEPS)];
                if (tally.failed > 0)
                        print_styled(STYLE_RED, block);
                else
                        fputs(block, stdout);
        }
        putchar('\n');
}

static bool column_has_action(const Record *record, size_t column, size_t n_columns) {
        Usec span = record_slots(record) * record->slot_width;
        for (size_t i = 0; i < record->n_cycles; i++)
                if (record->cycles[i].started * n_columns / span == column)
                        return true;
        return false;
}

static void print_chart_marks(const Record *record, size_t n_columns) {
        printf("%*s└", AXIS_WIDTH - 1, "");
        for (size_t i = 0; i < n_columns; i++)
                if (column_has_action(record, i, n_columns))
                        print_styled(STYLE_YELLOW, "▲");
                else
                        fputs("─", stdout);
        putchar('\n');

        if (record->progress.tally.failed > 0) {
                printf("%*s  ", AXIS_WIDTH - 2, "failed");
                for (size_t i = 0; i < n_columns; i++)
                        print_styled(STYLE_RED, record_column(record, i, n_columns).failed > 0 ? "x" : " ");
                putchar('\n');
        }
        printf("%*s0 s%*s\n", AXIS_WIDTH, "", (int) (n_columns - strlen("0 s")),
               format_latency(record->duration).text);
}

static void print_chart(const Record *record) {
        size_t n_columns = MIN(MAX(terminal_width(stdout) - AXIS_WIDTH - 1, COLUMNS_MIN), COLUMNS_MAX);
        Usec label = scale_ceiling(record->progress.tally.longest);
        int n_rows = 0;
        for (Usec latency = label; latency > SCALE_FLOOR; latency /= 10)
                n_rows += ROWS_PER_DECADE;

        printf("Longest wait over time, with %s▲%s at each action\n", style(stdout, STYLE_YELLOW),
               style(stdout, STYLE_PLAIN));
        for (int row = n_rows - 1; row >= 0; row--) {
                if ((row + 1) % ROWS_PER_DECADE == 0) {
                        printf("%*s ┬", AXIS_WIDTH - 2, format_latency(label).text);
                        label /= 10;
                } else
                        printf("%*s│", AXIS_WIDTH - 1, "");
                print_chart_row(record, n_columns, row, n_rows);
        }
        print_chart_marks(record, n_columns);
}

static void print_figures(const Verdict *verdict) {
        const Record *record = verdict->record;
        const Tally *tally = &record->progress.tally;
        printf("  Cycles    %zu of %zu\n", record->n_completed, verdict->options->cycles);
        if (record->n_completed > 0) {
                printf("  Evidence  ");
                print_lines(stdout, 0, record->cycles[record->n_completed - 1].evidence);
        }
        printf("  Socket    %s\n", record->n_rebinds > 0 ? "bound anew: its inode changed" : "unchanged");
        printf("  Requests  %s, of which %s on reused connections; normal status %d\n",
               format_count(tally->requests).text, format_count(record->reused).text,
               record->progress.normal_status);
        printf("  Latency   median %s, 99th percentile %s, longest stall %s\n",
               format_latency(record_percentile(record, 50)).text,
               format_latency(record_percentile(record, 99)).text, format_latency(tally->longest).text);
        printf("  Held      %s\n", describe_held(verdict).text);
        printf("  Failed    %s\n", format_count(tally->failed).text);
        for (Outcome outcome = OUTCOME_ANSWERED + 1; outcome < N_OUTCOMES; outcome++)
                if (record->outcomes[outcome] > 0)
                        printf("%*s%s%s %s%s: %s\n", AXIS_WIDTH + 2, "", style(stdout, STYLE_RED),
                               format_count(record->outcomes[outcome]).text, outcome_name(outcome),
                               style(stdout, STYLE_PLAIN), outcome_meaning(outcome));
        if (record->n_failures > 0) {
                printf("  First     in cycle %zu, ", record->failures[0].cycle);
                print_lines(stdout, 0, record->failures[0].detail);
        }
}

static void summary_print(const Verdict *verdict) {
        static const Style styles[] = {
                [GRADE_PASSED] = STYLE_GREEN,
                [GRADE_FAILED] = STYLE_RED,
                [GRADE_INCONCLUSIVE] = STYLE_YELLOW,
        };
        print_chart(verdict->record);
        putchar('\n');
        print_figures(verdict);
        printf("  Verdict   ");
        print_styled(styles[verdict->grade], grade_name(verdict->grade));
        putchar('\n');
}

/* As JSON. */

static void write_milliseconds(Json *json, const char *key, Usec span) {
        json_real(json, key, (double) span / (double) MSEC);
}

static void write_tally(Json *json, const Tally *tally) {
        json_number(json, "requests", tally->requests);
        json_number(json, "failed", tally->failed);
        write_milliseconds(json, "longest_stall_ms", tally->longest);
}

static void write_status(Json *json, const char *key, int status) {
        if (status == 0)
                json_null(json, key);
        else
                json_number(json, key, (uint64_t) status);
}

static void write_failures(Json *json, const Record *record) {
        json_begin_object(json, "failed_by_kind");
        for (Outcome outcome = OUTCOME_ANSWERED + 1; outcome < N_OUTCOMES; outcome++)
                json_number(json, outcome_name(outcome), record->outcomes[outcome]);
        json_end_object(json);

        json_begin_array(json, "failures");
        for (size_t i = 0; i < record->n_failures; i++) {
                const Result *failure = &record->failures[i];
                json_begin_object(json, NULL);
                json_string(json, "kind", outcome_name(failure->outcome));
                json_number(json, "cycle", failure->cycle);
                write_milliseconds(json, "at_ms", failure->started);
                json_boolean(json, "reused", failure->reused);
                write_status(json, "status", failure->status);
                json_string(json, "detail", failure->detail);
                json_end_object(json);
        }
        json_end_array(json);
}

static void write_actions(Json *json, const Record *record) {
        json_begin_array(json, "actions");
        for (size_t i = 0; i < record->n_cycles; i++) {
                const Cycle *cycle = &record->cycles[i];
                json_begin_object(json, NULL);
                write_milliseconds(json, "at_ms", cycle->started);
                write_milliseconds(json, "duration_ms", cycle->duration);
                json_string(json, "evidence", cycle->evidence[0] ? cycle->evidence : NULL);
                write_tally(json, &cycle->tally);
                json_end_object(json);
        }
        json_end_array(json);
}

static void json_report_write(const Verdict *verdict, Buffer *out) {
        const Record *record = verdict->record;
        Json json = { .out = out };
        json_begin_object(&json, NULL);
        json_string(&json, "verdict", grade_name(verdict->grade));
        json_begin_array(&json, "reasons");
        for (size_t i = 0; i < verdict->n_reasons; i++)
                json_string(&json, NULL, verdict->reasons[i]);
        json_end_array(&json);

        json_string(&json, "action", action_name(verdict->options->action));
        json_number(&json, "cycles", record->n_completed);
        write_tally(&json, &record->progress.tally);
        write_milliseconds(&json, "median_ms", record_percentile(record, 50));
        write_milliseconds(&json, "p99_ms", record_percentile(record, 99));
        write_milliseconds(&json, "first_request_ms", record->first_latency);
        write_milliseconds(&json, "duration_ms", record->duration);
        json_number(&json, "reused_requests", record->reused);
        json_number(&json, "held_uploads", record->held[PACE_SLOW_UPLOAD]);
        json_number(&json, "held_downloads", record->held[PACE_SLOW_DOWNLOAD]);
        write_status(&json, "normal_status", record->progress.normal_status);
        json_boolean(&json, "socket_inode_changed", record->n_rebinds > 0);
        write_failures(&json, record);
        write_actions(&json, record);
        json_end_object(&json);
        buffer_append_char(out, '\n');
}

int verdict_print(const Verdict *verdict) {
        int status = verdict->grade == GRADE_PASSED ? EXIT_SUCCESS : EXIT_FAILURE;
        if (verdict->options->json) {
                CLEANUP(buffer_release) Buffer text = { 0 };
                json_report_write(verdict, &text);
                status |= print_buffer(&text);
        } else if (verdict->record->n_cycles > 0)
                summary_print(verdict);

        (void) fflush(stdout);
        for (size_t i = 0; i < verdict->n_reasons; i++)
                report_failure("%s", verdict->reasons[i]);
        return status;
}

/* As JUnit XML: a test case for each cycle, and one for the verdict. Inconclusive is an error, because CI
 * would take a skip for a pass. */

typedef struct Junit {
        const Verdict *verdict;
        Buffer cases;
        size_t counts[GRADE_INCONCLUSIVE + 1];
} Junit;

static double seconds(Usec span) {
        return (double) span / (double) SECOND;
}

/* `lines` says what went wrong, or for a pass what was seen. Its first line is the message. */
static void junit_add_case(Junit *junit, const char *name, Usec duration, Grade grade, const Buffer *lines) {
        static const char *const elements[] = {
                [GRADE_PASSED] = "system-out",
                [GRADE_FAILED] = "failure",
                [GRADE_INCONCLUSIVE] = "error",
        };
        Buffer *out = &junit->cases;
        junit->counts[grade]++;
        out->failed |= lines->failed;

        buffer_append_text(out, "<testcase classname=\"lull drill ");
        markup_append_text(out, drill_target_name(junit->verdict->options));
        buffer_printf(out, "\" name=\"%s\" time=\"%.3f\"><%s", name, seconds(duration), elements[grade]);
        if (grade != GRADE_PASSED) {
                CLEANUP(buffer_release) Buffer message = { 0 };
                buffer_append(&message, buffer_data(lines), strcspn(buffer_data(lines), "\n"));
                buffer_printf(out, " type=\"%s\" message=\"", grade_name(grade));
                markup_append_text(out, buffer_data(&message));
                buffer_append_char(out, '"');
        }
        buffer_append_char(out, '>');
        markup_append_text(out, buffer_data(lines));
        buffer_printf(out, "</%s></testcase>\n", elements[grade]);
}

static void append_failures_of_cycle(const Record *record, size_t number, Buffer *lines) {
        for (const Result *failure = record->failures; failure < record->failures + record->n_failures;
             failure++)
                if (failure->cycle == number)
                        buffer_printf(lines, "%s: %s\n", outcome_name(failure->outcome), failure->detail);
}

static void junit_add_cycle(Junit *junit, size_t number) {
        const Record *record = junit->verdict->record;
        const Cycle *cycle = &record->cycles[number - 1];
        const Tally *tally = &cycle->tally;
        CLEANUP(buffer_release) Buffer lines = { 0 };
        if (tally->failed > 0)
                buffer_printf(&lines, "%s of %s requests failed\n", format_count(tally->failed).text,
                              format_count(tally->requests).text);
        append_failures_of_cycle(record, number, &lines);
        if (cycle->rebound)
                buffer_append_text(&lines, "the socket was bound anew\n");
        if (tally->longest > junit->verdict->options->max_stall)
                buffer_printf(&lines, "a request stalled for %s\n", format_latency(tally->longest).text);

        Grade grade = GRADE_PASSED;
        if (buffer_size(&lines) > 0)
                grade = GRADE_FAILED;
        else if (!cycle->complete)
                grade = GRADE_INCONCLUSIVE;
        if (!cycle->complete)
                buffer_printf(&lines, "%s\n", record->error.text);
        if (cycle->evidence[0])
                buffer_printf(&lines, "evidence: %s\n", cycle->evidence);

        char name[32];
        snprintf(name, sizeof(name), "cycle %zu", number);
        junit_add_case(junit, name, cycle->duration, grade, &lines);
}

static void junit_add_verdict(Junit *junit) {
        const Verdict *verdict = junit->verdict;
        const Tally *tally = &verdict->record->progress.tally;
        CLEANUP(buffer_release) Buffer lines = { 0 };
        for (size_t i = 0; i < verdict->n_reasons; i++)
                buffer_printf(&lines, "%s\n", verdict->reasons[i]);
        append_failures_of_cycle(verdict->record, 0, &lines);
        buffer_printf(&lines, "%zu of %zu cycles, %s requests, longest stall %s\nheld: %s\n",
                      verdict->record->n_completed, verdict->options->cycles,
                      format_count(tally->requests).text, format_latency(tally->longest).text,
                      describe_held(verdict).text);
        junit_add_case(junit, "verdict", 0, verdict->grade, &lines);
}

void junit_report_write(const Verdict *verdict, Buffer *out) {
        const Record *record = verdict->record;
        Junit junit = { .verdict = verdict };
        for (size_t number = 1; number <= record->n_cycles; number++)
                junit_add_cycle(&junit, number);
        junit_add_verdict(&junit);

        buffer_printf(
                out,
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
                "<testsuite name=\"lull drill\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"0\" "
                "time=\"%.3f\">\n%s</testsuite>\n</testsuites>\n",
                record->n_cycles + 1, junit.counts[GRADE_FAILED], junit.counts[GRADE_INCONCLUSIVE],
                seconds(record->duration), buffer_data(&junit.cases));
        out->failed |= junit.cases.failed;
        buffer_release(&junit.cases);
}
