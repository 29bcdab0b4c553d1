/* A program's routes: a tree of path segments, so that a lookup costs the same however many there are. */
#pragma once

#include "api/include/lull.h"
#include "base/buffer.h"

#define ROUTE_SEGMENTS_MAX 32

typedef struct Action {
        lull_handler handler;
        void *userdata;
        bool blocking;
} Action;

/* Never changes, and lasts as long as its tree, so any thread may read it. */
typedef struct HandlerRoute {
        char *method; /* NULL for any */
        char *pattern;
        Action action;
        struct HandlerRoute *next;
} HandlerRoute;

/* Zeroed, it is empty. */
typedef struct RouteTree {
        char *segment;
        HandlerRoute *routes;        /* those that end here */
        struct RouteTree **literals; /* sorted by segment */
        size_t n_literals;
        struct RouteTree *parameter, *wildcard;
} RouteTree;

/* -EINVAL, -EEXIST or -ENOMEM. */
int route_tree_add(RouteTree *tree, const char *method, const char *pattern, Action action);
void route_tree_release(RouteTree *tree);

/* The most specific route: from the left, text beats a parameter and a parameter beats a wildcard. */
const HandlerRoute *route_tree_find(const RouteTree *tree, const char *method, const char *path);

/* Appends the value of an Allow header, or nothing if no pattern matches. */
void route_tree_list_methods(const RouteTree *tree, const char *path, Buffer *allow);

/* Appends the parameters of a path that the route matches, packed as in proto/fields.h. */
void route_capture(const HandlerRoute *route, const char *path, Buffer *parameters);
