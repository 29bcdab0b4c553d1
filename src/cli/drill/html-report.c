/* Writes a drill's report as one HTML page with an SVG chart. */
#include "cli/drill/html-report.h"

#include <stdio.h>
#include <time.h>

#include "proto/fields.h"

enum {
        CHART_WIDTH = 920,
        CHART_HEIGHT = 290,
        PLOT_LEFT = 68,
        PLOT_TOP = 24,
        PLOT_WIDTH = CHART_WIDTH - PLOT_LEFT - 18,
        PLOT_HEIGHT = CHART_HEIGHT - PLOT_TOP - 28,
        PLOT_BOTTOM = PLOT_TOP + PLOT_HEIGHT,
        COLUMNS_MAX = 280,
        TIME_TICKS_MAX = 10,
        NUMBERED_ACTIONS_MAX = 25,
        CLEAN_CYCLE_ROWS_MAX = 20,
        CYCLE_ROWS_MAX = 100,
        FAILURE_ROWS_MAX = 10,
};

static const char style[] =
        ":root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1b2129;--soft:#5a6573;--line:#e0e4ea;"
        "--bar:#8db4e6;--mean:#2563b5;--action:#a86400;--passed:#17743a;--failed:#c4262e;--inconclusive:#946000}\n"
        "@media(prefers-color-scheme:dark){:root{--page:#11151a;--card:#1a2028;--ink:#e5e9ef;--soft:#98a3b1;"
        "--line:#2d3641;--bar:#3a6399;--mean:#8bbcff;--action:#e8ad4a;--passed:#56cf82;--failed:#ff7479;"
        "--inconclusive:#e8ad4a}}\n"
        "*{box-sizing:border-box}\n"
        "body{margin:0 auto;max-width:1000px;padding:36px 20px;background:var(--page);color:var(--ink);"
        "font:15px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}\n"
        "h1{margin:2px 0 6px;font-size:30px;line-height:1.2}h1::first-letter{text-transform:uppercase}\n"
        "h2{margin:0 0 10px;font-size:16px}p{margin:0}header ul{margin:0;padding-left:20px}li{white-space:pre-wrap}\n"
        "code{font:13px ui-monospace,monospace}.soft,th,dt{color:var(--soft)}\n"
        ".passed{color:var(--passed)}.failed{color:var(--failed)}.inconclusive{color:var(--inconclusive)}\n"
        "section,.figures div{background:var(--card);border:1px solid var(--line);border-radius:8px;"
        "padding:14px 18px}section{margin-top:14px;overflow-x:auto}\n"
        ".figures{display:grid;grid-template-columns:repeat(auto-fit,minmax(140px,1fr));gap:10px;"
        "margin:22px 0 0}dt{font-size:13px}dd{margin:0}.figures dd{font-size:22px;font-weight:600;white-space:nowrap}\n"
        ".setup{display:grid;grid-template-columns:max-content 1fr;gap:4px 24px;margin:0;align-items:baseline}\n"
        "table{width:100%;min-width:620px;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}\n"
        "th{font-size:13px;font-weight:400}td,th{padding:5px 22px 5px 0;text-align:left;vertical-align:top;"
        "white-space:nowrap}td{border-top:1px solid var(--line)}td:last-child{white-space:normal;width:100%;min-width:260px}\n"
        ".number{text-align:right}table+p{margin-top:8px;font-size:13px}\n"
        "svg{display:block;width:100%}text{fill:var(--soft);font-size:12px}@media(max-width:640px){text{font-size:16px}}\n"
        ".grid{stroke:var(--line)}.bar{fill:var(--bar);color:var(--bar)}.mean{fill:var(--mean);color:var(--mean)}"
        "rect.failed{fill:var(--failed)}.action{fill:var(--action);color:var(--action)}rect.action{opacity:.2}"
        ".limit{stroke:var(--failed);stroke-dasharray:5 4}\n"
        ".legend{display:flex;flex-wrap:wrap;gap:0 16px;font-size:13px;color:var(--soft)}"
        ".legend i{display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:2px;"
        "background:currentColor}"
        ".legend .action{opacity:.45}.legend .limit{width:18px;height:4px;border-top:2px dashed var(--failed);"
        "border-radius:0;background:none}\n";

static void append_element(Buffer *out, const char *opening, const char *text, const char *closing) {
        buffer_append_text(out, opening);
        markup_append_text(out, text);
        buffer_append_text(out, closing);
}

