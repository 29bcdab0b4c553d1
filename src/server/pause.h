/* `lull pause`: no app runs until `lull resume`, in this process or a later one. */
#pragma once

#include <stdbool.h>

/* Reads what an earlier process has left. */
void pause_open(void);

void pause_set(bool paused);
bool pause_is_set(void);

/* Whether a later process would know of the pause. */
bool pause_is_recorded(void);

/* Stops the present generation's apps if the service is paused. True once no app has a process. */
bool pause_enforce(void);
