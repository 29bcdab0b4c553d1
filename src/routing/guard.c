/* Finds every path that an app could take a request to be for, and asks the routes about each. */
#include "routing/guard.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

#include "proto/header-filter.h"
#include "proto/readings.h"
#include "proto/target.h"

/* A request whose paths are both long and odd in many ways would hold up the loop, and is refused unread. */
#define BYTES_READ_MAX (512 * KIB)

typedef struct Guard {
        const Config *config;
        const RouteConfig *route;
        const char *base; /* the prefix that the app never sees, or "" */
        Slice path;       /* raw, as the app gets it */
        size_t bytes_read;
} Guard;

/* Removes a character from UTF-8 text that is not empty, and returns it in one letter case. */
static wint_t take_folded(const char **text) {
        static locale_t utf8;
        unsigned char byte = (unsigned char) *(*text)++;
        if (byte < 0x80)
                return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
        if (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
                return byte;

        wchar_t wide = 0;
        locale_t previous = uselocale(utf8);
        size_t length = mbrtowc(&wide, *text - 1, strnlen(*text - 1, MB_CUR_MAX), &(mbstate_t){ 0 });
        uselocale(previous);
        if (length >= (size_t) -2)
                return byte;
        *text += length - 1;
        return towlower_l(towupper_l((wint_t) wide, utf8), utf8);
}

/* How much of the path a prefix other than "/" matches in any letter case, on whole segments; else 0. */
static size_t match_any_case(const char *path, const char *prefix) {
        const char *rest = path;
        while (*prefix)
                if (!*rest || take_folded(&rest) != take_folded(&prefix))
                        return 0;
        return *rest == '\0' || *rest == '/' ? (size_t) (rest - path) : 0;
}

/* As written, and as an app that ignores the letter case would match it. */
static int path_is_denied(const char *path, const void *userdata) {
        const Config *config = userdata;
        const RouteConfig *best = config_find_route(config, path);
        if (best && best->deny)
                return true;

        size_t exact = best ? strlen(best->prefix) : 0;
        size_t longest = exact;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++) {
                size_t length = route_serves(route) ? match_any_case(path, route->prefix) : 0;
                if (length > longest || (length == longest && length > exact && route->deny)) {
                        best = route;
                        longest = length;
                }
        }
        return best && best->deny;
}

static Slice path_of_target(Slice target) {
        size_t length = 0;
        while (length < target.size && !is_one_of(target.data[length], "?#"))
                length++;
        return (Slice){ target.data, length };
}

/* Routers supply a leading slash that is missing. */
static int raw_path_is_denied(Guard *guard, const char *base, Slice raw) {
        CLEANUP(buffer_release) Buffer rooted = { 0 };
        if (raw.size == 0 || raw.data[0] != '/') {
                buffer_append_char(&rooted, '/');
                buffer_append(&rooted, raw.data, raw.size);
                if (buffer_error(&rooted) < 0)
                        return -ENOMEM;
                raw = (Slice){ buffer_data(&rooted), buffer_size(&rooted) };
        }
        guard->bytes_read += raw.size * readings_count(raw);
        if (guard->bytes_read > BYTES_READ_MAX)
                return true;
        return readings_visit(base, raw, path_is_denied, guard->config);
}

/* Apps cut a prefix off the path before or after they decode it, and in mid-segment too. */
static int rest_is_denied(Guard *guard, const char *base, Slice raw, Slice prefix) {
        size_t as_sent =
                raw.size >= prefix.size && memcmp(raw.data, prefix.data, prefix.size) == 0 ? prefix.size : 0;
        size_t decoded = readings_match_decoded(raw, prefix);
        int r = 0;
        if (as_sent > 0)
                r = raw_path_is_denied(guard, base, (Slice){ raw.data + as_sent, raw.size - as_sent });
        if (r == 0 && decoded > as_sent)
                r = raw_path_is_denied(guard, base, (Slice){ raw.data + decoded, raw.size - decoded });
        return r;
}