static void write_header(const Verdict *verdict, Buffer *out) {
        const DrillOptions *options = verdict->options;
        const char *target = drill_target_name(options);
        const char *grade = grade_name(verdict->grade);

        buffer_printf(out,
                      "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                      "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                      "<meta http-equiv=\"Content-Security-Policy\" "
                      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                      "<style>\n%s</style>\n<title>lull drill %s: ",
                      style, grade);
        append_element(out, "", target, "</title>\n");
        append_element(out, "<header><p class=\"soft\">lull drill of <code>", target, "</code></p>\n");
        buffer_printf(out, "<h1 class=\"%s\">%s</h1>\n", grade, grade);
        if (verdict->grade == GRADE_PASSED)
                buffer_printf(out, "<p>Every request was answered, across %zu action%s.</p>", options->cycles,
                              plural(options->cycles));
        buffer_append_text(out, "<ul>");
        for (size_t i = 0; i < verdict->n_reasons; i++)
                append_element(out, "<li>", verdict->reasons[i], "</li>");
        buffer_append_text(out, "</ul></header>\n");
}

static void write_figure(const char *label, ValueText value, bool bad, Buffer *out) {
        buffer_printf(out, "<div><dt>%s</dt><dd%s>%s</dd></div>\n", label, bad ? " class=\"failed\"" : "",
                      value.text);
}

static void write_figures(const Verdict *verdict, Buffer *out) {
        const Record *record = verdict->record;
        const Tally *tally = &record->progress.tally;
        ValueText cycles;
        snprintf(cycles.text, sizeof(cycles.text), "%zu of %zu", record->n_completed,
                 verdict->options->cycles);

        buffer_append_text(out, "<dl class=\"figures\">\n");
        write_figure("Cycles", cycles, record->n_completed < verdict->options->cycles, out);
        write_figure("Requests", format_count(tally->requests), false, out);
        write_figure("Failed", format_count(tally->failed), tally->failed > 0, out);
        write_figure("Median", format_latency(record_percentile(record, 50)), false, out);
        write_figure("99th percentile", format_latency(record_percentile(record, 99)), false, out);
        write_figure("Longest stall", format_latency(tally->longest),
                     tally->longest > verdict->options->max_stall, out);
        buffer_append_text(out, "</dl>\n");
}

static double chart_x(const Record *record, Usec time) {
        return PLOT_LEFT + PLOT_WIDTH * (double) time / (double) (record_slots(record) * record->slot_width);
}

static double chart_y(Usec latency, Usec ceiling) {
        return PLOT_BOTTOM - PLOT_HEIGHT * scale_height(latency, ceiling);
}

static void write_rule(const char *class, double y, Buffer *out) {
        buffer_printf(out, "<path class=\"%s\" d=\"M%d %.1fh%d\"/>\n", class, PLOT_LEFT, y, PLOT_WIDTH);
}

/* The smallest step of 1, 2 or 5 times a power of ten that needs few enough labels. */
static Usec time_step(Usec duration) {
        static const Usec factors[] = { 1, 2, 5 };
        for (Usec power = MSEC;; power *= 10)
                for (size_t i = 0; i < ELEMENTS(factors); i++)
                        if (duration / (factors[i] * power) < TIME_TICKS_MAX)
                                return factors[i] * power;
}

static void write_axes(const Record *record, Usec ceiling, Buffer *out) {
        for (Usec latency = SCALE_FLOOR; latency <= ceiling; latency *= 10) {
                double y = chart_y(latency, ceiling);
                write_rule("grid", y, out);
                buffer_printf(out, "<text x=\"%d\" y=\"%.1f\" dy=\"4\" text-anchor=\"end\">%s</text>\n",
                              PLOT_LEFT - 8, y, format_latency(latency).text);
        }
        Usec step = time_step(record->duration);
        for (Usec time = 0; time <= record->duration; time += step)
                buffer_printf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g s</text>\n",
                              chart_x(record, time), PLOT_BOTTOM + 19, (double) time / (double) SECOND);
}

static void write_actions(const Record *record, Buffer *out) {
        size_t numbered_every = (record->n_cycles + NUMBERED_ACTIONS_MAX - 1) / NUMBERED_ACTIONS_MAX;
        for (size_t i = 0; i < record->n_cycles; i++) {
                const Cycle *cycle = &record->cycles[i];
                double x = chart_x(record, cycle->started);
                double width = chart_x(record, cycle->started + cycle->duration) - x;
                buffer_printf(out,
                              "<rect class=\"action\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n",
                              x, PLOT_TOP, MAX(width, 1.5), PLOT_HEIGHT);
                if ((i + 1) % numbered_every == 0)
                        buffer_printf(
                                out,
                                "<text class=\"action\" x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%zu</text>\n",
                                x + width / 2, PLOT_TOP - 7, i + 1);
        }
}

