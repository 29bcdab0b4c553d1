/* Messages to the service manager, which get through when memory or descriptors have run out. */
#pragma once

#include "base/macro.h"

/* Sets a descriptor aside for the socket that each message needs, and feeds the watchdog from the loop. */
void notify_open(void);
void notify_close(void);

/* These return 1 if the message was sent, 0 if there is no manager, or an error. Text beyond 1 KiB is cut. */
PRINTF(1, 2) int notify(const char *format, ...);
int notify_with_fds(const char *message, const int *fds, size_t count);
