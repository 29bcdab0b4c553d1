/* `lull wake`: the apps and their units are kept awake for a span. */
#pragma once

#include "base/macro.h"

/* The span counts from when they are awake, and never shortens an earlier one. */
void wake_ask(Usec span);

/* After any change. It answers those who have asked, once the outcome is known. */
void wake_review(void);

bool wake_is_running(void);
void wake_close(void);
