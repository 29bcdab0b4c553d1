/* A child and all that descend from it, however they detach, watched from the loop until the last is gone. */
#pragma once

#include "sys/loop.h"
#include "sys/process-tree.h"
#include "sys/spawn.h"

/* Embedded in its owner, who zeroes it and sets the callbacks. Both come from the loop. */
typedef struct Process {
        void (*exited)(struct Process *process); /* the leader did; `status` is set */
        void (*gone)(struct Process *process);   /* so did all the others; it may be reused or freed */

        pid_t pid; /* of the leader and its group; 0 once all are gone */
        int status;
        uint64_t tag;
        int quit_signal, kill_signal; /* see Spawn */
        bool reaped, reported, killed, has_orphans;
        bool group_ended;   /* its number may now be another's */
        Usec terminated_at; /* on CLOCK_BOOTTIME; 0 until it is told to end */
        Timer reminder, escalation;
        List link;
} Process;

int process_start(Process *process, const Spawn *plan, Error *error);

/* Sends them all SIGTERM, and SIGKILL after `patience`. A further call can only bring that forward. If the
 * leader has a `quit_signal`, it gets that, and the others get SIGTERM only when it has exited. */
void process_terminate(Process *process, Usec patience);
void process_kill(Process *process);

/* Visits the leader, if it lives, and all the others. */
void process_walk(const Process *process, ProcessVisitor visit, void *userdata);

size_t process_count(const Process *process);
Usec process_cpu_time(const Process *process);
bool process_is_frozen(const Process *process); /* the leader is */

/* Ends the effect of Spawn.expendable. */
void process_protect(const Process *process);

/* "exited with status 3" or "was killed by SIGSEGV" */
typedef struct ExitText {
        char text[48];
} ExitText;

ExitText process_describe_exit(const Process *process);

/* Declares that every child of this process is an app or an app's orphan, none of an embedding program. */
void processes_claim_all(void);

/* Kills the orphans that belong to no Process, having changed their tag. Needs processes_claim_all(). */
void processes_kill_strays(void);

/* Kills what is left, without callbacks, and lets go of the loop. */
void processes_close(void);
