/* Moves what a user has changed in a unit into a drop-in, so that the unit can be rendered whole. No I/O. */
#pragma once

#include "cli/service/flags.h"
#include "cli/service/settings.h"

/* Like the lines of the unit itself, it yields to every other drop-in. */
#define EDITS_DROP_IN "00-lull-edits.conf"

typedef struct UnitEdits {
        SettingsFile original; /* what lull wrote */
        SettingsFile present;  /* what the unit holds */
        SettingsFile wanted;   /* what it is to hold */
        const Flags *given;    /* the flags of this command, or NULL */

        SettingsFile drop_in; /* the edits that have moved so far; edits_move() changes it */
        bool has_moved;
        Buffer dropped; /* a line for each edit that no drop-in can hold, or that a flag overrides */
} UnitEdits;

void edits_move(UnitEdits *edits);

/* Whether this line of a drop-in takes the effect from lines of the wanted unit. */
bool edit_overrides(const Setting *line, const SettingsFile *wanted);

/* The given flag that governs this key, or N_FLAGS. */
Flag edit_find_governor(const Flags *given, const char *key);

/* For a file that has no drop-ins. Returns the lines that `model` has too, in its order, and sets `others` to
 * the rest. */
const char *edits_split_lines(Pool *pool, const char *text, const char *model, const char **others);

void edits_release(UnitEdits *edits);
