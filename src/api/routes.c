/* Checks patterns, files them in a tree and matches paths against it. */
#include "api/routes.h"

#include "proto/fields.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* What follows a slash, up to the next one. A trailing slash thus makes an empty segment. */
typedef struct Segment {
        const char *text;
        size_t length;
} Segment;

static Segment segment_after(const char *slash) {
        return (Segment){ slash + 1, (size_t) (strchrnul(slash + 1, '/') - slash - 1) };
}

static const char *segment_end(Segment segment) {
        return segment.text + segment.length;
}

static int segment_compare(Segment segment, const char *text) {
        int order = strncmp(segment.text, text, segment.length);
        return order != 0 ? order : -(text[segment.length] != '\0');
}

static bool segment_is_valid(Segment segment) {
        const char *rest = segment_end(segment);
        if (segment.length == 0 || segment_compare(segment, "*") == 0)
                return *rest == '\0';
        if (segment.text[0] == '{') {
                size_t name_length = strspn(segment.text + 1, NAME_CHARACTERS);
                bool repeated = memmem(rest, strlen(rest), segment.text, segment.length);
                return name_length > 0 && name_length + 2 == segment.length && rest[-1] == '}' && !repeated;
        }
        /* Paths are normalised and have lost their query, so these could only be mistakes. */
        return strcspn(segment.text, "/{}*?") == segment.length && segment_compare(segment, ".") != 0 &&
               segment_compare(segment, "..") != 0;
}

static bool pattern_is_valid(const char *pattern) {
        if (pattern[0] != '/')
                return false;
        for (size_t count = 1; *pattern; count++) {
                Segment segment = segment_after(pattern);
                if (count > ROUTE_SEGMENTS_MAX || !segment_is_valid(segment))
                        return false;
                pattern = segment_end(segment);
        }
        return true;
}

/* Returns the child for that text, or NULL and the place where it belongs. */
static RouteTree *find_literal(const RouteTree *node, Segment segment, size_t *place) {
        size_t low = 0;
        size_t high = node->n_literals;
        while (low < high) {
                size_t middle = low + (high - low) / 2;
                int order = segment_compare(segment, node->literals[middle]->segment);
                if (order == 0)
                        return node->literals[middle];
                if (order < 0)
                        high = middle;
                else
                        low = middle + 1;
        }
        *place = low;
        return NULL;
}

static RouteTree *insert_literal(RouteTree *node, Segment segment, size_t place) {
        RouteTree **literals = reallocarray(node->literals, node->n_literals + 1, sizeof(RouteTree *));
        if (!literals)
                return NULL;
        node->literals = literals;

        CLEANUP(freep) char *text = strndup(segment.text, segment.length);
        RouteTree *child = text ? calloc(1, sizeof(*child)) : NULL;
        if (!child)
                return NULL;
        child->segment = TAKE(text);
        memmove(literals + place + 1, literals + place, (node->n_literals - place) * sizeof(RouteTree *));
        literals[place] = child;
        node->n_literals++;
        return child;
}

static RouteTree *ensure_child(RouteTree *node, Segment segment) {
        if (segment.text[0] == '{' || segment.text[0] == '*') {
                RouteTree **child = segment.text[0] == '{' ? &node->parameter : &node->wildcard;
                if (!*child)
                        *child = calloc(1, sizeof(RouteTree));
                return *child;
        }
        size_t place = 0;
        RouteTree *child = find_literal(node, segment, &place);
        return child ? child : insert_literal(node, segment, place);
}

static const HandlerRoute *find_method(const RouteTree *node, const char *method) {
        for (const HandlerRoute *route = node->routes; route; route = route->next)
                if (method && route->method ? streq(route->method, method) : route->method == method)
                        return route;
        return NULL;
}

static void route_free(HandlerRoute *route) {
        free(route->method);
        free(route->pattern);
        free(route);
}

static HandlerRoute *route_new(const char *method, const char *pattern, Action action) {
        HandlerRoute *route = malloc(sizeof(*route));
        if (!route)
                return NULL;
        *route = (HandlerRoute){ method ? strdup(method) : NULL, strdup(pattern), action, NULL };
        if (route->pattern && (route->method || !method))
                return route;
        route_free(route);
        return NULL;
}

