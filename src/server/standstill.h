/* A standstill is the pause of a backup. It lasts only as long as its client stays on the control socket, and
 * gives way to everything else: it ends before it would cost a request, and for any other order. */
#pragma once

#include <stdbool.h>

/* Begins, grants or ends it, as the control socket's clients and the apps now call for. */
void standstill_review(void);

/* For a reload, a stop, a pause or a resume. Its clients are told to ask again. */
void standstill_interrupt(void);
void standstill_close(void);

bool standstill_is_under_way(void);
bool standstill_holds_apps(void); /* else, if it is under way, they still finish earlier work */
