/* A drill's load. It runs the event loop in a thread of its own, so that nothing the main thread does to
 * cause or observe an action can pass for a stall of the server. These functions are for the main thread. */
#pragma once

#include "cli/drill/options.h"
#include "cli/drill/record.h"

typedef struct Traffic Traffic;

/* Sends one request, and the others only once that has been answered. The arguments are borrowed. */
int traffic_start(Traffic **started, const DrillOptions *options, const Address *address, Record *record);

/* Abandons the requests in flight. Accepts NULL. */
void traffic_stop(Traffic *traffic);

/* With a URL, the server gets --timeout to come up, and what fails meanwhile is not recorded. This tells why
 * the last attempt failed once that time is over, and is NULL otherwise. */
const char *traffic_why_unanswered(Traffic *traffic);

/* Paused clients finish their request and close their connection. Then the traffic is silent. */
void traffic_pause(Traffic *traffic, bool paused);
bool traffic_is_silent(Traffic *traffic);

/* Moves each client on to the next of its roles, so that even a single client plays them all. */
void traffic_rotate_roles(Traffic *traffic);

/* Whether every client has seen the end of a request that it sent after `time`. Any harm done to a
 * connection before then is therefore on record. */
bool traffic_has_passed(Traffic *traffic, Usec time);

/* While they are wanted, slow transfers follow each other in rounds of --hold. They are in progress from when
 * the server has the first round until the last round has ended. */
void traffic_want_slow_transfers(Traffic *traffic, bool wanted);
bool traffic_has_slow_transfers(Traffic *traffic);

/* The status of the first slow download, or 0. With --download, later ones must have it too. */
int traffic_download_status(Traffic *traffic);

/* A negative errno if the traffic's thread has given up. */
int traffic_error(Traffic *traffic);

/* A server that is broken already would fail every request alike, and so pass. */
static inline bool status_means_broken(int status) {
        return status == 500 || (status >= 502 && status <= 504);
}
