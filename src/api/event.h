/* The sd-event loop that a program may ask for. */
#pragma once

#include <systemd/sd-event.h>

/* These open and close lull's own loop too. */
int event_open(void);
void event_close(void);

/* From the next turn on, lull's loop runs inside this one. */
sd_event *event_use(void);
