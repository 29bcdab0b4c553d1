/* The server as a whole: what `lull serve` and lull_server_main() both run. One at a time in a process. */
#pragma once

#include "server/hooks.h"

/* Takes the flags of `lull serve` and returns its exit status. With hooks, the config file is optional, and
 * children that the server did not start are left for the program to wait for. */
int server_main(int argc, char **argv, const ServerHooks *hooks);

/* Blocks the signals that the server handles. A program calls this before it starts a thread. */
void server_block_signals(void);

/* Background work: while the count is not 0 there is no idle exit, and a stop waits up to DrainTimeoutSec. */
void server_set_holds(unsigned count);
