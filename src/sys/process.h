/* A child and its process group, watched from the loop until the last member is gone. */
#pragma once

#include "sys/loop.h"
#include "sys/spawn.h"

/* Embedded in its owner, who zeroes it and sets the callbacks. Both come from the loop. */
typedef struct Process {
        void (*exited)(struct Process *process); /* the leader did; `status` is set */
        void (*gone)(struct Process *process);   /* so did the whole group; it may be reused or freed */

        pid_t pid; /* 0 once the group is gone */
        int status;
        bool reaped, reported, terminating, killed;
        Timer review, escalation;
        List link;
} Process;

int process_start(Process *process, const Spawn *plan, Error *error);

/* Sends the group SIGTERM, and SIGKILL after `patience`. Does nothing the second time, or without a group. */
void process_terminate(Process *process, Usec patience);

/* "exited with status 3" or "was killed by SIGSEGV" */
typedef struct ExitText {
        char text[48];
} ExitText;

ExitText process_describe_exit(const Process *process);

/* Declares that every child of this process is an app or an app's orphan, none of an embedding program. */
void processes_claim_all(void);

/* Kills the orphans that left their group. For when no app is awake; needs processes_claim_all(). */
void processes_kill_strays(void);

/* Kills what is left, without callbacks, and lets go of the loop. */
void processes_close(void);