static int target_field_is_denied(Guard *guard, Slice value) {
        Slice raw = path_of_target(value);
        const char *slash = memchr(raw.data, '/', raw.size);
        if (slash && slash > raw.data && after_prefix(slash - 1, "://")) {
                slice_take(&raw, (size_t) (slash - raw.data) + strlen("//"));
                slash = memchr(raw.data, '/', raw.size);
                slice_take(&raw, slash ? (size_t) (slash - raw.data) : raw.size);
        }
        return raw_path_is_denied(guard, guard->base, raw);
}

static int prefix_field_is_denied(Guard *guard, Slice value) {
        while (value.size > 0 && value.data[value.size - 1] == '/')
                value.size--;
        /* The route's own prefix is what its owner has the proxy send. */
        const char *own = guard->route->prefix;
        if (value.size == strlen(own) && memcmp(value.data, own, value.size) == 0)
                return false;
        return rest_is_denied(guard, guard->base, guard->path, value);
}

/* Frameworks take the first two in place of the target, and cut the last two off its front. */
static const struct {
        const char *name;
        int (*is_denied)(Guard *guard, Slice value);
} rewriting_fields[] = {
        { "X-Original-URL", target_field_is_denied },
        { "X-Rewrite-URL", target_field_is_denied },
        { "X-Script-Name", prefix_field_is_denied },
        { "X-Forwarded-Prefix", prefix_field_is_denied },
};

/* One that is repeated is refused, since each server joins the values in its own way. */
static int fields_lead_to_denied(Guard *guard, const Request *request) {
        for (size_t kind = 0; kind < ELEMENTS(rewriting_fields); kind++) {
                bool seen = false;
                for (size_t i = 0; i < request->n_fields; i++) {
                        const Field *field = &request->fields[i];
                        if (!slice_is((Slice){ field->name, field->name_length },
                                      rewriting_fields[kind].name))
                                continue;
                        if (seen)
                                return true;
                        seen = true;
                        Slice value = { field->value, field->value_length };
                        int r = value.size > 0 ? rewriting_fields[kind].is_denied(guard, value) : 0;
                        if (r != 0)
                                return r;
                }
        }
        return false;
}

/* To the script that answers for every path, /index.php/admin is /admin. It finds that in PATH_INFO, or cuts
 * its own name off the target. */
static int front_script_is_denied(Guard *guard, const Request *request, const Script *script) {
        const RouteConfig *route = guard->route;
        const char *name = script->name ? path_after_prefix(script->name, route->prefix) : NULL;
        const char *front = route->fallback;
        if (!front && route->app->is_own_apache)
                front = "/index.php";
        if (!name || !front || !streq(name, front))
                return false;

        const char *base = streq(route->prefix, "/") ? "" : route->prefix;
        int r = rest_is_denied(guard, base, path_of_target(slice_of(request->origin_form)),
                               slice_of(script->name));
        if (r != 0 || !script->path_info[0])
                return r;

        CLEANUP(buffer_release) Buffer path_info = { 0 };
        path_encode(script->path_info, &path_info);
        if (buffer_error(&path_info) < 0)
                return -ENOMEM;
        return raw_path_is_denied(guard, base, slice_of(buffer_data(&path_info)));
}

int guard_denies(const Config *config, const RouteConfig *route, const Request *request,
                 const Script *script) {
        Forward forward = { .request = request, .strip_prefix = route->strip_prefix ? route->prefix : NULL };
        CLEANUP(buffer_release) Buffer target = { 0 };
        passed_target(&forward, &target);
        if (buffer_error(&target) < 0)
                return -ENOMEM;

        Guard guard = {
                .config = config,
                .route = route,
                .base = passed_prefix(&forward) ? route->prefix : "",
                .path = path_of_target(slice_of(buffer_data(&target))),
        };
        int r = raw_path_is_denied(&guard, guard.base, guard.path);
        if (r == 0)
                r = fields_lead_to_denied(&guard, request);
        return r != 0 ? r : front_script_is_denied(&guard, request, script);
}
