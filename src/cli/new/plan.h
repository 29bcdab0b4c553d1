/* A service that `lull new` is about to make, and the steps that it goes through. */
#pragma once

#include "cli/host/batch.h"
#include "cli/host/sandbox.h"
#include "cli/new/proxy.h"
#include "cli/service.h"
#include "cli/shorthand.h"

typedef struct Plan {
        Pool pool;
        Layout layout;

        /* From the command line. */
        Shorthand app;
        const Proxy *proxy;
        const char *proxy_group, *account, *domain; /* or NULL */
        Strings writable;
        Usec idle;
        bool outbound, dry_run, force, now;

        /* Set by plan_resolve(), which also fills in the proxy's group and makes the paths absolute. */
        const char *lull;
        const char *socket_user;
        const char *shown[2]; /* the account's home, if the app has files there */
        Sandbox sandbox;
        bool selinux;

        /* Set by plan_render(), in the order of FileRole. */
        BatchFile files[N_FILE_ROLES];
        size_t n_files;
        const char *selinux_warnings;
} Plan;

/* Checks the wishes against the host and decides what they leave open. */
int plan_resolve(Plan *plan, Error *error);

/* Fails if the name or one of the files is taken. The bus is NULL if systemd cannot be asked. */
int plan_claim(Plan *plan, sd_bus *bus, Error *error);

int plan_render(Plan *plan, Error *error);

/* Tells on stderr what will not work, or is not protected, as the user may think. */
void plan_advise(Plan *plan);

/* Enables and starts the written units, and makes one request, whose outcome it describes. */
int plan_activate(Plan *plan, sd_bus *bus, const char **outcome, Error *error);

void plan_release(Plan *plan);

static inline bool plan_needs_port(const Plan *plan) {
        return plan->app.program && plan->app.listen == LISTEN_BY_PORT;
}
