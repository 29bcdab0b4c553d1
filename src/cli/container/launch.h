/* Puts together the `podman run` for a request. */
#pragma once

#include "cli/container/container.h"

/* In the unit's own runtime folder, where Podman leaves these for as long as the container exists. */
#define CONTAINER_ID_FILE "id"
#define CONTAINER_PID_FILE "pid"

/* Starts zeroed. */
typedef struct PodmanRun {
        Pool pool;
        Image image;
        Strings command;
        bool lacks_memory;
} PodmanRun;

/* It also prepares the volumes, and a file with the variables in `folder`. */
int podman_run_prepare(PodmanRun *run, const ContainerSettings *settings, const ContainerRequest *request,
                       const char *folder, bool has_terminal, Error *error);

void podman_run_release(PodmanRun *run);
