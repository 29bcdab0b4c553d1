/* What a drill has seen so far, in memory that does not grow with the number of requests.
 *
 * The traffic's thread writes and the main thread reads through these functions, which lock. Once the traffic
 * has stopped, anyone may read the fields. All times count from the start of the drill. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
        FAILURES_KEPT = 100,
        RESPONDERS_KEPT = 64,
        TIMELINE_SLOTS = 1024,
        HISTOGRAM_STEPS = 16, /* per doubling, so a percentile is right to within 1/16 */
        NOTE_MAX = 160,
        PARTS_MAX = 64,
        PART_NAME_MAX = 64,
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
        OUTCOME_SLOW_UPLOAD,
        OUTCOME_SLOW_DOWNLOAD,
        N_OUTCOMES,
} Outcome;

typedef enum Pace {
        PACE_NORMAL,
        PACE_SLOW_UPLOAD,
        PACE_SLOW_DOWNLOAD,
        N_PACES,
} Pace;

/* How one request went. */
typedef struct Result {
        Outcome outcome;
        Pace pace;
        bool held;   /* it is slow, and was in progress while the drill held it */
        bool reused; /* its connection had carried an earlier request */
        Usec started, latency;
        int status;      /* or 0 without a response head */
        pid_t responder; /* the process that wrote the response, or 0 if unknown */
        size_t cycle;    /* set by the record: the latest action begun, from 1, or 0 */
        char detail[NOTE_MAX];
} Result;

typedef struct Tally {
        uint64_t requests, failed;
        Usec longest, total;
} Tally;

/* The parts of the normal answer are its body and each of its fields. A set has one bit for each. */
typedef uint64_t PartSet;

typedef struct Part {
        char name[PART_NAME_MAX]; /* empty for the body, which is the first */
        uint64_t hash;            /* 0 while the field is absent */
        Usec changed_at;
} Part;

#define HASH_START UINT64_C(14695981039346656037)
uint64_t hash_bytes(uint64_t hash, const char *data, size_t size);

/* One action, and the requests that ended between its start and that of the next. */
typedef struct Cycle {
        Usec started, duration;
        char evidence[NOTE_MAX]; /* that the action happened; empty if there is none */
        PartSet changed_parts;   /* if these are the only evidence */
        bool complete, rebound;
        Tally tally;
} Cycle;

/* The part of a record that changes with every request. */
typedef struct Progress {
        Tally tally;
        int normal_status;  /* 0 until the first response */
        Usec last_answered; /* when the latest request that got the normal answer was sent */
        pid_t responders[RESPONDERS_KEPT];
} Progress;

typedef struct Record {
        pthread_mutex_t lock;
        Usec origin, duration;
        Progress progress;
        size_t next_responder;
        Usec first_latency; /* which the other figures leave out */
        uint64_t reused, outcomes[N_OUTCOMES], held[N_PACES];
        uint64_t failed_at_rest; /* before the first action */
        uint64_t histogram[64 * HISTOGRAM_STEPS], n_timed;

        Result failures[FAILURES_KEPT];
        size_t n_failures;

        Part parts[PARTS_MAX];
        size_t n_parts;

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

/* The status of the first result is the normal one. */
void record_result(Record *record, Result *result);
Cycle *record_begin_cycle(Record *record);
Progress record_progress(Record *record);

/* Compares a normal answer with the one before. `fields` is as in proto/fields.h. */
void record_answer(Record *record, const Buffer *fields, uint64_t body_hash);
PartSet record_parts_changed_since(Record *record, Usec time);

/* Names one of a set that is not empty, as "the body" or "the field ETag". */
typedef struct PartText {
        char text[PART_NAME_MAX + sizeof("the field ")];
} PartText;

PartText record_name_part(Record *record, PartSet parts);

/* For a finished drill. */
Usec record_percentile(const Record *record, unsigned percent);
size_t record_slots(const Record *record);
Tally record_column(const Record *record, size_t column, size_t n_columns); /* a share of the timeline */
