/* What a program on liblull adds to the server. */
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

        /* The exit is decided, and no hold can put it off any more. The apps may take a while to stop. */
        void (*leave)(void *userdata);

        /* After the last request, if start() succeeded. */
        void (*stop)(void *userdata);
} ServerHooks;
