/* The receiving end of $NOTIFY_SOCKET, and the descriptors that a server leaves there for the next one. */
#pragma once

#include <sys/types.h>

#include "base/address.h"

#define STORE_MAX 256

typedef struct StoreEntry {
        int fd;
        char name[32];
} StoreEntry;

typedef struct Store {
        int fd; /* to poll */
        AddressText address;
        StoreEntry entries[STORE_MAX];
        size_t count;
} Store;

/* Needs store_close() even after a failure. */
int store_open(Store *store);
void store_close(Store *store);

/* Handles the notifications that wait, and ignores those that `server` did not send. */
void store_receive(Store *store, pid_t server);

/* Closes the descriptors of that name, or all for NULL. */
void store_remove(Store *store, const char *name);
