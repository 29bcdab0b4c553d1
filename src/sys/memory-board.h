/* How much memory the host has, and what its services tell each other about that.
 *
 * Sandboxes share no place to write to. But each can lock bytes of the root folder for reading, and ask about
 * the locks of others. So a notice is such a lock: its offset holds a kind and a time, and its length a size.
 * It needs no daemon, and ends with its process. Any process of the host can make one, so it is only a hint.
 */
#pragma once

#include "base/macro.h"

/* In bytes. */
typedef struct HostMemory {
        uint64_t total, available, free_swap;
} HostMemory;

int host_memory_read(HostMemory *memory);

typedef enum Notice {
        NOTICE_AWAKE, /* an app runs that can rest early; the time is that of its last work */
        NOTICE_CLAIM, /* an app is about to take so much; the time is that of its wake */
        NOTICE_OFFER, /* an app is ready to give up so much; the same time */
} Notice;

typedef struct Tally {
        unsigned count;
        uint64_t size;
} Tally;

/* Returns a descriptor, which holds one notice of each kind until it is closed. */
int board_open(void);

/* The time is on CLOCK_MONOTONIC. The size is rounded up. */
void board_post(int board, Notice kind, Usec time, uint64_t size);
void board_withdraw(int board, Notice kind);

/* Adds up the notices of other descriptors whose time is earlier than `before`, which may be FOREVER. */
Tally board_tally(int board, Notice kind, Usec before);
