/* Calls that are deferred or run on a worker. All of this is for the loop's thread. */
#pragma once

#include "api/call.h"

void call_send_to_worker(lull_request *call);

/* The exchange of a shared call is over. */
void call_orphan(lull_request *call);

void dispatcher_drain(Dispatcher *dispatcher);

/* Ends the calls that the program never finished. No other thread may be left. */
void dispatcher_free_calls(Dispatcher *dispatcher);