int route_tree_add(RouteTree *tree, const char *method, const char *pattern, Action action) {
        /* "*" is a token, but whoever writes it means any method and would get none. */
        if (method && (!field_is_name(method, strlen(method)) || streq(method, "*")))
                return -EINVAL;
        if (!pattern_is_valid(pattern))
                return -EINVAL;

        RouteTree *node = tree;
        for (const char *rest = pattern; *rest; rest = segment_end(segment_after(rest))) {
                node = ensure_child(node, segment_after(rest));
                if (!node)
                        return -ENOMEM;
        }
        if (find_method(node, method))
                return -EEXIST;

        HandlerRoute **last = &node->routes;
        while (*last)
                last = &(*last)->next;
        *last = route_new(method, pattern, action);
        return *last ? 0 : -ENOMEM;
}

/* NOLINTBEGIN(misc-no-recursion): a tree is at most ROUTE_SEGMENTS_MAX deep. */

static void child_free(RouteTree *child) {
        if (child)
                route_tree_release(child);
        free(child);
}

void route_tree_release(RouteTree *tree) {
        while (tree->routes) {
                HandlerRoute *route = tree->routes;
                tree->routes = route->next;
                route_free(route);
        }
        for (size_t i = 0; i < tree->n_literals; i++)
                child_free(tree->literals[i]);
        child_free(tree->parameter);
        child_free(tree->wildcard);
        free(tree->literals);
        free(tree->segment);
        *tree = (RouteTree){ 0 };
}

typedef bool (*Visitor)(const RouteTree *node, void *context);

/* Visits the nodes that match the path, the most specific first, until the visitor returns true. */
static bool visit_matches(const RouteTree *node, const char *path, Visitor visit, void *context) {
        if (*path != '/')
                return *path == '\0' && visit(node, context);

        Segment segment = segment_after(path);
        size_t place = 0;
        const RouteTree *literal = find_literal(node, segment, &place);
        if (literal && visit_matches(literal, segment_end(segment), visit, context))
                return true;
        if (node->parameter && segment.length > 0 &&
            visit_matches(node->parameter, segment_end(segment), visit, context))
                return true;
        return node->wildcard && visit(node->wildcard, context);
}

/* NOLINTEND(misc-no-recursion) */

typedef struct Search {
        const char *method;
        const HandlerRoute *found;
} Search;

static bool pick_route(const RouteTree *node, void *context) {
        Search *search = context;
        search->found = find_method(node, search->method);
        if (!search->found && streq(search->method, "HEAD"))
                search->found = find_method(node, "GET");
        if (!search->found)
                search->found = find_method(node, NULL);
        return search->found != NULL;
}

const HandlerRoute *route_tree_find(const RouteTree *tree, const char *method, const char *path) {
        Search search = { method, NULL };
        visit_matches(tree, path, pick_route, &search);
        return search.found;
}

static void allow_method(Buffer *allow, const char *method) {
        if (!field_has_token(buffer_data(allow), method))
                buffer_printf(allow, "%s%s", buffer_size(allow) > 0 ? ", " : "", method);
}

static bool list_methods(const RouteTree *node, void *context) {
        for (const HandlerRoute *route = node->routes; route; route = route->next) {
                if (!route->method)
                        continue;
                allow_method(context, route->method);
                if (streq(route->method, "GET"))
                        allow_method(context, "HEAD");
        }
        return false;
}

void route_tree_list_methods(const RouteTree *tree, const char *path, Buffer *allow) {
        visit_matches(tree, path, list_methods, allow);
}

void route_capture(const HandlerRoute *route, const char *path, Buffer *parameters) {
        for (const char *pattern = route->pattern; *pattern;) {
                Segment name = segment_after(pattern);
                Segment value = segment_after(path);
                if (name.text[0] == '*')
                        fields_add(parameters, "*", value.text);
                if (name.text[0] == '{') {
                        buffer_append(parameters, name.text + 1, name.length - 2);
                        buffer_append_char(parameters, '\0');
                        buffer_append(parameters, value.text, value.length);
                        buffer_append_char(parameters, '\0');
                }
                pattern = segment_end(name);
                path = segment_end(value);
        }
}
