/* Counts a drill's requests: in all, by outcome, by cycle, by latency and over time. */
#include "cli/drill/record.h"

#include <stdio.h>
#include <time.h>

#include "proto/fields.h"

#define FIRST_SLOT_WIDTH (10 * MSEC)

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

void tally_merge(Tally *sum, const Tally *part) {
        sum->requests += part->requests;
        sum->failed += part->failed;
        sum->total += part->total;
        sum->longest = MAX(sum->longest, part->longest);
}

Usec record_clock(const Record *record) {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return (Usec) time.tv_sec * SECOND + (Usec) time.tv_nsec / 1000 - record->origin;
}

Record *record_new(size_t max_cycles) {
        Record *record = calloc(1, sizeof(Record));
        if (!record)
                return NULL;
        pthread_mutex_init(&record->lock, NULL);
        record->origin = record_clock(record);
        record->slot_width = FIRST_SLOT_WIDTH;
        record->cycles = calloc(max_cycles, sizeof(Cycle));
        if (!record->cycles)
                record_freep(&record);
        return record;
}

void record_freep(Record **record) {
        if (!*record)
                return;
        pthread_mutex_destroy(&(*record)->lock);
        free((*record)->cycles);
        free(TAKE(*record));
}

static size_t histogram_index(Usec latency) {
        size_t doublings = 0;
        for (; latency >= (Usec) 2 * HISTOGRAM_STEPS; latency /= 2)
                doublings++;
        return doublings * HISTOGRAM_STEPS + latency;
}

static Usec histogram_value(size_t index) {
        if (index < HISTOGRAM_STEPS)
                return index;
        return (Usec) (HISTOGRAM_STEPS + index % HISTOGRAM_STEPS) << (index / HISTOGRAM_STEPS - 1);
}

Usec record_percentile(const Record *record, unsigned percent) {
        uint64_t seen = 0;
        for (size_t i = 0; i < ELEMENTS(record->histogram); i++) {
                seen += record->histogram[i];
                if (seen * 100 >= record->progress.tally.requests * percent)
                        return histogram_value(i);
        }
        return record->progress.tally.longest;
}

static Tally *timeline_slot(Record *record, Usec time) {
        while (time / record->slot_width >= TIMELINE_SLOTS) {
                for (size_t i = 1; i < TIMELINE_SLOTS; i++) {
                        tally_merge(&record->timeline[i / 2], &record->timeline[i]);
                        record->timeline[i] = (Tally){ 0 };
                }
                record->slot_width *= 2;
        }
        return &record->timeline[time / record->slot_width];
}

size_t record_slots(const Record *record) {
        return record->duration / record->slot_width + 1;
}

Tally record_column(const Record *record, size_t column, size_t n_columns) {
        size_t first = column * record_slots(record) / n_columns;
        size_t end = MAX((column + 1) * record_slots(record) / n_columns, first + 1);
        Tally sum = { 0 };
        for (size_t i = first; i < MIN(end, (size_t) TIMELINE_SLOTS); i++)
                tally_merge(&sum, &record->timeline[i]);
        return sum;
}

static void remember_answerer(Record *record, pid_t pid) {
        for (size_t i = 0; i < ANSWERERS_KEPT; i++)
                if (record->progress.answerers[i] == pid)
                        return;
        record->progress.answerers[record->next_answerer++ % ANSWERERS_KEPT] = pid;
}

static void judge_status(Progress *progress, Result *result) {
        if (progress->normal_status == 0)
                progress->normal_status = result->status;
        if (result->status == progress->normal_status) {
                progress->last_answered = MAX(progress->last_answered, result->started);
                return;
        }
        result->outcome = OUTCOME_STATUS;
        snprintf(result->detail, sizeof(result->detail), "got %d %s instead of %d", result->status,
                 status_phrase(result->status), progress->normal_status);
}

void record_result(Record *record, Result *result) {
        pthread_mutex_lock(&record->lock);
        result->cycle = record->n_cycles;
        if (result->outcome == OUTCOME_ANSWERED)
                judge_status(&record->progress, result);
        if (result->answerer > 0)
                remember_answerer(record, result->answerer);

        /* The first request may have had to wake the server, which is no stall that an action caused. */
        Usec latency = result->latency;
        bool first = record->progress.tally.requests == 0;
        if (first) {
                record->first_latency = latency;
                latency = 0;
        }

        bool failed = result->outcome != OUTCOME_ANSWERED;
        Tally one = { .requests = 1, .failed = failed, .longest = latency, .total = latency };
        tally_merge(&record->progress.tally, &one);
        if (!first || failed)
                tally_merge(timeline_slot(record, result->started), &one);
        if (record->n_cycles > 0)
                tally_merge(&record->cycles[record->n_cycles - 1].tally, &one);
        else
                record->failed_at_rest += failed;
        record->reused += result->reused;
        record->outcomes[result->outcome]++;
        record->histogram[histogram_index(latency)]++;
        if (failed && record->n_failures < FAILURES_KEPT)
                record->failures[record->n_failures++] = *result;
        pthread_mutex_unlock(&record->lock);
}

Cycle *record_begin_cycle(Record *record) {
        pthread_mutex_lock(&record->lock);
        Cycle *cycle = &record->cycles[record->n_cycles++];
        cycle->started = record_clock(record);
        pthread_mutex_unlock(&record->lock);
        return cycle;
}

Progress record_progress(Record *record) {
        pthread_mutex_lock(&record->lock);
        Progress progress = record->progress;
        pthread_mutex_unlock(&record->lock);
        return progress;
}
