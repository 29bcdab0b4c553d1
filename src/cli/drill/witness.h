/* Watches a server from outside for proof that an action has happened, without the server's help.
 *
 * A server is the processes that hold its listener or write its responses, and their descendants. One of them
 * ending or executing anew is proof. lull's reload replaces no process, so there it is the generation. */
#pragma once

#include "cli/drill/record.h"
#include "cli/drill/subject.h"
#include "cli/host/procfs.h"

typedef struct Witness {
        const Subject *subject;

        int socket_file; /* held so that a new file cannot get its inode number; -1 without a file */
        uint64_t socket_inode;

        Processes server;
        uint64_t work;
        bool server_worked; /* it used the processor between the two surveys */
        bool outdated;      /* the survey found no process, or one has ended since */

        UnixListener control; /* without a name unless the server is lull and tells its generation */
        uint64_t generation;
} Witness;

/* Needs witness_close() even after a failure. */
int witness_open(Witness *witness, const Subject *subject, Error *error);
void witness_close(Witness *witness);

/* Two surveys precede an action, and only a process that is in both counts. That leaves out those which come
 * and go with requests. `progress` names the processes that have answered. */
int witness_survey(Witness *witness, const Progress *progress);
void witness_survey_again(Witness *witness);

/* If there is proof of a change since the surveys, describes it. */
bool witness_saw_change(const Witness *witness, char evidence[NOTE_MAX]);

/* Whether the socket was bound anew since the last call. */
bool witness_take_rebind(Witness *witness);
