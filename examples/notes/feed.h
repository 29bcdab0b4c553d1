/* Sends the log of changes to clients as server-sent events. All but feed_wake() is for the loop. */
#pragma once

#include <lull.h>

/* Returns 0 or a negative errno. Call feed_stop() in either case. */
int feed_start(lull_server *server);
void feed_stop(void);

int feed_subscribe(lull_request *request, void *userdata);

/* Says that a change was committed. */
void feed_wake(void);
