/* The background processes of ExecWorker=, which are kept running while they are wanted. */
#pragma once

#include "apps/children.h"

typedef struct Worker Worker;

/* Embedded in its owner. */
typedef struct Workers {
        void (*failed)(struct Workers *workers, const char *problem);
        Children *children;
        Worker *all;
        size_t count;
        bool are_watched; /* a reload waits to see whether they fail */
} Workers;

/* Returns 0 or -ENOMEM. */
int workers_init(Workers *workers, Children *children, void (*failed)(Workers *, const char *problem));
void workers_release(Workers *workers);

/* Starts those that neither run nor are backing off. */
void workers_start(Workers *workers);

/* Starts none again, and leaves their processes to children_stop(). */
void workers_let_go(Workers *workers);

/* One has failed at several starts in a row, and has not yet run for clearly longer than it did then. */
bool workers_are_failing(const Workers *workers);

/* Each has left with 0, or has outlasted the time in which a bad start fails. `expected` is how long a start
 * is thought to take. */
bool workers_have_settled(const Workers *workers, Usec expected);

/* Finds one that could not start. */
int workers_check(Workers *workers, Error *error);
