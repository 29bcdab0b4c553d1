/* The image of a service with --image, and its releases.
 *
 * A release is a folder of root's behind the service's ReleaseLink=, with one file that describes an image.
 * So deploys, rollbacks and reboots need nothing of their own. docs/containers.md has the file's format. */
#pragma once

#include <sys/stat.h>

#include "cli/common/pool.h"
#include "cli/service/release-store.h"

/* In the state folder. */
#define VOLUMES_FOLDER "volumes"
#define VOLUMES_MAX 32

static inline bool volumes_folder_is_roots(const struct stat *status) {
        return S_ISDIR(status->st_mode) && status->st_uid == 0 &&
               (status->st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

/* A container has this many users and groups. Its root is a multiple of that on the host. */
#define CONTAINER_IDS 65536U

/* With --network outbound: where a container finds the host's loopback, and the host's name server. */
#define CONTAINER_HOST_ADDRESS "169.254.1.2"
#define CONTAINER_RESOLVER_ADDRESS "169.254.1.1"

/* Zeroed, it is none. The plain strings belong to a pool. */
typedef struct Image {
        const char *reference; /* as it was typed */
        const char *id;
        int stop_signal;
        Strings ports;    /* the TCP ports that it exposes */
        Strings volumes;  /* paths in the container */
        const char *text; /* all of that, as in a release */
} Image;

void image_release(Image *image);

#define IMAGE_TAKES "a reference such as docker.io/library/nginx:1.27"
#define VOLUME_TAKES "just a path in the container, such as /data (its files lie in the state folder)"

/* Each gives the usual spelling of a valid value, else NULL. */
const char *image_read_reference(Pool *pool, const char *value);
const char *volume_read_path(Pool *pool, const char *value);

/* Describes an image that Podman has. */
int image_inspect(Pool *pool, const char *reference, Image *image, Error *error);

/* The same, but it first pulls what may have changed in a registry, and shows the progress. If that fails, a
 * local copy serves, with a warning; but not the one with the id `live`, which may be NULL. */
int image_fetch(Pool *pool, const char *reference, const char *live, Image *image, Error *error);

/* `folder` is a release, or the link. */
int image_read(Pool *pool, const char *folder, Image *image, Error *error);

/* Stands for the reference of a service whose release cannot be read. */
#define IMAGE_UNKNOWN "unknown"

/* The value of --image has its home in the live release, which a deploy changes. */
const char *image_live_reference(Pool *pool, const char *service);

/* As in "nginx:1.27 (0123456789ab)". NULL unless `folder` is a release that lull has made for an image of the
 * service. Either may be NULL. */
const char *image_describe_release(Pool *pool, const char *service, const char *folder);

/* Begins a release in the open store, and keeps Podman from pruning its image. */
int image_begin_release(const char *service, const Image *image, ReleaseStore *store, Error *error);

/* Only the latter, for a release that is there. */
int image_pin(const char *service, const char *id, Error *error);

/* Lets Podman prune the images that no release of the service names any more. */
int image_unpin_unused(const char *service, Error *error);

/* Removes the releases and the network of the service, if it has any. The images stay, to be pruned. */
int image_forget_all(const char *service, Error *error);

bool image_is_present(const Image *image);

/* Whether a service that uses `port` with `live`, which may be none, would find no server there in `next`. A
 * port that `live` does not expose was the user's choice, and stays. */
bool image_has_moved_from(const Image *live, const Image *next, const char *port);

/* Its ports or volumes, as in "80, 443". */
const char *image_describe_list(Pool *pool, const Strings *list);

/* A VOLUME of `live` that neither `next` nor the service's own `volumes` have, or NULL. */
const char *image_find_dropped_volume(const Image *live, const Image *next, const Strings *volumes);

/* A database that the running app has written outside its volumes, or NULL. */
const char *image_find_unkept_database(Pool *pool, const char *service);
#define UNKEPT_DATABASE "the app writes %s, which is in no volume, and so is gone after each sleep"
const char *image_cure_unkept(Pool *pool, const char *service, const char *file);

const char *image_link_path(Pool *pool, const char *service);
const char *image_release_path(Pool *pool, const char *service, const char *release);
const char *image_socket_path(Pool *pool, const char *service);
const char *image_network_path(Pool *pool, const char *service);
const char *image_volumes_path(Pool *pool, const char *service);

/* The slice that systemd gives all of the service's containers. */
const char *image_slice(Pool *pool, const char *service);

/* What the container's root is on the host. It follows from the id of the service's account, so two services
 * share none, and there is no list to keep. */
int image_find_first_id(const char *service, uid_t *first_id, Error *error);
