/* `lull history` for a person. */
#include <inttypes.h>
#include <time.h>

#include "cli/common/terminal.h"
#include "cli/history/forms.h"

enum {
        LATEST = 5,
        SHOWN_MAX = 72, /* bytes of a stranger's text */
};

static void append_foreign(Buffer *out, const char *text, const char *if_empty) {
        size_t length = strlen(text);
        buffer_append_printable(out, text, MIN(length, SHOWN_MAX));
        buffer_append_text(out, length > SHOWN_MAX ? "..." : "");
        buffer_append_text(out, length == 0 ? if_empty : "");
}

static double share_of(const History *history, Activity activity) {
        return 100.0 * (double) history->spent[activity] / (double) MAX(history->until - history->since, 1);
}

static void write_summary(const HistoryReport *report, Buffer *out) {
        static const char *const origins[] = {
                [WAKE_COLD] = "from cold", [WAKE_NAP] = "from a nap", [WAKE_SERVER] = "of lull alone"
        };
        const History *history = &report->history;
        Usec span = history->until - history->since;
        buffer_printf(out, "%s: %zu wake%s in the last %s", report->name, history->n_wakes,
                      history->n_wakes == 1 ? "" : "s", describe_span(span).text);
        if (span >= DAY)
                buffer_printf(out, ", %.1f a day\n", history_wakes_a_day(history));
        else
                buffer_append_text(out, ", which is less than a day\n");

        buffer_printf(out, "asleep %.0f%% of the time", share_of(history, ACTIVITY_ASLEEP));
        if (history->spent[ACTIVITY_NAPPING] > 0)
                buffer_printf(out, ", napping %.0f%%", share_of(history, ACTIVITY_NAPPING));
        buffer_printf(out, ", awake %.0f%%\n", share_of(history, ACTIVITY_AWAKE));
        if (history->early_rests > 0)
                buffer_printf(out, "rested early %zu time%s, because memory was short\n",
                              history->early_rests, history->early_rests == 1 ? "" : "s");

        for (WakeKind kind = 0; kind < WAKE_KINDS; kind++) {
                size_t count = history_count(history, kind);
                Usec median = history_median(history, kind);
                if (count > 0 && median != FOREVER)
                        buffer_printf(out, "%zu %s, typically in %s\n", count, origins[kind],
                                      describe_span(median).text);
                else if (count > 0)
                        buffer_printf(out, "%zu %s, never answered\n", count, origins[kind]);
        }
}

static void write_causes(const Causes *causes, Buffer *out) {
        buffer_printf(out, "\n%sWAKES  CAUSE%s\n", style(stdout, STYLE_BOLD), style(stdout, STYLE_PLAIN));
        for (const Cause *cause = causes->items; cause < causes->items + causes->count; cause++) {
                buffer_printf(out, "%5zu  %-8s ", cause->count, cause_kind_names[cause->kind]);
                append_foreign(out, cause->subject, "(no agent)");
                if (cause->is_stopped)
                        buffer_append_text(out, "  (the config now stops it)");
                if (cause->is_spared)
                        buffer_append_text(out, "  (no line: it could stop a visitor or a webhook)");
                buffer_append_char(out, '\n');
        }
}

static void write_latest(const History *history, Buffer *out) {
        buffer_printf(out, "\n%s%-19s  %-9s  REQUEST%s\n", style(stdout, STYLE_BOLD), "LATEST", "TOOK",
                      style(stdout, STYLE_PLAIN));
        tzset();
        for (size_t i = history->n_wakes - MIN(history->n_wakes, LATEST); i < history->n_wakes; i++) {
                const Wake *wake = &history->wakes[i];
                time_t seconds = (time_t) (wake->at / SECOND);
                struct tm parts = { 0 };
                char when[64] = "";
                if (localtime_r(&seconds, &parts))
                        (void) strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S", &parts);
                buffer_printf(out, "%-19s  %-9s  ", when,
                              wake->answered ? describe_span(wake->took).text : "no answer");
                append_foreign(out, wake->method, "-");
                buffer_append_char(out, ' ');
                append_foreign(out, wake->path, "-");
                buffer_append_text(out, " from ");
                append_foreign(out, wake->from, "-");
                buffer_append_text(out, ", ");
                append_foreign(out, wake->agent, "no agent");
                buffer_append_char(out, '\n');
        }
}

static void write_advice(const HistoryReport *report, Buffer *out) {
        CLEANUP(buffer_release) Buffer config = { 0 };
        causes_write_config(&report->causes, &config);
        out->failed |= config.failed;
        if (buffer_size(&config) == 0)
                return;
        buffer_append_text(out, "\n# To stop them, add these lines to ");
        buffer_append_printable(out, report->config_path, strlen(report->config_path));
        buffer_printf(out,
                      " and run `lull reload %s%s`.\n"
                      "# Leave out whoever must get through: the others get 503 while the app sleeps.\n%s",
                      report->user ? "--user " : "", report->name, buffer_data(&config));
}

void history_write_text(const HistoryReport *report, Buffer *out) {
        const History *history = &report->history;
        if (history->n_dropped > 0)
                buffer_printf(out,
                              "Some wakes may be missing: journald has dropped %" PRIu64
                              " of the service's entries.\n",
                              history->n_dropped);
        if (history->since == history->until) {
                buffer_printf(out, "%s: the journal has no wake yet\n", report->name);
                return;
        }
        write_summary(report, out);
        if (history->n_wakes == 0)
                return;
        write_causes(&report->causes, out);
        write_latest(history, out);
        write_advice(report, out);
}
