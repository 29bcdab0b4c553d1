/* A drill's load. It runs the event loop in a thread of its own, so that nothing the main thread does to
 * cause or observe an action can pass for a stall of the server. */
#pragma once

#include "cli/drill/options.h"
#include "cli/drill/record.h"

typedef struct Traffic Traffic;

/* Sends one request, and everything else only if that was answered. The arguments are borrowed. */
int traffic_start(Traffic **started, const DrillOptions *options, const Address *address, Record *record);

/* Abandons the requests in flight. Accepts NULL. */
void traffic_stop(Traffic *traffic);

/* Paused clients finish their request and close their connection. Then the traffic is silent. */
void traffic_pause(Traffic *traffic, bool paused);
bool traffic_is_silent(Traffic *traffic);

/* Whether every client has seen the end of a request that it sent after `time`. Any harm done to a
 * connection before then is therefore on record. */
bool traffic_has_passed(Traffic *traffic, Usec time);

/* A negative errno if the traffic's thread has given up. */
int traffic_error(Traffic *traffic);
