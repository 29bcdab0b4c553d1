/* The server as a whole: what `lull serve` and lull_server_main() both run. One at a time in a process. */
#pragma once

#include "backend/exchange.h"

/* How a program that embeds the server takes part. Any callback may be NULL; all run on the loop. */
typedef struct ServerHooks {
        void *userdata;

        /* The program is an [App], so the lull above decides when it sleeps. */
        bool supervised;

        /* Offered each request that is allowed, is not for health or metrics, and is not under Deny=yes.
         * Returns true if it gave a response or attached a back end; else the config's routes get it. */
        bool (*claim)(Exchange *exchange, void *userdata);

        /* Before the first request. An error ends the server with exit status 1. */
        int (*start)(void *userdata, Error *error);

        /* The last step of a reload before the switch. An error fails the reload. */
        int (*reload)(void *userdata, Error *error);

        /* A stop has begun. Requests are still served, but those without an end should now be ended. */
        void (*drain)(void *userdata);

        /* After the last request, if start() succeeded. */
        void (*stop)(void *userdata);
} ServerHooks;

/* Takes the flags of `lull serve` and returns its exit status. With hooks, the config file is optional, and
 * children that the server did not start are left for the program to wait for. */
int server_main(int argc, char **argv, const ServerHooks *hooks);

/* Blocks the signals that the server handles. A program calls this before it starts a thread. */
void server_block_signals(void);

/* Background work: while the count is not 0 there is no idle exit, and a stop waits up to DrainTimeoutSec. */
void server_set_holds(unsigned count);
