/* One real request to a service under systemd, and the reason if it goes wrong. It wakes the service. */
#pragma once

#include "base/address.h"
#include "cli/host/account.h"
#include "cli/service.h"

/* Longer than a default start and a default response together, so that lull's own verdict comes first. */
#define PROBE_PATIENCE (125 * SECOND)

typedef struct ServiceProbe {
        /* Set by the caller, with `fd` at -1. */
        Pool *pool;
        sd_bus *bus;
        const char *name;
        bool user;
        Address address;

        int fd; /* stays open, and so keeps the service awake, until probe_release() */
        int status;
        Usec began, took;
} ServiceProbe;

/* Connects as the account, or as this process if that is NULL. Returns 0 or what connect() failed with. */
int probe_connect(ServiceProbe *probe, const Account *account);

/* Sends a GET. No answer and a status from 500 up are errors, whose text has what the service said. */
int probe_ask(ServiceProbe *probe, const char *path, Error *error);
void probe_release(ServiceProbe *probe);
