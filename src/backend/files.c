/* Turns what a path stands for beneath a route's Root into a response, or into a script for its app. */
#include "backend/files.h"

#include "backend/apache-screen.h"
#include "backend/closed-folders.h"
#include "backend/locate.h"
#include "backend/scripts.h"
#include "backend/warn-once.h"
#include "base/log.h"
#include "proto/mime.h"
#include "proto/target.h"

/* The file that is sent: the one that was asked for, or its compressed sibling. */
typedef struct Variant {
        Node sibling;
        const Coding *coding; /* NULL for the file itself */
        bool varies;          /* another Accept-Encoding could get another one */
} Variant;

static void variant_release(Variant *variant) {
        node_close(&variant->sibling);
}

static int answer(Exchange *exchange, int status) {
        exchange_answer(exchange, status, NULL);
        return FILES_ANSWERED;
}

static int answer_with_field(Exchange *exchange, int status, const char *name, const char *value) {
        exchange_answer(exchange, status, NULL);
        fields_add(&exchange->response.fields, name, value);
        return FILES_ANSWERED;
}

/* A normalised path has no empty segment and an encoded one no backslash, so this never names a host. */
static int redirect_to_folder(Exchange *exchange) {
        const Request *request = &exchange->request;
        CLEANUP(buffer_release) Buffer target = { 0 };
        path_encode(request->path, &target);
        buffer_append_char(&target, '/');
        if (request->query)
                buffer_printf(&target, "?%s", request->query);
        if (buffer_error(&target) < 0)
                return -ENOMEM;

        /* After a 301, clients repeat a POST as a GET. */
        int status = request->is_get || request->is_head ? 301 : 308;
        return answer_with_field(exchange, status, "Location", buffer_data(&target));
}

/* Returns 1 if the file has a sibling in that coding which may be sent, else 0 or a shortage. */
static int sibling_open(Node *sibling, const Exchange *exchange, const RouteConfig *route, Root *root,
                        const char *file, const Coding *coding) {
        CLEANUP(buffer_release) Buffer path = { 0 };
        buffer_append_text(&path, file);
        buffer_append_text(&path, coding->suffix);
        if (buffer_error(&path) < 0)
                return -ENOMEM;

        if (file_rules_deny(&route->file_rules, buffer_data(&path)))
                return 0;

        int r = node_open(sibling, root, buffer_data(&path));
        if (r < 0 || sibling->fd < 0 || !S_ISREG(sibling->status.st_mode))
                return error_is_shortage(r) ? r : 0;
        r = scripts_withhold(exchange->config, route, root, buffer_data(&path), sibling);
        return r < 0 ? r : !r;
}

static int variant_choose(Variant *variant, const Exchange *exchange, const RouteConfig *route, Root *root,
                          const char *file) {
        const Coding *ranked[CODINGS];
        size_t accepted = codings_rank(exchange->request.accept_encoding, ranked);

        /* Codings that this client refuses are looked for too, since a cache must know of them. */
        for (size_t i = 0; i < CODINGS && !variant->varies; i++) {
                int r = sibling_open(&variant->sibling, exchange, route, root, file, ranked[i]);
                if (r < 0)
                        return r;
                variant->varies = r > 0;
                variant->coding = r > 0 && i < accepted ? ranked[i] : NULL;
        }
        return 0;
}

static int send_variant(Exchange *exchange, const RouteConfig *route, const Root *root, Location *location,
                        Variant *variant, Findings *findings) {
        const char *path = buffer_data(&location->path);
        Node *file = variant->coding ? &variant->sibling : &location->node;
        findings->facts = (FileFacts){
                .version = file_version(&file->status),
                .type = mime_type(path),
                .coding = variant->coding ? variant->coding->name : mime_coding(path),
                .varies = variant->varies,
        };
        int r = file_represent(file, variant->coding, &findings->facts.representation);
        if (r < 0)
                return r;
        buffer_printf(&findings->file, "%s%c%s%s", root->path, '\0', path,
                      variant->coding ? variant->coding->suffix : "");

        Range range;
        if (!file_response_begin(exchange, route, &findings->facts, &range))
                return FILES_ANSWERED;
        r = file_response_attach(&exchange->response, file, range);
        return r < 0 ? r : FILES_ANSWERED;
}

static int send_file(Exchange *exchange, const RouteConfig *route, Root *root, Location *location,
                     Findings *findings) {
        const char *path = buffer_data(&location->path);
        int r = scripts_withhold(exchange->config, route, root, path, &location->node);
        if (r != 0)
                return r < 0 ? r : answer(exchange, 404);
        if (!exchange->request.is_get && !exchange->request.is_head)
                return answer_with_field(exchange, 405, "Allow", "GET, HEAD");
        if (location->node.fd < 0)
                return -EACCES;

        CLEANUP(variant_release) Variant variant = { .sibling = NODE_CLOSED };
        r = mime_coding(path) ? 0 : variant_choose(&variant, exchange, route, root, path);
        return r < 0 ? r : send_variant(exchange, route, root, location, &variant, findings);
}

