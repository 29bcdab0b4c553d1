/* Turns what a path stands for beneath a route's Root into a response, or into a script for its app. */
#include "backend/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "backend/locate.h"
#include "backend/scripts.h"
#include "backend/warn-once.h"
#include "base/log.h"
#include "proto/coding.h"
#include "proto/conditional.h"
#include "proto/mime.h"
#include "proto/target.h"

/* Up to here, one write of head and body together is cheaper than sendfile(). */
#define SMALL_FILE_MAX (16 * KIB)

/* The file that is sent: the one that was asked for, or its compressed sibling. */
typedef struct Variant {
        Node sibling;
        const Coding *coding; /* NULL for the file itself */
        bool varies;          /* another Accept-Encoding could get another one */
} Variant;

static void variant_release(Variant *variant) {
        node_close(&variant->sibling);
}

static bool error_is_shortage(int error) {
        return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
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

/* The inode tells releases apart whose build gives all files one date. It is hashed to keep it private. */
static Representation represent(const struct stat *status, const Coding *coding) {
        static const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
        const uint64_t facts[] = {
                status->st_ino,
                (uint64_t) status->st_size,
                (uint64_t) status->st_mtim.tv_sec,
                (uint64_t) status->st_mtim.tv_nsec,
        };
        uint64_t hash = 0;
        for (size_t i = 0; i < ELEMENTS(facts); i++) {
                hash = (hash ^ facts[i]) * golden_ratio;
                hash ^= hash >> 32;
        }

        /* time() may lag behind the clock that stamps files, and would then date a new file too early. */
        struct timespec now;
        (void) clock_gettime(CLOCK_REALTIME, &now);
        Representation representation = {
                .modified = MIN(status->st_mtim.tv_sec, now.tv_sec),
                .size = (uint64_t) status->st_size,
        };
        (void) snprintf(representation.etag, sizeof(representation.etag), "\"%016" PRIx64 "%s\"", hash,
                        coding ? coding->suffix : "");
        return representation;
}

static int attach_body(Response *response, Node *file, Range range) {
        /* A 304 has no body, but any length that it states must be the file's. */
        if (range.length > SMALL_FILE_MAX || response->status == 304) {
                response->kind = BODY_FILE;
                response->fd = take_fd(&file->fd);
                response->offset = range.offset;
                response->length = range.length;
                return 0;
        }

        char *room = buffer_reserve(&response->bytes, (size_t) range.length);
        if (!room)
                return -ENOMEM;
        ssize_t length = pread(file->fd, room, (size_t) range.length, (off_t) range.offset);
        if (length < 0)
                return negative_errno();
        buffer_commit(&response->bytes, (size_t) length);

        /* The file has just shrunk. What is left is still the whole, but not the part that the head names. */
        bool complete = (uint64_t) length == range.length;
        if (!complete && response->status == 206)
                return -ESTALE;
        response->kind = BODY_BYTES;
        response->repeatable = complete && response->status == 200;
        return 0;
}

static void add_content_range(Response *response, Range range, uint64_t size) {
        char text[sizeof("bytes -/") + 3 * sizeof("18446744073709551615")];
        if (response->status == 416)
                (void) snprintf(text, sizeof(text), "bytes */%" PRIu64, size);
        else
                (void) snprintf(text, sizeof(text), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
                                range.offset + range.length - 1, size);
        fields_add(&response->fields, "Content-Range", text);
}

static int send_variant(Exchange *exchange, const RouteConfig *route, Location *location, Variant *variant) {
        Response *response = &exchange->response;
        Node *file = variant->coding ? &variant->sibling : &location->node;
        Representation representation = represent(&file->status, variant->coding);
        Range range;
        int status = conditional_evaluate(&exchange->request, &representation, &range);

        if (status >= 400)
                exchange_answer(exchange, status, NULL);
        response->status = status;
        if (variant->varies)
                fields_add(&response->fields, "Vary", "Accept-Encoding");
        if (status == 206 || status == 416)
                add_content_range(response, range, representation.size);
        if (status >= 400)
                return FILES_ANSWERED;

        fields_add(&response->fields, "ETag", representation.etag);
        fields_add(&response->fields, "Last-Modified", date_format(representation.modified).text);
        if (route->cache_control)
                fields_add(&response->fields, "Cache-Control", route->cache_control);
        if (status != 304) {
                fields_add(&response->fields, "Content-Type", mime_type(buffer_data(&location->path)));
                fields_add(&response->fields, "Accept-Ranges", "bytes");
                const char *coding =
                        variant->coding ? variant->coding->name : mime_coding(buffer_data(&location->path));
                if (coding)
                        fields_add(&response->fields, "Content-Encoding", coding);
        }
        int r = attach_body(response, file, range);
        return r < 0 ? r : FILES_ANSWERED;
}

static int send_file(Exchange *exchange, const RouteConfig *route, Root *root, Location *location) {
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
        return r < 0 ? r : send_variant(exchange, route, location, &variant);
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

static int serve_beneath(Exchange *exchange, const RouteConfig *route, Root *root, Script *script) {
        const char *path = path_after_prefix(exchange->request.path, route->prefix);
        CLEANUP(location_release) Location location = LOCATION_EMPTY;
        int r = path ? locate(route, root, path, &location) : LOCATED_NOTHING;
        if (path && rules_refuse(route, path, r, &location))
                return answer(exchange, 404);
        if ((r == LOCATED_FILE || r == LOCATED_SCRIPT) && !streq(path, buffer_data(&location.path))) {
                int denied = location_is_denied(exchange, route, &location);
                if (denied != 0)
                        return denied < 0 ? denied : answer(exchange, 404);
        }

        switch (r) {
        case LOCATED_FILE:
                return send_file(exchange, route, root, &location);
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

static int send_named_file(Exchange *exchange, const RouteConfig *route) {
        const char *name = strrchr(route->file, '/');
        CLEANUP(freep) char *folder = strndup(route->file, MAX((size_t) (name - route->file), 1));
        CLEANUP(location_release) Location location = LOCATION_EMPTY;
        buffer_append_text(&location.path, name);
        if (!folder || buffer_error(&location.path) < 0)
                return -ENOMEM;

        CLEANUP(root_close) Root root = ROOT_CLOSED;
        int r = root_open(&root, folder, true);
        if (r >= 0)
                r = node_open(&location.node, &root, name);
        if (r < 0)
                return r;
        return S_ISREG(location.node.status.st_mode) ? send_file(exchange, route, &root, &location) : -ENOENT;
}

static int serve_named_file(Exchange *exchange, const RouteConfig *route) {
        int r = send_named_file(exchange, route);
        if (r >= 0)
                return buffer_error(&exchange->response.fields) < 0 ? -ENOMEM : r;
        if (error_is_shortage(r))
                return r;
        warn_once("cannot read File=%s of [Route %s]: %s", route->file, route->prefix, strerror(-r));
        if (error_is_absence(r))
                return answer(exchange, 404);
        return answer(exchange, r == -EACCES ? 403 : 500);
}

int files_serve(Exchange *exchange, const RouteConfig *route, Script *script) {
        if (route_passes_on(route) && !request_suits_a_file(&exchange->request))
                return FILES_PASS;
        if (route->file && streq(exchange->request.path, route->prefix))
                return serve_named_file(exchange, route);
        if (!route->root)
                return route->app ? FILES_PASS : answer(exchange, 404);

        CLEANUP(root_close) Root root = ROOT_CLOSED;
        int r = root_open(&root, route->root, route->follow_symlinks);
        if (r < 0)
                return error_is_shortage(r) ? r : serve_without_root(exchange, route, r);

        root.link_folders = route->links_into;
        r = serve_beneath(exchange, route, &root, script);
        if (r >= 0)
                return buffer_error(&exchange->response.fields) < 0 ? -ENOMEM : r;
        if (error_is_shortage(r))
                return r;

        log_format(LOG_WARNING, r, "cannot read %s from Root=%s: %m", exchange->request.path, route->root);
        return answer(exchange, r == -EACCES ? 403 : 500);
}
