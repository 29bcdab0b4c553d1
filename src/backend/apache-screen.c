/* Finds the file that Apache takes a path for, and asks the route's rules about it. */
#include "backend/apache-screen.h"

#include "backend/locate.h"
#include "backend/scripts.h"
#include "proto/apache-fields.h"
#include "proto/fields.h"
#include "proto/target.h"

/* As Apache does, it goes down the path until it meets what is no folder, and then tries the indexes. */
static int location_walk(Location *location, const RouteConfig *route, Root *root, const char *path) {
        size_t length = 0;
        int r = LOCATED_FOLDER;
        while (r == LOCATED_FOLDER && path[length] && path[length + 1]) {
                length += 1 + strcspn(path + length + 1, "/");
                r = location_try(location, route, root, path, length, "");
                if (r > LOCATED_NOTHING && path_is_hidden(buffer_data(&location->path)))
                        return LOCATED_HIDDEN;
        }
        location->path_info = path + length;
        if (r != LOCATED_FOLDER)
                return r;

        location->path_info = "";
        for (char **name = route->index; *name; name++) {
                r = location_try(location, route, root, path, length, *name);
                if (r != LOCATED_NOTHING && r != LOCATED_FOLDER)
                        return r;
        }
        return LOCATED_NOTHING;
}

static int file_is_refused(const Config *config, const RouteConfig *route, Root *root,
                           const Location *location, Script *script) {
        const char *file = buffer_data(&location->path);
        CLEANUP(buffer_release) Buffer name = { 0 };
        buffer_printf(&name, "%s%s", streq(route->prefix, "/") ? "" : route->prefix, file);
        if (buffer_error(&name) < 0)
                return -ENOMEM;
        const RouteConfig *owner = config_find_route(config, buffer_data(&name));
        if ((owner && owner->deny) || file_rules_deny(&route->file_rules, file))
                return true;
        if (!route_is_apaches(route) || !scripts_match(route->scripts, file))
                return scripts_withhold(config, route, root, file, &location->node);

        script->name = buffer_steal(&name);
        script->path_info = strdup(location->path_info);
        return script->path_info ? false : -ENOMEM;
}

int apache_screen_request(const Config *config, const RouteConfig *route, const char *path, Script *script) {
        CLEANUP(root_close) Root root = ROOT_CLOSED;
        int r = root_open(&root, route->root, route->follow_symlinks);
        if (r < 0)
                return error_is_shortage(r) ? r : true;
        root.link_folders = route->links_into;

        const char *inside = path_after_prefix(path, route->prefix);
        CLEANUP(location_release) Location location = LOCATION_EMPTY;
        r = location_walk(&location, route, &root, inside);
        if (r == LOCATED_FILE)
                return file_is_refused(config, route, &root, &location, script);
        if (r == LOCATED_NOTHING)
                return file_rules_deny_folder(&route->file_rules, inside);
        return error_is_shortage(r) ? r : true;
}

static int path_is_refused(const Config *config, const char *request_path, const char *encoded) {
        CLEANUP(buffer_release) Buffer path = { 0 };
        int r = path_normalize(encoded, strlen(encoded), &path);
        if (r < 0)
                return r == -ENOMEM ? r : true;
        if (streq(buffer_data(&path), request_path))
                return false;

        const RouteConfig *route = config_find_route(config, buffer_data(&path));
        if (!route || route->deny || !route->root)
                return !route || route->deny;
        CLEANUP(script_release) Script unused = { 0 };
        return apache_screen_request(config, route, buffer_data(&path), &unused);
}

int apache_screen_reply(const Config *config, const char *request_path, int status, Buffer *fields) {
        if (buffer_error(fields) < 0)
                return -ENOMEM;
        Buffer others = { 0 };
        bool named = false;
        int refused = false;
        FIELDS_FOREACH (name, value, fields) {
                if (!strcaseeq(name, APACHE_PATH_FIELD)) {
                        fields_add(&others, name, value);
                } else if (refused == 0) {
                        named = true;
                        refused = path_is_refused(config, request_path, value);
                }
        }
        buffer_release(fields);
        *fields = others;

        /* Apache names no path when it refuses the request's very head. */
        return named ? refused : status < 400;
}