static char *path_join(const char *folder, const Buffer *path) {
        Buffer joined = { 0 };
        buffer_append_text(&joined, streq(folder, "/") ? "" : folder);
        buffer_append(&joined, buffer_data(path), buffer_size(path));
        return buffer_steal(&joined);
}

/* With the root's links resolved, all that the script includes comes from one release, and OPcache, which
 * knows files by path, tells the releases apart. */
static int describe_script(Script *script, const RouteConfig *route, Root *root, const Location *location) {
        int r = root_resolve(root);
        if (r < 0)
                return r;

        if (!streq(root->real_path, root->path)) {
                /* Two releases may share the script, by a hard link. */
                trail_mark_above(root->trail, root->path, root->fd, "");
                trail_mark_above(root->trail, root->real_path, root->fd, "");
        }

        Script described = {
                .root = strdup(root->real_path),
                .filename = path_join(root->real_path, &location->path),
                .name = path_join(route->prefix, &location->path),
                .path_info = strdup(location->path_info ? location->path_info : ""),
        };
        r = script_adopt(script, described);
        return r < 0 ? r : FILES_SCRIPT;
}

/* The router has asked about the request's path. Index=, Fallback= and a script's path info lead to another.
 */
static int location_is_denied(const Exchange *exchange, const RouteConfig *route, const Location *location) {
        CLEANUP(freep) char *path = path_join(route->prefix, &location->path);
        if (!path)
                return -ENOMEM;
        const RouteConfig *owner = config_find_route(exchange->config, path);
        return owner && owner->deny;
}

/* In a denied folder, what is missing must look like what is there. */
static bool rules_refuse(const RouteConfig *route, const char *path, int located, const Location *location) {
        const FileRules *rules = &route->file_rules;
        bool found = located == LOCATED_FILE || located == LOCATED_SCRIPT;
        if (found && file_rules_deny(rules, buffer_data(&location->path)))
                return true;
        return (!found || location->is_fallback) && file_rules_deny_folder(rules, path);
}

/* The same holds in a closed folder. Returns 1, 0 or a shortage. */
static int htaccess_refuses(const RouteConfig *route, Root *root, const char *path, int located,
                            const Location *location) {
        bool found = located == LOCATED_FILE || located == LOCATED_SCRIPT;
        int effect = HTACCESS_HARMLESS;
        if (!found || location->is_fallback)
                effect = folders_check_path(route, root, path);
        if (found && effect >= 0 && effect < HTACCESS_DENIES)
                effect = folders_check_path(route, root, buffer_data(&location->path));
        if (effect < 0)
                return effect;
        return effect >= HTACCESS_DENIES || (effect == HTACCESS_NO_SCRIPTS && located == LOCATED_SCRIPT);
}

static int serve_beneath(Exchange *exchange, const RouteConfig *route, Root *root, Script *script,
                         Findings *findings) {
        const char *path = path_after_prefix(exchange->request.path, route->prefix);
        CLEANUP(location_release) Location location = LOCATION_EMPTY;
        int r = path ? locate(route, root, path, &location) : LOCATED_NOTHING;
        if (path && rules_refuse(route, path, r, &location))
                return answer(exchange, 404);
        int closed = path ? htaccess_refuses(route, root, path, r, &location) : 0;
        if (closed != 0)
                return closed < 0 ? closed : answer(exchange, 404);
        if ((r == LOCATED_FILE || r == LOCATED_SCRIPT) && !streq(path, buffer_data(&location.path))) {
                int denied = location_is_denied(exchange, route, &location);
                if (denied != 0)
                        return denied < 0 ? denied : answer(exchange, 404);
        }

        switch (r) {
        case LOCATED_FILE:
                return send_file(exchange, route, root, &location, findings);
        case LOCATED_SCRIPT:
                return describe_script(script, route, root, &location);
        case LOCATED_FOLDER:
                return redirect_to_folder(exchange);
        case LOCATED_HIDDEN:
                return answer(exchange, 404);
        case LOCATED_NOTHING:
                return route_passes_on(route) ? FILES_PASS : answer(exchange, 404);
        default:
                /* A folder that is closed to lull has no file that could take the app's place. */
                return r == -EACCES && route_passes_on(route) ? FILES_PASS : r;
        }
}

