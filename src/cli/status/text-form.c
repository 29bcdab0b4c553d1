/* Surveys for a person: one service in full, or a table with a row for each. */
#include <inttypes.h>

#include "cli/common/terminal.h"
#include "cli/service/image.h"
#include "cli/status/forms.h"

enum {
        LABEL_WIDTH = 16,
        CELL_MAX = 96,
};

typedef struct Cell {
        char text[CELL_MAX];
} Cell;

/* An app can write every word of its service's status, so a cell escapes control characters. */
static PRINTF(1, 2) Cell cell(const char *format, ...) {
        Cell out;
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(out.text, sizeof(out.text), format, arguments);
        va_end(arguments);

        CLEANUP(buffer_release) Buffer printable = { 0 };
        buffer_append_printable(&printable, out.text, strlen(out.text));
        (void) snprintf(out.text, sizeof(out.text), "%s", buffer_data(&printable));
        return out;
}

static Style state_style(const char *state) {
        if (streq(state, "failed"))
                return STYLE_RED;
        if (streq(state, "serving") || streq(state, "running"))
                return STYLE_GREEN;
        return streq(state, "asleep") || streq(state, "napping") ? STYLE_PLAIN : STYLE_YELLOW;
}

/* The cells are empty where there is nothing to say. */
static Cell span_cell(Usec span) {
        return cell("%s", span == FOREVER ? "" : describe_span(span).text);
}

static Cell memory_cell(const Survey *survey) {
        bool known = survey->memory > 0 && survey->memory != MEMORY_UNKNOWN;
        return cell("%s", known ? describe_size(survey->memory).text : "");
}

/* A server takes its figures with it, but its last request came before its exit. */
static Cell last_request_cell(const Survey *survey) {
        if (survey->asleep_for != FOREVER)
                return cell("over %s ago", describe_span(survey->asleep_for).text);
        Usec span = survey->status.last_request;
        return span == FOREVER ? (Cell){ "" } : cell("%s ago", describe_span(span).text);
}

static void print_field(const char *label, const char *text) {
        if (!text || text[0] == '\0')
                return;
        printf("%*s: ", LABEL_WIDTH - 2, label);
        print_lines(stdout, LABEL_WIDTH, text);
}

static void print_heading(const char *kind, const char *name, const char *state) {
        printf("%s%s%s%s: %s%s%s\n", style(stdout, STYLE_BOLD), kind, cell("%s", name).text,
               style(stdout, STYLE_PLAIN), style(stdout, state_style(state)), cell("%s", state).text,
               style(stdout, STYLE_PLAIN));
}

static void print_app(const AppStatus *app) {
        putchar('\n');
        print_heading("app ", app->name, app->state);
        if (app->instances > 1)
                print_field("Processes", cell("%d and %" PRIu64 " more", app->pid, app->instances - 1).text);
        else if (app->pid > 0)
                print_field("Process", cell("%d", app->pid).text);
        if (app->requests + app->active + app->queued > 0)
                print_field("Requests",
                            cell("%" PRIu64 ", with %" PRIu64 " in progress and %" PRIu64 " queued",
                                 app->requests, app->active, app->queued)
                                    .text);
        if (app->starts + app->failures > 0)
                print_field("Starts", cell("%" PRIu64 ", with %" PRIu64 " failure%s", app->starts,
                                           app->failures, app->failures == 1 ? "" : "s")
                                              .text);
        if (app->naps > 0)
                print_field("Naps", cell("%" PRIu64 ", with up to %s written to swap", app->naps,
                                         describe_size(app->swap_written).text)
                                            .text);
        print_field("Cannot nap", app->nap_obstacle);
        print_field("Rests because", app->rests_because);
        print_field("Awake because", app->awake_because);
        print_field("Sleeps in", span_cell(app->sleeps_in).text);
        print_field("Last error", app->last_error);
}

