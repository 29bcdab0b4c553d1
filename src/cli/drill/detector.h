/* Watches a server from outside for evidence that it was restarted or reloaded, without the server's help.
 *
 * A server is the processes that hold its listener or write its responses, and their descendants. One of them
 * ending or executing anew is evidence. lull's reload replaces no process, so there it is the generation. */
#pragma once

#include "base/address.h"
#include "cli/drill/record.h"
#include "cli/host/procfs.h"
#include "sys/tcp-table.h"

typedef struct RestartDetector {
        const Address *listener; /* borrowed */

        /* The listener as it was last seen. */
        int socket_file; /* held so that a new file cannot get its inode number; -1 without a file */
        uint64_t unix_inode;
        TcpListeners tcp;

        Processes server;
        uint64_t work;
        bool server_worked; /* it used the processor during the scan */
        bool outdated;      /* a process ended during the scan, or none was found */

        UnixListener control; /* without a name unless the server is lull and tells its generation */
        uint64_t generation, requests;
        pid_t counting; /* the lull that ran before there was traffic, or 0 */
        uint64_t requests_before;
} RestartDetector;

/* Needs detector_close() even after a failure. */
int detector_open(RestartDetector *detector, const Address *listener, Error *error);
void detector_close(RestartDetector *detector);

/* A scan precedes each action, and only a process that lives all through it counts. That leaves out those
 * which come and go with requests. `main_process` is a service's, or 0. */
int detector_begin_scan(RestartDetector *detector, pid_t main_process, const Progress *progress);
void detector_end_scan(RestartDetector *detector);

bool detector_knows_generation(const RestartDetector *detector);

/* Call before the first request. An app may use the processor without one, so lull's count tells more. */
void detector_note_request_count(RestartDetector *detector, pid_t main_process);

/* Whether the last scan found a server that the requests cannot have reached. */
bool detector_saw_no_traffic(const RestartDetector *detector);

/* If there is evidence of a change since the scan, describes it. */
bool detector_saw_change(const RestartDetector *detector, char evidence[NOTE_MAX]);

/* Whether the listener was replaced since the last call. */
bool detector_take_rebind(RestartDetector *detector);