static void write_bar(const char *class, double x, double width, double top, Buffer *out) {
        top = MIN(top, PLOT_BOTTOM - 2.0);
        buffer_printf(out, "<rect class=\"%s\" x=\"%.2f\" y=\"%.1f\" width=\"%.2f\" height=\"%.1f\"/>", class,
                      x, top, width, PLOT_BOTTOM - top);
}

static void write_columns(const Record *record, Usec ceiling, Buffer *out) {
        size_t n_columns = MIN(record_slots(record), (size_t) COLUMNS_MAX);
        double width = (double) PLOT_WIDTH / (double) n_columns;
        for (size_t i = 0; i < n_columns; i++) {
                Tally tally = record_column(record, i, n_columns);
                if (tally.requests == 0)
                        continue;
                double x = PLOT_LEFT + (double) i * width;
                Usec mean = tally.total / tally.requests;
                buffer_printf(out, "<g><title>%s sent, %s failed; mean %s, longest %s</title>",
                              format_count(tally.requests).text, format_count(tally.failed).text,
                              format_latency(mean).text, format_latency(tally.longest).text);
                write_bar(tally.failed > 0 ? "failed" : "bar", x, width * 0.8,
                          chart_y(tally.longest, ceiling), out);
                if (tally.failed == 0)
                        write_bar("mean", x, width * 0.8, chart_y(mean, ceiling), out);
                else /* a quick failure has a short bar, and must be seen all the same */
                        buffer_printf(
                                out,
                                "<rect class=\"failed\" x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"5\"/>", x,
                                PLOT_TOP, width);
                buffer_append_text(out, "</g>\n");
        }
}

static void write_chart(const Verdict *verdict, Buffer *out) {
        const Record *record = verdict->record;
        Usec ceiling = scale_ceiling(record->progress.tally.longest);
        bool shows_limit = verdict->options->max_stall <= ceiling;

        buffer_printf(
                out,
                "<section><h2>Latency, by the time a request was sent</h2>\n"
                "<p class=\"legend\"><span><i class=\"bar\"></i>longest</span>"
                "<span><i class=\"mean\"></i>mean</span><span><i class=\"failed\"></i>with failures</span>"
                "<span><i class=\"action\"></i>action</span>%s</p>\n"
                "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Latency over time, with the actions marked\">\n",
                shows_limit ? "<span><i class=\"limit\"></i>longest stall allowed</span>" : "", CHART_WIDTH,
                CHART_HEIGHT);
        write_axes(record, ceiling, out);
        write_actions(record, out);
        write_columns(record, ceiling, out);
        if (shows_limit)
                write_rule("limit", chart_y(verdict->options->max_stall, ceiling), out);
        buffer_append_text(out, "</svg></section>\n");
}

static void write_number_cell(ValueText value, bool bad, Buffer *out) {
        buffer_printf(out, "<td class=\"number%s\">%s</td>", bad ? " failed" : "", value.text);
}

static void write_table_end(const char *which, uint64_t shown, uint64_t all, Buffer *out) {
        buffer_append_text(out, "</table>");
        if (shown < all)
                buffer_printf(out, "<p class=\"soft\">Showing %s of %s, %s.</p>", format_count(shown).text,
                              format_count(all).text, which);
        buffer_append_text(out, "</section>\n");
}

static void write_kinds(const Record *record, Buffer *out) {
        buffer_append_text(
                out,
                "<section><h2>Failures by kind</h2><table>\n"
                "<tr><th class=\"number\">Requests</th><th>Kind</th><th>Meaning and usual cause</th></tr>\n");
        for (Outcome outcome = OUTCOME_ANSWERED + 1; outcome < N_OUTCOMES; outcome++) {
                if (record->outcomes[outcome] == 0)
                        continue;
                buffer_append_text(out, "<tr>");
                write_number_cell(format_count(record->outcomes[outcome]), true, out);
                buffer_printf(out, "<td>%s</td><td>%s<p class=\"soft\">%s</p></td></tr>\n",
                              outcome_name(outcome), outcome_meaning(outcome), outcome_usual_cause(outcome));
        }
        buffer_append_text(out, "</table></section>\n");
}

static void write_failures(const Record *record, Buffer *out) {
        buffer_append_text(out, "<section><h2>Failed requests</h2><table>\n"
                                "<tr><th class=\"number\">Cycle</th><th class=\"number\">Sent at</th>"
                                "<th>Connection</th><th>Kind</th><th>What happened</th></tr>\n");
        size_t shown = MIN(record->n_failures, (size_t) FAILURE_ROWS_MAX);
        for (size_t i = 0; i < shown; i++) {
                const Result *failure = &record->failures[i];
                buffer_append_text(out, "<tr>");
                write_number_cell(format_count(failure->cycle), false, out);
                write_number_cell(format_latency(failure->started), false, out);
                buffer_printf(out, "<td>%s</td><td>%s</td>", failure->reused ? "reused" : "new",
                              outcome_name(failure->outcome));
                append_element(out, "<td>", failure->detail, "</td></tr>\n");
        }
        write_table_end("in the order in which they ended", shown, record->progress.tally.failed, out);
}

