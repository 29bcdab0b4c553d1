/* Finds the faults of a candidate that no process of it would show. */
#include "server/checks.h"

#include <dirent.h>
#include <fcntl.h>

#include "backend/closed-folders.h"
#include "backend/locate.h"
#include "config/shell-syntax.h"
#include "server/state.h"

#define CLOSED_CURE ", so visitors would get 403; open the release to its account, as with `chmod -R a+rX`"

int listeners_check_access(const Config *config, Error *error) {
        if (access_is_restricted(&config->server))
                return 0;
        for (size_t i = 0; i < server.sockets.n_listeners; i++) {
                const Address *address = &server.sockets.listeners[i].address;
                if (address_is_abstract(address))
                        return error_set(
                                error, -EINVAL,
                                "the abstract socket %s has no owner or mode, so anyone could connect; "
                                "set AllowUsers= or AllowGroups= in [Server]",
                                address_format(address).text);
        }
        return 0;
}

int release_check_settings(const Release *candidate, const Release *live, Error *error) {
        const Config *config = candidate->config;
        int r = listeners_check_access(config, error);
        if (r < 0)
                return r;

        /* This is what a failed copy leaves. A program's handlers need no route. */
        if (config->n_routes == 0 && live->config->n_routes > 0 && !server.hooks.claim)
                return error_set(error, -EINVAL,
                                 "%s has no [Route] any more; to answer every request with 404, "
                                 "write [Route /] and Deny=yes",
                                 server.config_path);
        r = config_check_commands(config, error);
        return r < 0 ? r : config_check_relative_paths(config, error);
}

/* What a route's root has of the things that visitors depend on. */
typedef struct Contents {
        bool has_anything, has_index, has_fallback;
} Contents;

static bool folder_has(int folder, const char *name) {
        return faccessat(folder, name + strspn(name, "/"), F_OK, 0) == 0;
}

/* A folder that cannot be listed may still serve. */
static bool folder_is_empty(const char *path) {
        DIR *listing = opendir(path);
        if (!listing)
                return errno == ENOENT;
        const struct dirent *entry = readdir(listing);
        while (entry && entry->d_name[0] == '.')
                entry = readdir(listing);
        bool is_empty = !entry;
        (void) closedir(listing);
        return is_empty;
}

static Contents contents_find(const char *root, const RouteConfig *route) {
        Contents contents = { .has_anything = !folder_is_empty(root) };
        CLEANUP(closep) int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        for (char **name = route->index; *name; name++)
                contents.has_index |= folder_has(folder, *name);
        contents.has_fallback = route->fallback && folder_has(folder, route->fallback);
        return contents;
}

static bool route_depends_on_root(const RouteConfig *route) {
        return route && route->root && !route->deny && (!route_passes_on(route) || route->app->is_own_apache);
}

/* A CGI program may be closed to reading, and a server behind Connect= has rights of its own. */
static bool route_reads_its_pages(const RouteConfig *route) {
        const AppConfig *app = route->app;
        return !app || app->is_own_apache || (app_config_runs_php(app) && app->connect.length == 0);
}

static int check_readable(int folder, const char *root, const char *name, Error *error) {
        name += strspn(name, "/");
        if (faccessat(folder, name, R_OK, 0) == 0 || errno != EACCES)
                return 0;
        return error_set(error, -EACCES, "the service may not read %s/%s" CLOSED_CURE, root, name);
}

/* The probe would take that 403 for an answer. */
static int check_first_pages(const char *root, const RouteConfig *route, Error *error) {
        if (access(root, X_OK) < 0 && errno == EACCES)
                return error_set(error, -EACCES, "the service may not enter %s" CLOSED_CURE, root);
        CLEANUP(closep) int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        char **index = route->index;
        while (*index && !folder_has(folder, *index))
                index++;
        int r = *index ? check_readable(folder, root, *index, error) : 0;
        if (r >= 0 && route->fallback)
                r = check_readable(folder, root, route->fallback, error);
        return r;
}

/* A root may have no index, or be empty, on purpose. So it is held against a candidate only if the same route
 * has it in the live release, and a link has led away from there. */
static int check_root(const Release *candidate, const Release *live, const RouteConfig *route, Error *error) {
        const RouteConfig *before = config_find_route(live->config, route->prefix);
        CLEANUP(freep) char *root = release_root(candidate, route);
        if (!root)
                return error_set(error, -ENOMEM, "%m");
        bool links_have_moved = !pins_equal(&candidate->pins, &live->pins) ||
                                (candidate->folder && !release_has_folder(live, candidate->folder));
        if (links_have_moved && route_reads_its_pages(route)) {
                int r = check_first_pages(root, route, error);
                if (r < 0)
                        return r;
        }

        Contents has = contents_find(root, route);
        if (route->fallback && !has.has_fallback)
                return error_set(error, -ENOENT, "%s%s is missing, which is the Fallback= of [Route %s]",
                                 root, route->fallback, route->prefix);

        if (!links_have_moved || !route_depends_on_root(before) || !streq(before->prefix, route->prefix))
                return 0;
        CLEANUP(freep) char *old_root = release_root(live, before);
        if (!old_root)
                return error_set(error, -ENOMEM, "%m");
        Contents had = contents_find(old_root, before);
        if (had.has_anything && !has.has_anything)
                return error_set(error, -ENOENT,
                                 "%s is empty, so [Route %s] would answer 404 where it serves %s now; "
                                 "if that is meant, remove the route",
                                 root, route->prefix, old_root);
        if (had.has_index && !has.has_index && route->index[0] && !has.has_fallback)
                return error_set(
                        error, -ENOENT,
                        "%s has no file of Index=, such as %s, so [Route %s] would lose its first page; "
                        "if that is meant, give the route an empty Index=",
                        root, route->index[route_runs_scripts(route) && route->index[1] ? 1 : 0],
                        route->prefix);
        return 0;
}

static int check_root_rules(const Release *candidate, const RouteConfig *route, Error *error) {
        CLEANUP(freep) char *root = release_root(candidate, route);
        return root ? folders_check_root(route, root, error) : error_set(error, -ENOMEM, "%m");
}

int release_check_folders(const Release *candidate, const Release *live, Error *error) {
        const Config *config = candidate->config;
        if (config->server.release_link && folder_is_empty(candidate->folder))
                return error_set(error, -ENOENT, "the release %s is empty", candidate->folder);

        int r = 0;
        for (size_t i = 0; i < config->n_routes && r >= 0; i++) {
                const RouteConfig *route = &config->routes[i];
                if (route_depends_on_root(route))
                        r = check_root(candidate, live, route, error);
                if (r >= 0 && route->root)
                        r = check_root_rules(candidate, route, error);
        }
        return r;
}
