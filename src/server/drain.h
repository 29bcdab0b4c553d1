/* The connections during a stop: which ones it waits for, which it cuts, and which the next instance gets. */
#pragma once

#include "server/lifecycle.h"
#include "sys/listener.h"

/* Adopts the connections that the previous instance handed over. */
void drain_inherit(Sockets *sockets);

void drain_begin(bool manager_listens);
void drain_mark_earlier(void);

/* Returns CUE_DRAINED, CUE_EARLIER_GONE, or CUES while there is nothing to say. */
Cue drain_assess(void);

/* The same after the deadline. It cuts what is overdue. */
Cue drain_enforce(Usec timeout);

void drain_hand_over(void);
void drain_cut_all(void);
