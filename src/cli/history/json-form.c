/* `lull history --json`. */
#include <stdio.h>
#include <time.h>

#include "base/json.h"
#include "cli/history/forms.h"

static void write_time(Json *json, const char *key, Usec at) {
        time_t seconds = (time_t) (at / SECOND);
        struct tm parts = { 0 };
        char text[64] = "";
        size_t length =
                gmtime_r(&seconds, &parts) ? strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts) : 0;
        (void) snprintf(text + length, sizeof(text) - length, ".%03uZ", (unsigned) (at % SECOND / MSEC));
        json_string(json, key, text);
}

static void write_span(Json *json, const char *key, Usec span) {
        if (span == FOREVER)
                json_null(json, key);
        else
                json_real(json, key, (double) span / MSEC);
}

static void write_wake(Json *json, const Wake *wake) {
        json_begin_object(json, NULL);
        write_time(json, "at", wake->at);
        json_string(json, "from", wake->from);
        json_string(json, "method", wake->method);
        json_string(json, "path", wake->path);
        json_string(json, "agent", wake->agent);
        write_span(json, "took_ms", wake->took);
        json_boolean(json, "answered", wake->answered);
        json_string(json, "app", wake->app[0] ? wake->app : NULL);
        json_string(json, "kind", wake_kind_names[wake->kind]);
        json_end_object(json);
}

static void write_cause(Json *json, const Cause *cause) {
        json_begin_object(json, NULL);
        json_string(json, "kind", cause_kind_names[cause->kind]);
        json_string(json, "subject", cause->subject);
        json_number(json, "wakes", cause->count);
        json_boolean(json, "stopped", cause->is_stopped);
        json_string(json, "config", cause->lines[0] ? cause->lines : NULL);
        json_end_object(json);
}

void history_write_json(const HistoryReport *report, Buffer *out) {
        const History *history = &report->history;
        CLEANUP(buffer_release) Buffer config = { 0 };
        causes_write_config(&report->causes, &config);
        out->failed |= config.failed;

        Json json = { .out = out };
        json_begin_object(&json, NULL);
        json_string(&json, "name", report->name);
        write_time(&json, "since", history->since);
        write_time(&json, "until", history->until);
        json_real(&json, "wakes_per_day", history_wakes_a_day(history));
        json_number(&json, "asleep_ms", history->spent[ACTIVITY_ASLEEP] / MSEC);
        json_number(&json, "napping_ms", history->spent[ACTIVITY_NAPPING] / MSEC);
        json_number(&json, "awake_ms", history->spent[ACTIVITY_AWAKE] / MSEC);
        json_number(&json, "low_memory_rests", history->early_rests);
        write_span(&json, "cold_median_ms", history_median(history, WAKE_COLD));
        write_span(&json, "nap_median_ms", history_median(history, WAKE_NAP));
        json_number(&json, "dropped_entries", history->n_dropped);
        json_begin_array(&json, "causes");
        for (size_t i = 0; i < report->causes.count; i++)
                write_cause(&json, &report->causes.items[i]);
        json_end_array(&json);
        json_string(&json, "config", buffer_size(&config) > 0 ? buffer_data(&config) : NULL);
        json_begin_array(&json, "wakes");
        for (size_t i = 0; i < history->n_wakes; i++)
                write_wake(&json, &history->wakes[i]);
        json_end_array(&json);
        json_end_object(&json);
        buffer_append_char(out, '\n');
}
