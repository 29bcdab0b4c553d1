/* Finds every path that an app could take a request to be for, and asks the routes about each. */
#include "routing/guard.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

#include "proto/header-filter.h"
#include "proto/readings.h"
#include "proto/target.h"

/* A path that is both long and odd in many ways would hold up the loop, and is refused unread. */
#define BYTES_READ_MAX (512 * KIB)

/* Frameworks take the first two in place of the target, and cut the last two off its front. */
static const char *const target_fields[] = { "X-Original-URL", "X-Rewrite-URL" };
static const char *const prefix_fields[] = { "X-Script-Name", "X-Forwarded-Prefix" };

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
                size_t length = match_any_case(path, route->prefix);
                if (length > longest || (length == longest && length > exact && route->deny)) {
                        best = route;
                        longest = length;
                }
        }
        return best && best->deny;
}

static int target_is_denied(const Config *config, const char *base, const char *target) {
        Slice raw = { target, strcspn(target, "?#") };
        if (raw.size * readings_count(raw) > BYTES_READ_MAX)
                return true;
        return readings_visit(base, raw, path_is_denied, config);
}

static int fields_lead_to_denied(const Config *config, const RouteConfig *route, const Request *request,
                                 const char *base, const char *target) {
        int r = 0;
        for (size_t i = 0; i < request->n_fields && r == 0; i++) {
                const Field *field = &request->fields[i];
                for (size_t k = 0; k < ELEMENTS(target_fields) && r == 0; k++)
                        if (strcaseeq(field->name, target_fields[k]) && field->value[0] == '/')
                                r = target_is_denied(config, base, field->value);

                /* The route's own prefix is what its owner has the proxy send. */
                for (size_t k = 0; k < ELEMENTS(prefix_fields) && r == 0; k++) {
                        if (!strcaseeq(field->name, prefix_fields[k]) || streq(field->value, route->prefix))
                                continue;
                        size_t length = field->value_length;
                        if (length > 0 && field->value[length - 1] == '/')
                                length--;
                        if (length > 0 && strncmp(target, field->value, length) == 0 && target[length] == '/')
                                r = target_is_denied(config, base, target + length);
                }
        }
        return r;
}

/* To the script that answers for every path, /index.php/admin is /admin. */
static int path_info_is_denied(const Config *config, const RouteConfig *route, const Script *script) {
        const char *name = script->name ? path_after_prefix(script->name, route->prefix) : NULL;
        if (!name || !route->fallback || !streq(name, route->fallback) || !script->path_info[0])
                return false;
        CLEANUP(buffer_release) Buffer target = { 0 };
        path_encode(script->path_info, &target);
        if (buffer_error(&target) < 0)
                return -ENOMEM;
        return target_is_denied(config, streq(route->prefix, "/") ? "" : route->prefix, buffer_data(&target));
}

int guard_denies(const Config *config, const RouteConfig *route, const Request *request,
                 const Script *script) {
        Forward forward = { .request = request, .strip_prefix = route->strip_prefix ? route->prefix : NULL };
        const char *base = passed_prefix(&forward) ? route->prefix : "";
        CLEANUP(buffer_release) Buffer target = { 0 };
        passed_target(&forward, &target);
        if (buffer_error(&target) < 0)
                return -ENOMEM;

        int r = target_is_denied(config, base, buffer_data(&target));
        if (r == 0)
                r = fields_lead_to_denied(config, route, request, base, buffer_data(&target));
        return r != 0 ? r : path_info_is_denied(config, route, script);
}