void survey_print(const Survey *survey) {
        const Status *status = &survey->status;
        print_heading("", survey->name ? survey->name : "server", status->state);
        if (survey->partial)
                print_field("Process", cell("%d", status->pid).text);
        else if (survey_is_awake(survey)) {
                print_field("Process",
                            cell("%d, awake for %s", status->pid, describe_span(status->uptime).text).text);
                print_field("Generation", cell("%" PRIu64, status->generation).text);
                print_field("Requests", cell("%" PRIu64, status->requests).text);
                print_field("Connections", cell("%" PRIu64, status->connections).text);
        }
        print_field("Memory", memory_cell(survey).text);
        print_field("Last request", last_request_cell(survey).text);
        print_field("Awake because", status->awake_because);
        print_field("Sleeps in", span_cell(status->sleeps_in).text);
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *image = image_describe_release(&pool, survey->name, status->release);
        print_field(image ? "Image" : "Release", image ? image : status->release);
        print_field("Degraded", status->degraded);
        if (!status->degraded || !status->last_error || !streq(status->degraded, status->last_error))
                print_field("Last error", status->last_error);
        for (size_t i = 0; i < status->n_apps; i++)
                print_app(&status->apps[i]);
}

enum {
        COLUMN_NAME,
        COLUMN_STATE,
        COLUMN_MEMORY,
        COLUMN_LAST_REQUEST,
        COLUMN_SLEEPS_IN,
        COLUMN_AWAKE_BECAUSE,
        COLUMNS,
};

typedef struct Row {
        Cell cells[COLUMNS];
        Style state_style;
} Row;

static Row survey_row(const Survey *survey) {
        const Status *status = &survey->status;
        bool naps = streq(status->state, "serving") && status->awake_because &&
                    streq(status->awake_because, "nap");
        const char *state = naps ? "napping" : status->state;
        Row row = { .state_style = state_style(state) };
        row.cells[COLUMN_NAME] = cell("%s", survey->name);
        row.cells[COLUMN_STATE] = cell("%s%s", state, status->degraded ? ", degraded" : "");
        row.cells[COLUMN_MEMORY] = memory_cell(survey);
        row.cells[COLUMN_LAST_REQUEST] = last_request_cell(survey);
        row.cells[COLUMN_SLEEPS_IN] = span_cell(status->sleeps_in);
        row.cells[COLUMN_AWAKE_BECAUSE] = cell("%s", status->awake_because ? status->awake_because : "");
        for (size_t i = 0; i < status->n_apps; i++)
                if (status->apps[i].rests_because && (naps || streq(state, "asleep")) && !status->degraded)
                        row.cells[COLUMN_STATE] = cell("%s (%s)", state, status->apps[i].rests_because);
        for (size_t i = 0; i < status->n_apps; i++)
                if (streq(status->apps[i].state, "failed")) {
                        row.cells[COLUMN_STATE] = cell("%s (%s failed)", status->state, status->apps[i].name);
                        row.state_style = STYLE_RED;
                }
        return row;
}

static void print_row(const Row *row, const int *widths) {
        for (size_t i = 0; i < COLUMNS; i++) {
                const char *text = row->cells[i].text[0] ? row->cells[i].text : "-";
                if (i == COLUMNS - 1)
                        print_lines(stdout, 0, text);
                else
                        printf("%s%-*s%s  ",
                               style(stdout, i == COLUMN_STATE ? row->state_style : STYLE_PLAIN), widths[i],
                               text, style(stdout, STYLE_PLAIN));
        }
}

static void widen(int *widths, Row row) {
        for (size_t i = 0; i < COLUMNS; i++)
                widths[i] = MAX(widths[i], (int) strlen(row.cells[i].text));
}

void surveys_print_table(const Survey *surveys, size_t count) {
        static const Row heading = { .cells = { { "NAME" },
                                                { "STATE" },
                                                { "MEMORY" },
                                                { "LAST REQUEST" },
                                                { "SLEEPS IN" },
                                                { "AWAKE BECAUSE" } } };
        int widths[COLUMNS] = { 0 };
        widen(widths, heading);
        for (size_t i = 0; i < count; i++)
                widen(widths, survey_row(&surveys[i]));

        print_row(&heading, widths);
        for (size_t i = 0; i < count; i++) {
                Row row = survey_row(&surveys[i]);
                print_row(&row, widths);
        }
}
