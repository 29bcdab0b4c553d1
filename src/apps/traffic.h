/* The requests that an instance has: how one gets in, and what their fate says about the instance. */
#pragma once

#include "apps/instance.h"

/* Whether it is open, below Concurrency=, and not known to have a full listener. */
bool traffic_has_room(const Instance *instance);

/* Connects the slot and adds it to the instance; a CGI's gets no connection. -EAGAIN: it has to wait, and the
 * instance reports when to try again. With `may_reuse` it can get a kept connection. */
int traffic_admit(Instance *instance, Slot *slot, bool may_reuse, Task *wake, Error *error);

/* Takes the slot out. Its connection is left to the caller. */
void traffic_dismiss(Instance *instance, Slot *slot);

/* A connection failed before it had taken a byte. Returns -EAGAIN as above, or `code` with the reason. */
int traffic_note_miss(Instance *instance, int code, Error *error);

/* The app has sent bytes; `is_head` if they completed the head of a reply. */
void traffic_note_output(Instance *instance, const Slot *slot, bool is_head);

/* The slot has waited ResponseTimeoutSec. Returns how much longer it must, or 0 if it is to fail now. */
Usec traffic_time_out(Instance *instance, Slot *slot);
