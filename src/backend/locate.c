/* Finds what a request's path stands for beneath a route's Root. */
#include "backend/locate.h"

#include <limits.h>

#include "backend/scripts.h"
#include "backend/warn-once.h"
#include "proto/target.h"

void location_release(Location *location) {
        buffer_release(&location->path);
        node_close(&location->node);
}

static void location_set(Location *location, const char *path, size_t length) {
        buffer_clear(&location->path);
        buffer_append(&location->path, path, length);
}

/* Names the link itself, which may be a folder that leads to any number of files. */
static void report_refused_link(const RouteConfig *route, Root *root, const char *path) {
        CLEANUP(node_close) Node node = NODE_CLOSED;
        for (const char *end = path; *end;) {
                end = strchrnul(end + 1, '/');
                CLEANUP(freep) char *link = strndup(path, (size_t) (end - path));
                if (!link || node_open(&node, root, link) != -EXDEV)
                        continue;
                warn_once("not following the link %s%s, which leads out of Root= to %s; to serve it, add "
                          "LinksInto=%s to [Route %s], or FollowSymlinks=yes for all links",
                          route->root, link, node.target, node.target, route->prefix);
                return;
        }
}

/* Opens location->path and tells what it is. FIFOs, sockets and devices are nothing. */
static int location_open(Location *location, const RouteConfig *route, Root *root) {
        if (buffer_error(&location->path) < 0)
                return -ENOMEM;
        const char *path = buffer_data(&location->path);
        int r = node_open(&location->node, root, path);
        if (r == -EXDEV)
                report_refused_link(route, root, path);
        if (r < 0)
                return error_is_absence(r) ? LOCATED_NOTHING : r;

        if (S_ISDIR(location->node.status.st_mode))
                return LOCATED_FOLDER;
        if (!S_ISREG(location->node.status.st_mode))
                return LOCATED_NOTHING;
        return route_runs_scripts(route) && scripts_match(route->scripts, path) ? LOCATED_SCRIPT
                                                                                : LOCATED_FILE;
}

int location_try(Location *location, const RouteConfig *route, Root *root, const char *path, size_t length,
                 const char *name) {
        location_set(location, path, length);
        if (name[0])
                buffer_printf(&location->path, "/%s", name);
        int r = location_open(location, route, root);
        if (r != LOCATED_NOTHING)
                return r;
        r = node_open(&location->node, root, buffer_data(&location->path));
        if (r >= 0)
                return -EINVAL;
        return r == -EXDEV ? r : LOCATED_NOTHING;
}

/* The first leading part of the path that is a script, as /index.php is of /index.php/a/b. */
static int locate_script(const RouteConfig *route, Root *root, const char *path, Location *location) {
        for (const char *end = path; *end;) {
                end = strchrnul(end + 1, '/');
                location_set(location, path, (size_t) (end - path));
                const char *leading = buffer_data(&location->path);
                if (buffer_error(&location->path) < 0)
                        return -ENOMEM;
                if (end - path >= PATH_MAX || end[-1] == '/')
                        break;
                if (!scripts_match(route->scripts, leading))
                        continue;
                if (path_is_hidden(leading))
                        break;

                int r = location_open(location, route, root);
                if (r == LOCATED_SCRIPT && *end)
                        location->path_info = end;
                if (r != LOCATED_FOLDER)
                        return r;
        }
        return LOCATED_NOTHING;
}

/* `folder` may or may not end in a slash. */
static int locate_index(const RouteConfig *route, Root *root, const char *folder, Location *location) {
        size_t length = strlen(folder);
        if (length > 0 && folder[length - 1] == '/')
                length--;

        for (char **name = route->index; *name; name++) {
                location_set(location, folder, length);
                buffer_append_char(&location->path, '/');
                buffer_append_text(&location->path, *name);
                int r = location_open(location, route, root);
                if (r != LOCATED_NOTHING && r != LOCATED_FOLDER)
                        return r;
        }
        return LOCATED_NOTHING;
}

static int locate_extended(const RouteConfig *route, Root *root, const char *path, Location *location) {
        for (char **extension = route->extensions; *extension && *path; extension++) {
                location_set(location, path, strlen(path));
                buffer_append_text(&location->path, *extension);
                int r = location_open(location, route, root);
                if (r != LOCATED_NOTHING && r != LOCATED_FOLDER)
                        return r;
        }
        return LOCATED_NOTHING;
}

static int locate_exact(const RouteConfig *route, Root *root, const char *path, Location *location) {
        size_t length = strlen(path);
        if (length > 0 && path[length - 1] == '/')
                return locate_index(route, root, path, location);

        location_set(location, path, length);
        int r = location_open(location, route, root);
        if (r == LOCATED_NOTHING)
                return locate_extended(route, root, path, location);
        if (r != LOCATED_FOLDER || (!route->app && !route->fallback && !route->extensions[0]))
                return r;

        /* A folder without an index must not redirect a page that has the same name, such as blog.html. */
        r = locate_index(route, root, path, location);
        if (r == LOCATED_NOTHING)
                return locate_extended(route, root, path, location);
        return r == LOCATED_FILE || r == LOCATED_SCRIPT ? LOCATED_FOLDER : r;
}

/* A page may have a name with a leading dot, as a wiki's /wiki/.NET or a repository browser's .gitignore.
 * Such a path is treated as missing only if nothing on disk has that name, so that no answer tells what a
 * hidden folder holds. */
static int locate_hidden(const RouteConfig *route, Root *root, const char *path, Location *location) {
        if (!route->fallback && !route_passes_on(route))
                return LOCATED_HIDDEN;

        location_set(location, path, path_hidden_length(path));
        int r = location_open(location, route, root);
        if (r == LOCATED_NOTHING || error_is_shortage(r))
                return r;
        if (!route_passes_on(route))
                return LOCATED_HIDDEN;

        /* An app is asked for all that is no file. */
        r = locate_exact(route, root, path, location);
        return r > LOCATED_NOTHING ? LOCATED_HIDDEN : r;
}

int locate(const RouteConfig *route, Root *root, const char *path, Location *location) {
        int r = route_runs_scripts(route) ? locate_script(route, root, path, location) : LOCATED_NOTHING;
        if (r != LOCATED_NOTHING)
                return r;

        if (path_is_hidden(path))
                r = locate_hidden(route, root, path, location);
        else
                r = locate_exact(route, root, path, location);
        if (r != LOCATED_NOTHING || !route->fallback)
                return r;

        location->is_fallback = true;
        location_set(location, route->fallback, strlen(route->fallback));
        r = location_open(location, route, root);
        return r == LOCATED_FOLDER ? LOCATED_NOTHING : r;
}
