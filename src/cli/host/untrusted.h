/* The boundary to root: how a command follows a path that another account can change.
 *
 * Root walks a path one name at a time. From the first name that is not root's alone, it goes on with the
 * rights of that name's owner. So a link, wherever it leads, yields only what its maker could have had
 * anyway. For a caller other than root, every function here acts as the plain system call does.
 *
 * file_read() goes this way in every command, and with it each config, record and environment file. */
#pragma once

#include <sys/stat.h>

#include "cli/host/account.h"

/* A name for a descriptor, for calls that refuse one with O_PATH. */
typedef struct DescriptorPath {
        char text[sizeof("/proc/self/fd/2147483647")];
} DescriptorPath;

DescriptorPath descriptor_path(int fd);

/* Where a path ends, and who had a say in that. It starts as PLACE_CLOSED. */
typedef struct Place {
        int fd; /* O_PATH */
        struct stat status;
        int folder; /* O_PATH: the one that holds it */

        Account account; /* root, if nobody else can change the way */
        bool linked;     /* the way has a link that this account can change */
        bool strays;     /* and such a link has led out of the folders that the account can change */

        struct stat link_folder; /* which holds the first such link */
        Pool pool;
} Place;

#define PLACE_CLOSED ((Place){ .fd = -1, .folder = -1 })

/* It needs place_close() after a failure too. */
int place_find(Place *place, const char *path, Error *error);
void place_close(Place *place);

/* For a place in which root then works with its own rights: -EPERM if the way strays. */
int place_find_strictly(Place *place, const char *path, Error *error);

/* The path without links of a place that was found at `path`. */
const char *place_real_path(const Place *place, Pool *pool, const char *path);

/* Whether it is root's own, and only lies in another account's folder: no link of either kind leads to it. */
bool place_is_roots(const Place *place);

/* Runs the action with the rights of the place's account, and returns its result. Create, rename and delete
 * in a folder this way, relative to place->fd. */
int place_act(const Place *place, int (*action)(const void *userdata), const void *userdata);

/* The same for an action that makes or removes only names of lull's own in place->fd, and follows no link. In
 * a folder of root's that no foreign link has led to, root keeps its rights. */
int place_act_inside(const Place *place, int (*action)(const void *userdata), const void *userdata);

/* Opens a regular file or a folder for reading, and returns the descriptor. It never waits, and refuses
 * anything else. */
int untrusted_open(const char *path, Error *error);

/* The same for a place that was found at `path`. */
int place_open(const Place *place, const char *path, Error *error);

/* Connects a Unix socket. The server sees the place's account as its peer. Returns 0 or a negative errno,
 * which is -ELOOP if another account has put a link in the socket's place. */
int untrusted_connect(int socket_fd, const char *path);

/* For an action that does what the server at a socket says: runs it as the account that can answer there. */
int untrusted_act_for_server(const char *path, int (*action)(const void *userdata), const void *userdata);

/* The path without links, for root to label, give away or write to. A path that leads nowhere stays as it is.
 * NULL if it strays, or is closed to the account that can change it. */
const char *untrusted_real_path(Pool *pool, const char *path);

/* Replaces the path with that real one, or words the refusal. */
int untrusted_resolve(Pool *pool, const char **path, Error *error);