static void write_cycles(const Verdict *verdict, Buffer *out) {
        const Record *record = verdict->record;
        buffer_append_text(
                out,
                "<section><h2>Actions</h2><table>\n"
                "<tr><th class=\"number\">Cycle</th><th class=\"number\">Began at</th>"
                "<th class=\"number\">Took</th><th class=\"number\">Requests</th>"
                "<th class=\"number\">Failed</th><th class=\"number\">Longest</th><th>Evidence</th></tr>\n");
        size_t shown = 0;
        for (size_t i = 0; i < record->n_cycles && shown < CYCLE_ROWS_MAX; i++) {
                const Cycle *cycle = &record->cycles[i];
                bool stalled = cycle->tally.longest > verdict->options->max_stall;
                if (i >= CLEAN_CYCLE_ROWS_MAX && cycle->complete && cycle->tally.failed == 0 && !stalled)
                        continue;
                shown++;
                buffer_append_text(out, "<tr>");
                write_number_cell(format_count(i + 1), false, out);
                write_number_cell(format_latency(cycle->started), false, out);
                write_number_cell(format_latency(cycle->duration), false, out);
                write_number_cell(format_count(cycle->tally.requests), false, out);
                write_number_cell(format_count(cycle->tally.failed), cycle->tally.failed > 0, out);
                write_number_cell(format_latency(cycle->tally.longest), stalled, out);
                append_element(out, "<td>", cycle->evidence[0] ? cycle->evidence : "none", "</td></tr>\n");
        }
        write_table_end("namely the first cycles and later ones that went wrong", shown, record->n_cycles,
                        out);
}

static void write_setup(const Verdict *verdict, Buffer *out) {
        const DrillOptions *options = verdict->options;
        const Record *record = verdict->record;

        buffer_append_text(out, "<section><h2>Set-up</h2><dl class=\"setup\">\n");
        append_element(out, "<dt>Action</dt><dd><code>",
                       options->command ? options->command : action_name(options->action), "</code></dd>\n");
        append_element(out, "<dt>Request</dt><dd><code>", options->method, " ");
        append_element(out, "", options->path, "</code></dd>\n");
        if (options->body_file)
                append_element(out, "<dt>Body</dt><dd><code>", options->body_file, "</code></dd>\n");

        /* Without their values, which may be credentials. */
        FIELDS_FOREACH (name, value, &options->fields)
                append_element(out, "<dt>Added field</dt><dd><code>", name, "</code></dd>\n");
        if (options->download)
                append_element(out, "<dt>Slow download</dt><dd><code>", options->download, "</code></dd>\n");
        if (options->url && !drill_has_only_url(options))
                append_element(out, "<dt>Through</dt><dd><code>", options->url, "</code></dd>\n");
        int status = record->progress.normal_status;
        if (status != 0)
                buffer_printf(out, "<dt>Normal status</dt><dd>%d %s, first answered after %s</dd>\n", status,
                              status_phrase(status), format_latency(record->first_latency).text);
        if (record->n_cycles > 0)
                buffer_printf(out, "<dt>Socket</dt><dd>%s</dd>\n",
                              record->n_rebinds > 0 ? "bound anew: its inode changed" : "unchanged");
        buffer_printf(out,
                      "<dt>Traffic</dt><dd>%zu client%s for %s; %s requests on reused connections</dd>\n",
                      options->concurrency, plural(options->concurrency),
                      format_latency(record->duration).text, format_count(record->reused).text);
        append_element(out, "<dt>Held</dt><dd>", describe_held(verdict).text, "</dd>\n");
        buffer_printf(out, "<dt>Finished</dt><dd>%s, with lull " LULL_VERSION "</dd>\n</dl></section>\n",
                      date_format(time(NULL)).text);
}

void html_report_write(const Verdict *verdict, Buffer *out) {
        const Record *record = verdict->record;
        write_header(verdict, out);
        if (record->progress.tally.requests > 0) {
                write_figures(verdict, out);
                write_chart(verdict, out);
        }
        if (record->n_failures > 0) {
                write_kinds(record, out);
                write_failures(record, out);
        }
        if (record->n_cycles > 0)
                write_cycles(verdict, out);
        write_setup(verdict, out);
        buffer_append_text(out, "</html>\n");
}
