/* Keeps the last connections from the apps and from downloads, so that a stuck app or slow clients cannot
 * shut out small files, health and the other apps. A request that has begun cannot be taken back, so this is
 * decided before. */
#pragma once

#include "backend/exchange.h"

/* What admission needs to know of the connections. */
typedef struct Capacity {
        size_t limit;
        bool crowded; /* all are in use, and more clients wait */
} Capacity;

void admission_open(Capacity (*capacity)(void));

/* In place of an app's index: all responses that last as long as their client takes to read them. */
#define ADMISSION_DOWNLOADS CONFIG_APPS_MAX

/* Returns 0 if the request may go to the config's app of this index, -EBUSY if it is to get 503, or -EAGAIN:
 * then the exchange is woken when it should ask again. */
int admission_ask(Exchange *exchange, size_t app);

/* At the end of every exchange. `status` is 0 if it got no answer. */
void admission_release(Exchange *exchange, int status);
