/* Finds what a request's path stands for beneath a route's Root, by Index=, Extensions=, Scripts= and
 * Fallback=. */
#pragma once

#include "config/config.h"
#include "sys/beneath.h"

typedef enum Located {
        LOCATED_NOTHING,
        LOCATED_HIDDEN, /* a dot file */
        LOCATED_FOLDER, /* named without its trailing slash */
        LOCATED_FILE,
        LOCATED_SCRIPT,
} Located;

/* A regular file, for LOCATED_FILE and LOCATED_SCRIPT. */
typedef struct Location {
        Buffer path; /* below the root, starting with "/" */
        Node node;
        const char *path_info; /* the end of the request's path that follows a script's name, or NULL */
        bool is_fallback;
} Location;

#define LOCATION_EMPTY ((Location){ .node = NODE_CLOSED })

/* `path` is what follows the route's prefix. Returns a Located or a negative errno. */
int locate(const RouteConfig *route, Root *root, const char *path, Location *location);
void location_release(Location *location);

/* Looks at just the first `length` bytes of the path, followed by `name` unless that is empty. It returns as
 * locate() does, but -EXDEV for a link that is not followed, and -EINVAL for a special file. */
int location_try(Location *location, const RouteConfig *route, Root *root, const char *path, size_t length,
                 const char *name);

/* Whether the route's app runs the files that match Scripts=, and is asked for nothing else. */
static inline bool route_runs_scripts(const RouteConfig *route) {
        return route->app && route->app->protocol != PROTOCOL_HTTP && route->scripts[0];
}

/* Whether the route's app is asked for whatever is not a file. */
static inline bool route_passes_on(const RouteConfig *route) {
        return route->app && !route_runs_scripts(route);
}

/* Whether an error of root_open() or node_open() means that, for a client, nothing is there. */
static inline bool error_is_absence(int error) {
        return error == -ENOENT || error == -ENOTDIR || error == -ENAMETOOLONG || error == -ELOOP ||
               error == -EXDEV;
}

/* Whether it means that the server lacks something, which may pass. */
static inline bool error_is_shortage(int error) {
        return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}
