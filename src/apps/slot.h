/* A request's place in an instance, and what the instance may know of that request. */
#pragma once

#include "apps/link.h"

typedef struct Slot {
        List link;
        Link *connection; /* owned; NULL until a CGI program has started */
        bool is_probe;
        bool has_effects;      /* it has a body or an unsafe method, so it matters whether it runs */
        bool waits_for_client; /* to send more, or to read */
        Usec overdue_at;       /* when ResponseTimeoutSec ran out; or 0 */
} Slot;

/* Whether all that was sent still lies in the kernel. The app must be on this host. */
bool slot_is_unread(const Slot *slot);
