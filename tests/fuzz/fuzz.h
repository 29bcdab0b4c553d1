/* What the fuzz targets share. Each defines fuzz(), which aborts when an invariant does not hold. */
#pragma once

#include "reading.h"

void fuzz(Slice input);

_Noreturn void invariant_failed(const char *file, int line, const char *condition);
#define INVARIANT(condition) ((condition) ? (void) 0 : invariant_failed(__FILE__, __LINE__, #condition))

/* Either may be NULL. */
static inline bool same_text(const char *a, const char *b) {
        return a && b ? streq(a, b) : a == b;
}

/* Removes the first byte, whose bits a target takes as its options. */
unsigned take_options(Slice *input);

/* Ways to cut an input: into single bytes, and in two and into short pieces at places that it decides. */
enum {
        WAYS_TO_CUT = 3
};
Cuts way_to_cut(Slice input, unsigned way);

/* Reads a reply uncut, and checks what holds for every protocol, such as that no cut changes the outcome. */
void reading_run_checked(Reading *reading, Slice input);

/* Whether two readings have the same head, if any, and the same body. */
bool same_message(const Reading *a, const Reading *b);