static int serve_without_root(Exchange *exchange, const RouteConfig *route, int error) {
        log_format(LOG_WARNING, error, "cannot open Root=%s of [Route %s]: %m", route->root, route->prefix);
        if (route_passes_on(route))
                return FILES_PASS;
        if (error_is_absence(error))
                return answer(exchange, 404);
        return answer(exchange, error == -EACCES ? 403 : 500);
}

static bool request_suits_a_file(const Request *request) {
        if (request->wants_upgrade && field_has_token(request_field(request, "Upgrade"), "websocket"))
                return false;
        return request->is_get || request->is_head;
}

static int send_named_file(Exchange *exchange, const RouteConfig *route, Findings *findings) {
        const char *name = strrchr(route->file, '/');
        CLEANUP(freep) char *folder = strndup(route->file, MAX((size_t) (name - route->file), 1));
        CLEANUP(location_release) Location location = LOCATION_EMPTY;
        buffer_append_text(&location.path, name);
        if (!folder || buffer_error(&location.path) < 0)
                return -ENOMEM;

        CLEANUP(root_close) Root root = ROOT_CLOSED;
        int r = root_open(&root, folder, true);
        root.trail = &findings->trail;
        if (r >= 0)
                r = node_open(&location.node, &root, name);
        if (r < 0)
                return r;
        return S_ISREG(location.node.status.st_mode) ? send_file(exchange, route, &root, &location, findings)
                                                     : -ENOENT;
}

static int serve_named_file(Exchange *exchange, const RouteConfig *route, Findings *findings) {
        int r = send_named_file(exchange, route, findings);
        if (r >= 0)
                return buffer_error(&exchange->response.fields) < 0 ? -ENOMEM : r;
        if (error_is_shortage(r))
                return r;
        trail_spoil(&findings->trail);
        warn_once("cannot read File=%s of [Route %s]: %s", route->file, route->prefix, strerror(-r));
        if (error_is_absence(r))
                return answer(exchange, 404);
        return answer(exchange, r == -EACCES ? 403 : 500);
}

static bool request_names_file(const Request *request, const RouteConfig *route) {
        return route->file && streq(request->path, route->prefix);
}

bool files_are_skipped(const Request *request, const RouteConfig *route) {
        return (!route->root && !request_names_file(request, route)) ||
               (route_passes_on(route) && !request_suits_a_file(request)) ||
               (route_is_apaches(route) && !request_names_file(request, route));
}

static int pass_to_app(Exchange *exchange, const RouteConfig *route, Script *script) {
        if (!route->app)
                return answer(exchange, 404);
        if (!route_is_apaches(route))
                return FILES_PASS;
        int r = apache_screen_request(exchange->config, route, exchange->request.path, script);
        if (r < 0)
                return r;
        return r > 0 ? answer(exchange, 404) : FILES_PASS;
}

int files_search(Exchange *exchange, const RouteConfig *route, Script *script, Findings *findings) {
        if (files_are_skipped(&exchange->request, route))
                return pass_to_app(exchange, route, script);
        if (request_names_file(&exchange->request, route))
                return serve_named_file(exchange, route, findings);

        CLEANUP(root_close) Root root = ROOT_CLOSED;
        int r = root_open(&root, route->root, route->follow_symlinks);
        if (r < 0) {
                trail_spoil(&findings->trail);
                return error_is_shortage(r) ? r : serve_without_root(exchange, route, r);
        }

        root.link_folders = route->links_into;
        root.trail = &findings->trail;
        r = serve_beneath(exchange, route, &root, script, findings);
        if (r >= 0)
                return buffer_error(&exchange->response.fields) < 0 ? -ENOMEM : r;
        if (error_is_shortage(r))
                return r;

        trail_spoil(&findings->trail);
        log_format(LOG_WARNING, r, "cannot read %s" FILES_FROM_ROOT "%s: %m", exchange->request.path,
                   route->root);
        return answer(exchange, r == -EACCES ? 403 : 500);
}

void findings_release(Findings *findings) {
        trail_release(&findings->trail);
        buffer_release(&findings->file);
}

int files_serve(Exchange *exchange, const RouteConfig *route, Script *script) {
        CLEANUP(findings_release) Findings unwanted = { .trail.spoilt = true };
        return files_search(exchange, route, script, &unwanted);
}

int files_reopen(const Request *request, const RouteConfig *route, const char *file, const FileFacts *facts,
                 Node *node) {
        CLEANUP(root_close) Root root = ROOT_CLOSED;
        int r = root_open(&root, file, route->follow_symlinks || request_names_file(request, route));
        root.link_folders = route->links_into;
        if (r >= 0)
                r = node_open(node, &root, fields_after(file));
        if (r < 0)
                return r;

        bool same = file_version(&node->status) == facts->version;
        return same && node->fd >= 0 && S_ISREG(node->status.st_mode) ? 0 : -ESTALE;
}
