/* Finds the valid word that a mistyped one was meant to be. */
#pragma once

#include "base/macro.h"

/* Set `typed`, offer every valid word, then read `best`: NULL if none is near. The words are borrowed. */
typedef struct Suggestion {
        const char *typed;
        const char *best;
        size_t distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *word);
