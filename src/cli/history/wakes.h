/* What the journal knows of a service's wakes and sleeps. */
#pragma once

#include "apps/wake-log.h"
#include "cli/common/pool.h"

#define DAY (86400 * SECOND)

/* The texts are a stranger's bytes. None is NULL. */
typedef struct Wake {
        Usec at; /* on the wall clock, as all times here */
        Usec took;
        WakeKind kind;
        bool answered, wants_page;
        const char *app, *from, *method, *path, *agent;
} Wake;

typedef struct History {
        Pool pool;
        Wake *wakes; /* oldest first */
        size_t n_wakes;
        size_t early_rests; /* for lack of memory */
        Usec since, until;  /* equal if the journal has nothing */
        Usec spent[ACTIVITIES];
        uint64_t n_dropped; /* entries of the service that journald says it has not kept */
} History;

/* Reads the last `span`. `is_running` tells whether the service has a process now. */
int history_read(History *history, const char *name, bool user, Usec span, bool is_running, Error *error);
void history_release(History *history);

/* A history of less than a day counts as one day. */
double history_wakes_a_day(const History *history);
size_t history_count(const History *history, WakeKind kind);

/* Of the wakes of this kind that were answered; FOREVER if there is none. */
Usec history_median(const History *history, WakeKind kind);
