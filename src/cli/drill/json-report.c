/* Writes a drill's result as JSON. */
#include "base/json.h"
#include "cli/drill/output.h"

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

void json_report_write(const Verdict *verdict, Buffer *out) {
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
        write_status(&json, "normal_status", record->progress.normal_status);
        json_boolean(&json, "socket_inode_changed", record->n_rebinds > 0);
        write_failures(&json, record);
        write_actions(&json, record);
        json_end_object(&json);
        buffer_append_char(out, '\n');
}
