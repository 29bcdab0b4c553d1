/* Counts the work that no connection stands for, and tells whoever might take the process for idle: this
 * server, and the lull that runs the program as an [App]. */
#pragma once

#include <stdatomic.h>

#include "api/mailbox.h"

typedef struct Holds {
        Mailbox *mailbox;
        Task publish;
        atomic_uint by_program;
        atomic_bool stopped;

        /* For the loop alone. */
        unsigned by_requests;
        unsigned published;
        const char *path; /* $LULL_HOLD, or NULL */
        int file;         /* that file while it is locked, else -1 */
        Timer retry;
} Holds;

void holds_init(Holds *holds, Mailbox *mailbox);

/* `path` is $LULL_HOLD, or NULL, and is borrowed. */
void holds_start(Holds *holds, const char *path);
void holds_stop(Holds *holds);

/* From any thread, with the results of lull_server_hold() and lull_server_release(). */
int holds_take(Holds *holds);
int holds_drop(Holds *holds);

/* On the loop. Gives effect to what other threads have taken, without waiting for the mailbox. */
void holds_publish(Holds *holds);

/* On the loop, with effect at once. Requests are counted apart so that a release too many cannot take theirs.
 */
void holds_count_request(Holds *holds, bool holding);
