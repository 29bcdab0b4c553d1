/* The parts of `lull container`. docs/architecture.md shows how they fit together. */
#pragma once

#include "cli/service/image.h"
#include "proto/container.h"

/* As Podman has it: the container could not be run at all. */
#define EXIT_NO_CONTAINER 125

/* What the service's units tell root's side. Everything is borrowed. */
typedef struct ContainerSettings {
        const char *service;
        bool is_outbound;
        Strings volumes; /* beyond the image's own */
        Strings sockets; /* folders of the host, which appear read-only at the same path */
} ContainerSettings;

/* In the sandbox: has the container run, and returns its exit status. */
int stand_in_run(bool is_server, const char *app, const char *folder, char **words);

/* As root, for one connection: runs the container that it asks for. Returns the unit's exit status. */
int keeper_run(const ContainerSettings *settings);

/* As root, after that: removes what Podman still knows of a container whose processes were killed. */
int keeper_clean_up(Error *error);

/* As root: the network namespace that lull and the containers of one service share. */
int container_network_make(const char *service, Error *error);
