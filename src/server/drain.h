/* What a stop waits for, as events of the lifecycle. */
#pragma once

#include "server/lifecycle.h"
#include "sys/listener.h"

/* Adopts the connections that the previous instance handed over. */
void drain_inherit(Sockets *sockets);

void drain_begin(bool manager_listens);

/* The connections and jobs that exist now are the earlier ones, for which new clients are not kept waiting.
 */
void drain_mark_earlier(void);

/* Returns EVENT_DRAINED, EVENT_EARLIER_GONE, or EVENTS while there is nothing to say. */
ServerEvent drain_assess(void);

/* The same after the deadline. It cuts what is overdue. */
ServerEvent drain_enforce(Usec timeout);
