/* Counts a drill's requests by outcome, cycle, latency and time, and notes when the answer changes. */
#include "cli/drill/record.h"

#include <assert.h>
#include <stdio.h>

#include "base/clock.h"
#include "proto/fields.h"

#define FIRST_SLOT_WIDTH (10 * MSEC)

static void tally_merge(Tally *sum, const Tally *part) {
        sum->requests += part->requests;
        sum->failed += part->failed;
        sum->total += part->total;
        sum->longest = MAX(sum->longest, part->longest);
}

Usec record_clock(const Record *record) {
        return clock_now(CLOCK_MONOTONIC) - record->origin;
}

Record *record_new(size_t max_cycles) {
        Record *record = calloc(1, sizeof(Record));
        if (!record)
                return NULL;
        pthread_mutex_init(&record->lock, NULL);
        record->origin = record_clock(record);
        record->slot_width = FIRST_SLOT_WIDTH;
        record->n_parts = 1;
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
                if (seen * 100 >= record->n_timed * percent)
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

static void remember_responder(Record *record, pid_t pid) {
        for (size_t i = 0; i < RESPONDERS_KEPT; i++)
                if (record->progress.responders[i] == pid)
                        return;
        record->progress.responders[record->next_responder++ % RESPONDERS_KEPT] = pid;
}

void record_result(Record *record, Result *result) {
        pthread_mutex_lock(&record->lock);
        Progress *progress = &record->progress;
        bool first = progress->tally.requests == 0;
        bool failed = result->outcome != OUTCOME_ANSWERED;
        result->cycle = record->n_cycles;
        if (first) {
                record->first_latency = result->latency;
                progress->normal_status = failed ? 0 : result->status;
        }
        if (!failed)
                progress->last_answered = MAX(progress->last_answered, result->started);
        if (result->responder > 0)
                remember_responder(record, result->responder);

        /* The first request may have had to wake the server, and the slow ones wait for the drill itself. */
        bool timed = !first && result->pace == PACE_NORMAL;
        Tally one = { .requests = 1, .failed = failed };
        if (timed) {
                one.longest = one.total = result->latency;
                record->histogram[histogram_index(result->latency)]++;
                record->n_timed++;
        }
        if (timed || failed)
                tally_merge(timeline_slot(record, result->started), &one);

        tally_merge(&progress->tally, &one);
        if (record->n_cycles > 0)
                tally_merge(&record->cycles[record->n_cycles - 1].tally, &one);
        else
                record->failed_at_rest += failed;
        record->reused += result->reused;
        record->held[result->pace] += result->held;
        record->outcomes[result->outcome]++;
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

/* FNV-1a. */
uint64_t hash_bytes(uint64_t hash, const char *data, size_t size) {
        for (size_t i = 0; i < size; i++)
                hash = (hash ^ (unsigned char) data[i]) * UINT64_C(1099511628211);
        return hash;
}

/* Adds a part if the name is new. Returns its index, or -1 for a field that is not followed. */
static int find_part(Record *record, const char *name) {
        /* A cache keeps these constant for a while, though all that they tell is the time. */
        if (strcaseeq(name, "Date") || strcaseeq(name, "Expires") || strcaseeq(name, "Age"))
                return -1;
        for (size_t i = 1; i < record->n_parts; i++)
                if (strcaseeq(name, record->parts[i].name))
                        return (int) i;
        if (record->n_parts == PARTS_MAX || strlen(name) >= PART_NAME_MAX)
                return -1;
        snprintf(record->parts[record->n_parts].name, PART_NAME_MAX, "%s", name);
        return (int) record->n_parts++;
}

void record_answer(Record *record, const Buffer *fields, uint64_t body_hash) {
        uint64_t hashes[PARTS_MAX] = { body_hash };
        pthread_mutex_lock(&record->lock);

        /* A sum, so that the order of repeated fields does not matter. */
        FIELDS_FOREACH (name, value, fields) {
                int index = find_part(record, name);
                if (index >= 0)
                        hashes[index] += hash_bytes(HASH_START, value, strlen(value));
        }
        for (size_t i = 0; i < record->n_parts; i++)
                if (record->parts[i].hash != hashes[i]) {
                        record->parts[i].hash = hashes[i];
                        record->parts[i].changed_at = record_clock(record);
                }
        pthread_mutex_unlock(&record->lock);
}

PartSet record_parts_changed_since(Record *record, Usec time) {
        PartSet changed = 0;
        pthread_mutex_lock(&record->lock);
        for (size_t i = 0; i < record->n_parts; i++)
                if (record->parts[i].changed_at > time)
                        changed |= (PartSet) 1 << i;
        pthread_mutex_unlock(&record->lock);
        return changed;
}

PartText record_name_part(Record *record, PartSet parts) {
        assert(parts != 0);
        PartText name = { "the body" };
        int index = __builtin_ctzll(parts);
        pthread_mutex_lock(&record->lock);
        if (index > 0)
                snprintf(name.text, sizeof(name.text), "the field %s", record->parts[index].name);
        pthread_mutex_unlock(&record->lock);
        return name;
}
