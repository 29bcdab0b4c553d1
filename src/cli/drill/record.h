/* What a drill has seen so far, in memory that does not grow with the number of requests.
 *
 * The traffic's thread writes and the main thread reads through these functions, which lock. Once the traffic
 * has stopped, anyone may read the fields. All times count from the start of the drill. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "base/error.h"

enum {
        FAILURES_KEPT = 100,
        ANSWERERS_KEPT = 64,
        TIMELINE_SLOTS = 1024,
        HISTOGRAM_STEPS = 16, /* per doubling, so a percentile is right to within 1/16 */
        NOTE_MAX = 160,
};

typedef enum Outcome {
        OUTCOME_ANSWERED,
        OUTCOME_REFUSED,
        OUTCOME_RESET,
        OUTCOME_RESET_ON_REUSE,
        OUTCOME_CUT,
        OUTCOME_TIMEOUT,
        OUTCOME_STATUS,
        OUTCOME_MALFORMED,
        N_OUTCOMES,
} Outcome;

const char *outcome_name(Outcome outcome);
const char *outcome_meaning(Outcome outcome);
const char *outcome_usual_cause(Outcome outcome);

/* How one request went. */
typedef struct Result {
        Outcome outcome;
        Usec started, latency;
        bool reused;    /* its connection had carried an earlier request */
        int status;     /* or 0 without a response head */
        pid_t answerer; /* the process that wrote the response, or 0 if unknown */
        size_t cycle;   /* set by the record: the latest action begun, from 1, or 0 */
        char detail[NOTE_MAX];
} Result;

typedef struct Tally {
        uint64_t requests, failed;
        Usec longest, total;
} Tally;

void tally_merge(Tally *sum, const Tally *part);

/* One action, and the requests that ended between its start and that of the next. */
typedef struct Cycle {
        Usec started, duration;
        char evidence[NOTE_MAX]; /* that the action happened; empty if there is none */
        Tally tally;
} Cycle;

/* The part of a record that changes with every request. */
typedef struct Progress {
        Tally tally;
        int normal_status;  /* 0 until the first response */
        Usec last_answered; /* when the latest request that got the normal answer was sent */
        pid_t answerers[ANSWERERS_KEPT];
} Progress;

typedef struct Record {
        pthread_mutex_t lock;
        Usec origin, duration;
        Progress progress;
        size_t next_answerer;
        Usec first_latency; /* which the other figures leave out */
        uint64_t reused, outcomes[N_OUTCOMES];
        uint64_t failed_at_rest; /* before the first action */
        uint64_t histogram[64 * HISTOGRAM_STEPS];

        Result failures[FAILURES_KEPT];
        size_t n_failures;

        /* Requests by the time they were sent. When the drill outgrows the slots, they double in width. */
        Tally timeline[TIMELINE_SLOTS];
        Usec slot_width;

        /* Only the main thread changes these. */
        Cycle *cycles;
        size_t n_cycles, n_completed, n_rebinds;
        Error error; /* why the drill ended early; empty if it did not */
} Record;

Record *record_new(size_t max_cycles);
void record_freep(Record **record);

Usec record_clock(const Record *record);

/* The first response sets the normal status. From then on, an answer with another one becomes a failure. */
void record_result(Record *record, Result *result);
Cycle *record_begin_cycle(Record *record);
Progress record_progress(Record *record);

/* For a finished drill. */
Usec record_percentile(const Record *record, unsigned percent);
size_t record_slots(const Record *record);
Tally record_column(const Record *record, size_t column, size_t n_columns); /* a share of the timeline */
