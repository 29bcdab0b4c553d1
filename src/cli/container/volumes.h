/* The volumes of a service: folders in its state folder that only root and its containers can reach. */
#pragma once

#include "cli/service/image.h"

/* Opens the folder that holds them, makes it if need be, and locks it until the descriptor is closed. The
 * service's account owns the folder around it, so it is good only as a descriptor, never by its path. */
int volumes_open(const char *service, Error *error);

/* Mounts that descriptor at image_volumes_path(), where only root can change the way. Podman needs a path. */
int volumes_show(Pool *pool, int volumes, const char *service, Error *error);

typedef struct Volume {
        const char *path; /* in the container */
        const char *name; /* of its folder; set by volume_prepare(), like the next */
        bool wants_owner; /* it is new and the image has no such folder, so the image's user is to own it */
} Volume;

/* A new volume gets what the image has at that path. One that has come from another host, or from Docker, is
 * given to the ids from `first_id` on. */
int volume_prepare(Pool *pool, int volumes, const Image *image, uid_t first_id, Volume *volume, Error *error);
