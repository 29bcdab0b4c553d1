/* What the processes of a running service listen on and lock. It takes root, or the service's own user. */
#pragma once

#include "cli/common/pool.h"
#include "cli/host/paths.h"
#include "cli/systemd/bus.h"

#define PORTS_MAX 16

/* Sorted by number, each once. */
typedef struct Ports {
        struct {
                uint16_t number;
                bool on_loopback; /* and on nothing else */
                pid_t pid;
        } items[PORTS_MAX];
        size_t count;
} Ports;

/* By the setting of its unit. Anyone may ask. */
bool service_forbids_ip_sockets(sd_bus *bus, const char *name);

/* The TCP ports that its apps listen on, in whichever network the service has. */
Ports service_find_ports(Pool *pool, sd_bus *bus, const char *name);

/* The same, but none if an app has taken the listener that lull gave it, and without those that the kernel
 * picked. */
Ports service_find_stray_ports(Pool *pool, sd_bus *bus, const char *name);

/* The host's TCP ports that these units listen on, and the port `also`, whoever has it. That may be 0. */
Ports units_find_ports(Pool *pool, sd_bus *bus, const Strings *units, uint16_t also);

/* "3000, 9090" */
const char *ports_describe(Pool *pool, const Ports *ports);

/* A file that an app keeps locked against all others, or NULL. */
const char *service_find_locked_file(Pool *pool, sd_bus *bus, const char *name);
