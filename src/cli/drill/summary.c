/* Shows a drill on a terminal: its progress, then a latency timeline and the figures. */
#include <sys/ioctl.h>

#include "cli/common/terminal.h"
#include "cli/drill/figures.h"
#include "cli/drill/output.h"

#define ERASE_LINE "\r\033[K"

enum {
        DEFAULT_WIDTH = 80,
        AXIS_WIDTH = 10,
        COLUMNS_MIN = 20,
        COLUMNS_MAX = 120,
        ROWS_PER_DECADE = 2,
        BLOCK_STEPS = 8,
};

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

void summary_print(const Verdict *verdict) {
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
