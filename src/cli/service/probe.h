/* One real request to a service under systemd, and the reason if it goes wrong. It wakes the service. */
#pragma once

#include "base/address.h"
#include "cli/host/account.h"
#include "cli/host/paths.h"
#include "cli/systemd/bus.h"

/* Longer than a default start and a default response together, so that lull's own verdict comes first. */
#define PROBE_TIMEOUT (125 * SECOND)

typedef struct ServiceProbe {
        /* Set by the caller, with `fd` at -1. */
        Pool *pool;
        sd_bus *bus;
        const char *name;
        bool user;
        Address address;
        const char *host;   /* NULL for localhost */
        const char *folder; /* where the app's relative paths start, or NULL */

        /* Called a few times a second while the answer is awaited; an error ends the wait. May be NULL. */
        int (*watch)(void *userdata, Error *error);
        void *userdata;

        int fd; /* stays open, and so keeps the service awake, until probe_release() */
        const char *path;
        int status;
        bool app_failed;  /* as opposed to answering with an error */
        const char *hint; /* how to get past the sandbox, if the error blames that; or NULL */
        Usec began, took;
} ServiceProbe;

/* Connects as the account, or as this process if that is NULL. Returns 0 or what connect() failed with. */
int probe_connect(ServiceProbe *probe, const Account *account);

/* Sends a GET. No answer and a status from 500 up are errors, whose text has what the service said. */
int probe_ask(ServiceProbe *probe, const char *path, Error *error);

/* Adds to an error that quotes the app how to get past the sandbox, if that is to blame. Returns `code`. */
int probe_explain(ServiceProbe *probe, int code, Error *error);

void probe_release(ServiceProbe *probe);
