/* The file behind $LULL_HOLD, on which an app's background jobs take shared locks. */
#pragma once

#include "base/address.h"

enum {
        HOLD_FORMER_MAX = 16,
};

/* A lock does not tell when it was taken. To tell earlier holds from later ones, a new file is put at the
 * path, and the former ones are kept open. */
typedef struct Hold {
        Address path;
        int file; /* -1 until the first process needs it */
        int former[HOLD_FORMER_MAX];
        size_t n_former;
        bool earlier; /* one that was there at the last mark may still be */
} Hold;

void hold_init(Hold *hold);
void hold_release(Hold *hold);

/* Makes the file, unless it is there. */
int hold_open(Hold *hold, Error *error);
bool hold_is_taken(const Hold *hold);

/* From now on, the holds that exist at this moment are the earlier ones. */
void hold_mark(Hold *hold);
bool hold_has_earlier(Hold *hold);
