/* Brings a service in line with the files that were just written, and proves it with a request. */
#pragma once

#include "cli/service/install.h"
#include "cli/service/probe.h"

/* Makes one try to bring a first release live. Once the app starts, it sets the probe's `began` and calls its
 * `watch`. If the app then fails, it sets `app_failed`. */
typedef struct Deployer {
        int (*attempt)(struct Deployer *deployer, ServiceProbe *probe, Error *error);
        bool is_live;
} Deployer;

typedef struct Activation {
        /* Set by the caller. */
        Installation *installation;
        bool enable;             /* the socket is enabled and started too */
        bool has_new_app;        /* how it listens and locks is yet to be seen */
        bool (*cancelled)(void); /* or NULL */
        Deployer *deployer;      /* without one, a service that awaits its release is not tried */

        bool has_begun, looks_for_ports;
        const char *flaw; /* of a release that is live all the same, or NULL */
        Effect done;      /* the most that was done to the running service */
} Activation;

/* A new app that turns out to bind a port or to lock its data gets the flags for that, and the report says
 * so. */
int activate(Activation *activation, Error *error);

/* After installation_undo(): returns the running service to the old files. */
int activation_undo(Activation *activation, Error *error);
